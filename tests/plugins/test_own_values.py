"""What a user set keeps its value, unless the pods could not meet with it."""

import json
import re

import pytest

from tests.kubeflow_jobs import kubeflow_job, role
from tests.plugins.test_users_pods import TORCH, pods_in, variables
from tests.tasks import task, workload
from tests.training import build, env_of, node, pod_of, runtime, train_job
from trimtab.apis.kubeflow import v2beta1
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.features import Rendering
from trimtab.features.trainjob.render import render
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
            r"Worker.*containers\[0\].env: RANK must differ",
        ),
        (pytorch(worker=RANK_BY_INDEX, workers=1), "RANK must be 1"),
        (pytorch(variables(PET_NODE_RANK="3")), "Master.*PET_NODE_RANK must be 0"),
        (pytorch(variables(MASTER_PORT="1")), "MASTER_PORT must be the same for the Master and"),
        (pytorch(worker=variables(MASTER_ADDR="localhost")), "names the worker itself"),
        (pytorch(*[variables(WORLD_SIZE="2")] * 2), "is 2, which does not fit the job's 3 pods"),
        (pytorch(*[variables(PET_NNODES="6")] * 2), "PET_NNODES is 6"),
    ],
)
def test_a_variable_with_which_the_pods_could_not_meet_is_replaced_with_a_warning(job, why):
    assert re.search(f"{why}.*, so it is replaced", warnings(job)[0])
    _, made = new_objects(job)
    _, plain = new_objects(pytorch(workers=job.spec.replica_specs["Worker"].replicas))
    for name in ("RANK", "PET_NODE_RANK", "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "PET_NNODES"):
        assert values(made, name) == values(plain, name)


def test_a_conflict_replaces_only_the_variables_by_which_pods_meet():
    made = new_objects(pytorch(worker=variables(RANK="0", PYTHONUNBUFFERED="0")))[1]
    assert values(made, "RANK") == ["0", "1", "2"]
    assert values(made, "PYTHONUNBUFFERED") == ["1", "0", "0"]


def test_tf_config_stands_if_it_can_tell_each_pod_its_task():
    def config(text, workers):
        own = role(workers, name="tensorflow", container=variables(TF_CONFIG=text))
        job = kubeflow_job(TFJob, {"Chief": role(name="tensorflow"), "Worker": own})
        return values(new_objects(job)[1], "TF_CONFIG")[1:]

    assert config("{}", 1) == ["{}"]
    assert config("$(MINE)", 2) == ["$(MINE)"] * 2
    for text, workers in (("{}", 2), ("", 1)):
        assert [json.loads(e)["task"]["index"] for e in config(text, workers)] == [*range(workers)]


@pytest.mark.parametrize("kind", [MPIJob, v2beta1.MPIJob])
def test_a_launchers_variables_stand_and_a_mount_that_is_covered_is_named(kind):
    own = {"OMPI_MCA_plm_rsh_args": "-p 2", "NVIDIA_VISIBLE_DEVICES": "all", "K_MPI_JOB_ROLE": "x"}
    job = kubeflow_job(kind, {"Launcher": role(container=variables(**own))})
    assert own.items() <= env_of(new_objects(job)[1]).items()
    for path in ("/etc/mpi/", "/etc/mpi-ssh" if kind is MPIJob else "/root/.ssh"):
        mounts = {"volumeMounts": [{"name": "mine", "mountPath": path}]}
        [warning] = warnings(kubeflow_job(kind, {"Launcher": role(container=mounts)}))
        assert f"volumeMounts: {path} holds the job's" in warning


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
    ("policy", "name", "annotations"),
    [
        (TORCH, "PET_NODE_RANK", None),
        (TORCH, "PET_NNODES", None),
        (TORCH, "PET_NNODES", {"trimtab.dev/min-nodes": "1"}),
        ({"jax": {}}, "JAX_PROCESS_ID", None),
        ({"xgboost": {}}, "DMLC_TASK_ID", None),
    ],
)
def test_a_runtimes_variable_that_cannot_stand_is_replaced_and_named(policy, name, annotations):
    own, plain = (trained(policy, each, annotations=annotations) for each in ({name: "1"}, {}))
    assert env_of(own) == env_of(plain)
    rendering = Rendering()
    render(runtime(node(container=variables(**{name: "1"})), policy=policy), rendering)
    [note] = rendering.notes
    assert f"{name} is replaced" in note


@pytest.mark.parametrize(
    ("type", "name"),
    [("clustered-task", "MASTER_PORT"), ("dask", "DASK_SCHEDULER_ADDRESS"), ("ray", "MY_POD_IP")],
)
def test_a_tasks_variable_keeps_its_value(type, name):
    assert set(values(workload(task(type, container=variables(**{name: "1"}))), name)) == {"1"}


def test_a_clustered_tasks_variables_are_replaced_if_its_pods_could_not_meet():
    own = workload(task(container=variables(NNODES="1", PET_NODE_RANK="0")))
    assert env_of(own) == env_of(workload(task()))


def test_a_trial_adds_only_the_variables_that_the_container_lacks():
    source, main = Source(version=1, format="TEXT", names=[]), variables(A="own")
    Additions(labels={}, env={"A": "a", "B": "b"}, source=source, image="").set_env(main)
    assert main == variables(B="b", A="own")
