"""What a user set keeps its value, or else the job is refused or warned of it by name."""

import pytest

from tests.kubeflow_jobs import kubeflow_job, role
from tests.plugins.test_users_pods import AS_PYTORCHJOB, TORCH, pods_in, variables
from tests.tasks import task, workload
from tests.training import build, env_of, node, pod_of, runtime, train_job
from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.kubeflow.v1 import JobStatus, MPIJob, PyTorchJob, TFJob
from trimtab.controller import TerminalError
from trimtab.plugins.kubeflow_jobs.objects import new_objects, warnings
from trimtab.plugins.metrics.collectors import Source
from trimtab.plugins.providers import Additions

INDEX = "metadata.labels['training.kubeflow.org/replica-index']"
RANK_BY_INDEX = {"env": [{"name": "RANK", "valueFrom": {"fieldRef": {"fieldPath": INDEX}}}]}


def pytorch(master=None, worker=None, workers=2, **spec):
    roles = {"Master": role(container=master), "Worker": role(workers, container=worker)}
    return kubeflow_job(PyTorchJob, roles, **spec)


def values(made, name):
    """Each value that the variable has in a pod's first container."""
    mains = (pod["containers"][0] for pod in pods_in(made.to_dict()))
    return [e.get("value") for main in mains for e in main.get("env", ()) if e["name"] == name]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PYTHONUNBUFFERED", "0"),
        ("PET_NPROC_PER_NODE", "2"),
        ("MASTER_ADDR", "job-master-0.team.svc"),
        ("MASTER_PORT", "29500"),
        ("WORLD_SIZE", "24"),
    ],
)
def test_a_pytorchjobs_variable_keeps_its_value(name, value):
    own = variables(**{name: value})
    assert values(new_objects(pytorch(own, own))[1], name) == [value] * 3


def test_ranks_that_are_right_stand_and_so_does_a_sidecars():
    job = pytorch(variables(RANK="0", MASTER_ADDR="localhost"), variables(RANK="1"), workers=1)
    assert values(new_objects(job)[1], "RANK") == ["0", "1"]
    assert values(new_objects(job)[1], "MASTER_ADDR") == ["localhost", "job-master-0"]
    containers = job.spec.replica_specs["Worker"].template.spec.containers
    containers.append(
        containers[0].from_dict({"name": "side", "image": "i", **variables(RANK="high")})
    )
    assert pod_of(new_objects(job)[1], 1).containers[1].env[0].value == "high"


@pytest.mark.parametrize(
    ("job", "why"),
    [
        (
            pytorch(worker=variables(RANK="1")),
            r"Worker.*containers\[0\].env: RANK differs",
        ),
        (pytorch(worker=RANK_BY_INDEX, workers=1), "RANK must be 1"),
        (pytorch(variables(PET_NODE_RANK="3")), "Master.*PET_NODE_RANK must be 0"),
        (pytorch(variables(MASTER_PORT="1")), "MASTER_PORT must be the same for the Master and"),
        (pytorch(worker=variables(MASTER_ADDR="localhost")), "names the worker itself"),
        (pytorch(*[variables(WORLD_SIZE="2")] * 2), "is 2, which does not fit the job's 3 pods"),
        (pytorch(*[variables(PET_NNODES="6")] * 2), "PET_NNODES is 6"),
    ],
)
def test_a_variable_with_which_the_pods_could_not_meet_is_refused(job, why):
    with pytest.raises(TerminalError, match=why):
        new_objects(job)


@pytest.mark.parametrize(
    "status",
    [
        {"replicaStatuses": {"Worker": {"active": 1}}},
        {"conditions": [{"type": "Running", "status": "False"}]},
    ],
)
def test_a_job_that_began_with_such_a_variable_goes_on_as_it_began(status):
    job = pytorch(worker=variables(RANK="0", MASTER_ADDR="elsewhere"))
    job.status = JobStatus.from_dict(status)
    assert values(new_objects(job)[1], "RANK") == ["0", "1", "2"]
    assert values(new_objects(job)[1], "MASTER_ADDR") == ["job-master-0"] * 3
    [warning] = warnings(job)
    assert "RANK differs from pod to pod" in warning


def test_tf_config_stands_if_it_can_tell_each_pod_its_task():
    def config(text, workers):
        own = role(workers, name="tensorflow", container=variables(TF_CONFIG=text))
        job = kubeflow_job(TFJob, {"Chief": role(name="tensorflow"), "Worker": own})
        return values(new_objects(job)[1], "TF_CONFIG")[1:]

    assert config("{}", 1) == ["{}"]
    assert config("$(MINE)", 2) == ["$(MINE)"] * 2
    for text, workers in (("{}", 2), ("", 1)):
        with pytest.raises(TerminalError, match="TF_CONFIG must tell each pod its own task"):
            config(text, workers)


