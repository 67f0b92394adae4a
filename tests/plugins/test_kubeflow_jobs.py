import json
import subprocess

import pytest

from tests.kubeflow_jobs import kubeflow_job, role
from tests.training import env_of, pod_of
from trimtab.apis import Selector
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.controller import TerminalError
from trimtab.plugins.kubeflow_jobs.objects import new_objects

TF = role(name="tensorflow")


def built(kind, roles, **spec):
    job = kubeflow_job(kind, roles, **spec)
    job.metadata.namespace = "team"
    return new_objects(job)


def labels_of(jobset):
    return [each.template.spec.template.metadata.labels for each in jobset.spec.replicated_jobs]


def test_pytorch_pods_get_the_operators_variables():
    port = {"ports": [{"name": "pytorchjob-port", "containerPort": 7}]}
    _, jobset = built(
        PyTorchJob, {"worker": role(2), "Master": role(container=port)}, nprocPerNode="4"
    )
    assert env_of(jobset, 2) == {
        "PYTHONUNBUFFERED": "1",
        "PET_NPROC_PER_NODE": "4",
        "PET_NNODES": "3",
        "MASTER_ADDR": "job-master-0",
        "PET_MASTER_ADDR": "job-master-0",
        "MASTER_PORT": "7",
        "PET_MASTER_PORT": "7",
        "WORLD_SIZE": "12",
        "RANK": "2",
        "PET_NODE_RANK": "2",
    }
    assert [len(pod_of(jobset, index).init_containers) for index in range(3)] == [0, 1, 1]


def test_each_pod_has_the_operators_labels_and_a_service_of_its_name():
    services, jobset = built(PyTorchJob, {"Master": role(), "Worker": role(2)})
    labels = labels_of(jobset)
    assert labels[2] == {
        "training.kubeflow.org/job-name": "job",
        "training.kubeflow.org/operator-name": "pytorchjob-controller",
        "training.kubeflow.org/replica-type": "worker",
        "training.kubeflow.org/replica-index": "1",
    }
    assert [each.get("training.kubeflow.org/job-role") for each in labels] == ["master", None, None]
    for index, service in enumerate(services):
        assert [i for i in range(3) if Selector(service.spec.selector).matches(labels[i])] == [
            index
        ]
        assert (service.name, service.spec.ports[0].port) == (pod_of(jobset, index).hostname, 23456)
    assert [each.name for each in services] == ["job-master-0", "job-worker-0", "job-worker-1"]


