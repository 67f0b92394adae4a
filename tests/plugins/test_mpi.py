import pytest
from cryptography.hazmat.primitives import serialization

from tests.training import build_all, env_of, node, pod_of, replicated, runtime, train_job
from trimtab.runtimes import InvalidTrainJob

GPUS = {"limits": {"nvidia.com/gpu": 4}}


def built(trainer=None, *, nodes=None, annotations=None, launcher=None, spec=None, **policy):
    """The Secret, the ConfigMap and the JobSet."""
    jobs = [replicated("node"), node(**launcher or {}) | {"name": "launcher"}]
    policy = {"mpi": policy, "numNodes": nodes}
    template = runtime(*jobs, policy=policy, annotations=annotations, **spec or {})
    return build_all(train_job(trainer=trainer), template)


def sizes(jobset):
    return {each.name: each.template.spec.parallelism for each in jobset.spec.replicated_jobs}


def test_the_launcher_is_told_of_the_nodes_for_either_version_of_open_mpi():
    _, config, jobset = built({"numNodes": 2, "numProcPerNode": 3})
    assert sizes(jobset) == {"node": 2, "launcher": 1}
    assert config.data == {"hostfile": "job-node-0-0.job slots=3\njob-node-0-1.job slots=3\n"}
    env = env_of(jobset, 1)
    for prefix in ("OMPI_MCA_orte", "PRTE_MCA_prte"):
        assert env[f"{prefix}_default_hostfile"] == "/etc/mpi/hostfile"
        assert env[f"{prefix}_set_default_slots"] == "3"
    mounts = [[m.mount_path for m in pod_of(jobset, i).containers[0].volume_mounts] for i in (0, 1)]
    assert mounts == [["/root/.ssh"], ["/root/.ssh", "/etc/mpi"]]


def test_a_launcher_that_is_a_node_shares_its_resources_and_env_but_not_its_command():
    trainer = {"numNodes": 3, "resourcesPerNode": GPUS, "env": [{"name": "A"}], "command": ["x"]}
    _, config, jobset = built(trainer, runLauncherAsNode=True)
    assert sizes(jobset) == {"node": 2, "launcher": 1}
    assert config.data["hostfile"].endswith(
        "job-node-0-1.job slots=4\njob-launcher-0-0.job slots=4\n"
    )
    worker = pod_of(jobset).containers[0]
    assert (worker.resources.limits, list(env_of(jobset)), worker.command) == (
        GPUS["limits"],
        ["A"],
        [],
    )


def test_one_node_is_the_launcher_alone():
    rules = [{"action": "FailJobSet", "targetReplicatedJobs": ["node"]}]
    _, config, jobset = built(
        {"numNodes": 1},
        runLauncherAsNode=True,
        launcher={"dependsOn": [{"name": "node", "status": "Ready"}]},
        spec={"failurePolicy": {"rules": rules}},
    )
    assert (sizes(jobset), jobset.spec.failure_policy.rules) == ({"launcher": 1}, [])
    assert config.data["hostfile"] == "job-launcher-0-0.job slots=1\n"


def test_the_runtimes_number_of_nodes_makes_no_more_launchers():
    assert sizes(built(nodes=3)[-1]) == {"node": 3, "launcher": 1}


def test_the_key_is_a_pair_that_only_the_pods_user_can_read():
    secret, _, jobset = built()
    private = serialization.load_pem_private_key(secret.data["ssh-privatekey"], None)
    assert private.public_key() == serialization.load_ssh_public_key(secret.data["ssh-publickey"])
    assert (secret.name, secret.immutable) == ("job-mpi-ssh-auth", True)
    pod = pod_of(jobset)
    assert {each.path: each.mode for each in pod.volumes[0].secret.items} == {
        "id_rsa": 0o640,
        "id_ecdsa": 0o600,
        "id_rsa.pub": 0o644,
        "authorized_keys": 0o644,
    }
    assert pod.security_context.supplemental_groups == [0]
    *_, jobset = built(launcher={"pod": {"securityContext": {"fsGroup": 7}}})
    assert pod_of(jobset, 1).security_context.to_dict() == {"fsGroup": 7}


def test_on_request_the_nodes_start_sshd_from_the_jobs_image():
    asked = {"trimtab.dev/start-sshd": "true"}
    _, config, jobset = built({"numNodes": 2, "image": "mine"}, annotations=asked)
    worker, [waiter] = pod_of(jobset).containers[0], pod_of(jobset, 1).init_containers
    assert (worker.image, worker.command) == ("mine", ["sh", "/etc/mpi/sshd.sh"])
    assert (waiter.image, waiter.command[-2:]) == ("mine", ["job-node-0-0.job", "job-node-0-1.job"])
    assert set(config.data) == {"hostfile", "sshd.sh", "kubexec.sh"}


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([node()], "needs the replicated jobs 'launcher' and 'node'"),
        ([node(), replicated("launcher")], "'launcher' needs a container named 'node'"),
    ],
)
def test_a_runtime_that_lacks_a_part_is_refused(jobs, message):
    template = runtime(*jobs, policy={"mpi": {"runLauncherAsNode": True}})
    with pytest.raises(InvalidTrainJob, match=message):
        build_all(train_job(trainer={"numNodes": 2}), template)