@pytest.mark.parametrize("kind", [MPIJob, v2beta1.MPIJob])
def test_a_launchers_variables_stand_and_its_mounts_are_not_covered(kind):
    own = {"OMPI_MCA_plm_rsh_args": "-p 2", "NVIDIA_VISIBLE_DEVICES": "all", "K_MPI_JOB_ROLE": "x"}
    job = kubeflow_job(kind, {"Launcher": role(container=variables(**own))})
    assert own.items() <= env_of(new_objects(job)[1]).items()
    for path in ("/etc/mpi/", "/etc/mpi-ssh" if kind is MPIJob else "/root/.ssh"):
        mounts = {"volumeMounts": [{"name": "mine", "mountPath": path}]}
        with pytest.raises(TerminalError, match=f"volumeMounts: {path} holds the job's"):
            new_objects(kubeflow_job(kind, {"Launcher": role(container=mounts)}))


def test_what_has_no_effect_is_named():
    pod = {"restartPolicy": "OnFailure", "hostname": "mine", "volumes": [{"name": "ssh-auth"}]}
    roles = {"Launcher": role(pod={"restartPolicy": "OnFailure"}), "Worker": role(1, pod=pod)}
    job = kubeflow_job(v2beta1.MPIJob, roles, runPolicy={"schedulingPolicy": {"queue": "a"}})
    worker = "spec.mpiReplicaSpecs.Worker.template.spec"
    assert [each.partition(":")[0] for each in warnings(job)] == [
        "spec.runPolicy.schedulingPolicy",
        *(f"{worker}.{field}" for field in ("restartPolicy", "hostname", "volumes")),
    ]


def trained(policy, own, *, annotations=None, has_first_rules=False, **trainer):
    template = runtime(node(container=variables(**own)), policy=policy, annotations=annotations)
    job = train_job(trainer={"numNodes": 2, **trainer})
    return build(job, template, has_first_rules=has_first_rules)


@pytest.mark.parametrize(
    ("policy", "own"),
    [
        (TORCH, {"PET_NPROC_PER_NODE": "4", "PET_MASTER_PORT": "1", "PET_NODE_RANK": "$(MINE)"}),
        ({"jax": {}}, {"JAX_COORDINATOR_ADDRESS": "head:1"}),
        ({"xgboost": {}}, {"DMLC_NUM_WORKER": "8"}),
    ],
)
def test_a_runtimes_variables_stand_unless_the_job_began_without_them(policy, own):
    assert own.items() <= env_of(trained(policy, own)).items()
    assert not own.items() & env_of(trained(policy, own, has_first_rules=True)).items()


def test_the_jobs_number_of_processes_wins_over_the_runtimes_variable():
    made = trained(TORCH, {"PET_NPROC_PER_NODE": "4"}, numProcPerNode=2)
    assert values(made, "PET_NPROC_PER_NODE") == ["2"]


@pytest.mark.parametrize(
    ("policy", "name", "annotations", "why"),
    [
        (TORCH, "PET_NODE_RANK", None, "would give all 2 pods the same rank"),
        (TORCH, "PET_NNODES", None, "is '1', but the job's nodes make it 2"),
        (TORCH, "PET_NNODES", {"trimtab.dev/min-nodes": "1"}, "make it 1:2"),
        (TORCH, "PET_MASTER_PORT", AS_PYTORCHJOB, "a PyTorchJob sets PET_MASTER_PORT"),
        ({"jax": {}}, "JAX_PROCESS_ID", None, "the same rank"),
        ({"xgboost": {}}, "DMLC_TASK_ID", None, "the same rank"),
    ],
)
def test_a_runtimes_variable_that_cannot_stand_is_refused(policy, name, annotations, why):
    with pytest.raises(TerminalError, match=f"runtime: the container 'node': env: .*{why}"):
        trained(policy, {name: "1"}, annotations=annotations)
    assert trained(policy, {name: "1"}, annotations=annotations, has_first_rules=True)


@pytest.mark.parametrize(
    ("type", "name"),
    [("clustered-task", "MASTER_PORT"), ("dask", "DASK_SCHEDULER_ADDRESS"), ("ray", "MY_POD_IP")],
)
def test_a_tasks_variable_keeps_its_value(type, name):
    assert set(values(workload(task(type, container=variables(**{name: "1"}))), name)) == {"1"}


def test_a_clustered_task_whose_pods_could_not_meet_is_refused():
    with pytest.raises(TerminalError, match=r"containers\[0\].env: NNODES is '1'.*; PET_NODE_RANK"):
        workload(task(container=variables(NNODES="1", PET_NODE_RANK="0")))


def test_a_trial_adds_only_the_variables_that_the_container_lacks():
    source, main = Source(version=1, format="TEXT", names=[]), variables(A="own")
    Additions(labels={}, env={"A": "a", "B": "b"}, source=source, image="").set_env(main)
    assert main == variables(B="b", A="own")