def test_elastic_workers_meet_at_the_first():
    metric = {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization"}}}
    elastic = {"minReplicas": 1, "maxReplicas": 3, "maxRestarts": 0, "nProcPerNode": 2}
    elastic |= {"rdzvConf": [{"key": "a", "value": "1"}, {"key": "b", "value": "2"}]}
    (scaler, *_), jobset = built(
        PyTorchJob, {"Worker": role(2)}, elasticPolicy=elastic | {"metrics": [metric]}
    )
    assert env_of(jobset, 1) == {
        "PYTHONUNBUFFERED": "1",
        "PET_NPROC_PER_NODE": "2",
        "PET_NNODES": "1:3",
        "PET_RDZV_ENDPOINT": "job-worker-0:23456",
        "PET_RDZV_BACKEND": "c10d",
        "PET_MAX_RESTARTS": "0",
        "PET_RDZV_CONF": "a=1,b=2",
    }
    assert labels_of(jobset)[0]["training.kubeflow.org/job-role"] == "master"
    assert (scaler.spec.scale_target_ref.kind, scaler.spec.max_replicas) == ("PyTorchJob", 3)


def test_tensorflow_pods_know_every_role():
    roles = {"Worker": TF | {"replicas": 2}, "PS": TF, "Evaluator": TF}
    _, jobset = built(TFJob, roles)
    assert json.loads(env_of(jobset, 1)["TF_CONFIG"]) == {
        "cluster": {
            "worker": ["job-worker-0.team.svc:2222", "job-worker-1.team.svc:2222"],
            "ps": ["job-ps-0.team.svc:2222"],
            "evaluator": ["job-evaluator-0.team.svc:2222"],
        },
        "task": {"type": "worker", "index": 1},
        "environment": "cloud",
    }
    _, jobset = built(TFJob, roles, enableDynamicWorker=True)
    sparse = {"worker": {"1": "job-worker-1.team.svc:2222"}, "ps": ["job-ps-0.team.svc:2222"]}
    assert json.loads(env_of(jobset, 1)["TF_CONFIG"])["cluster"] == sparse
    assert env_of(built(TFJob, {"Worker": TF})[1]) == {}


def test_an_mpi_launcher_finds_workers_that_run_sshd_beside_their_command():
    worker = role(2, container={"command": ["serve"], "args": ["-x"]})
    (_, config, *services), jobset = built(
        MPIJob, {"Launcher": role(), "Worker": worker}, slotsPerWorker=2
    )
    assert config.name == "job-config"
    assert config.data["hostfile"] == "job-worker-0 slots=2\njob-worker-1 slots=2\n"
    found = subprocess.check_output(["sh", "-c", config.data["discover_hosts.sh"]], text=True)
    assert found == "job-worker-0:2\njob-worker-1:2\n"
    assert env_of(jobset)["OMPI_MCA_plm_rsh_agent"] == "/etc/mpi/kubexec.sh"
    main = pod_of(jobset, 1).containers[0]
    assert [*main.command, *main.args] == ["sh", "/etc/mpi/sshd.sh", "serve", "-x"]
    assert services[0].name == "job-launcher"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (None, ("OnFailure", 4, [])),
        ("Always", ("OnFailure", 4, [])),
        ("Never", ("Never", 0, ["Ignore"])),
        ("ExitCode", ("Never", 4, ["Ignore", "FailJob"])),
    ],
)
def test_a_restart_policy_becomes_the_jobs(policy, expected):
    roles = {"Master": role(restartPolicy=policy)}
    _, jobset = built(PyTorchJob, roles, runPolicy={"backoffLimit": 4})
    job = jobset.spec.replicated_jobs[0].template.spec
    actions = (
        [each.action for each in job.pod_failure_policy.rules] if job.pod_failure_policy else []
    )
    assert (job.template.spec.restart_policy, job.backoff_limit, actions) == expected


@pytest.mark.parametrize(
    ("kind", "roles", "spec", "message"),
    [
        (PyTorchJob, {"Chief": role()}, {}, "pytorchReplicaSpecs.Chief: the roles are Master, W"),
        (PyTorchJob, {"Master": role(2)}, {}, "Master.replicas: must be 1"),
        (PyTorchJob, {"Master": role(), "master": role()}, {}, "names a role twice"),
        (PyTorchJob, {"Master": TF}, {}, "one must be named 'pytorch'"),
        (PyTorchJob, {"Master": role(container={"image": None})}, {}, r"\[0\].image: must be set"),
        (PyTorchJob, {"Master": {}}, {}, "containers: must not be empty"),
        (PyTorchJob, {}, {}, "needs at least one pod"),
        (PyTorchJob, {"Worker": role(2**31 - 1)}, {}, "more than 1000 pods"),
        (PyTorchJob, {"Master": role()}, {"elasticPolicy": {}}, "an elasticPolicy needs workers"),
        (PyTorchJob, {"Master": role()}, {"name": "a" * 53}, "metadata.name: is 1 too long"),
        (PyTorchJob, {"Master": role()}, {"name": "a.b"}, "metadata.name: must be"),
        (
            PyTorchJob,
            {"Worker": role(300, container={"args": ["x" * 60000]})},
            {},
            "more than 16 MiB",
        ),
        (TFJob, {"Chief": TF, "Master": TF}, {}, "both a Chief and a Master"),
        (TFJob, {"PS": TF}, {}, "could never end"),
        (MPIJob, {"Worker": role(1)}, {}, "mpiReplicaSpecs.Launcher: Field required"),
    ],
)
def test_a_job_that_cannot_run_is_refused(kind, roles, spec, message):
    with pytest.raises(TerminalError, match=message):
        built(kind, roles, **spec)
