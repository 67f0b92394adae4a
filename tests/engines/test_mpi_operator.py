"""MPIJobs of v2beta1 on Open MPI and MPICH."""

import re

import pytest

from tests.engines.support import environment, example, run
from tests.kubeflow_jobs import kubeflow_job, role
from tests.trials import observed, run_spec, trial
from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.apis.kubeflow.v2beta1 import MPIJob
from trimtab.controller import Forbidden

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

ENGINES = {"OpenMPI": "mpi", "MPICH": "mpich"}
# The local cluster has no images, so these stand for the SSH set-up of an image for mpi-operator.
IMAGE = {
    "sshd": """#!/bin/sh
exec {bin}/sshd "$@" -f /dev/null -p 2222 -h ~/.ssh/id_ecdsa -o StrictModes=no -o PidFile=none \
    -o SetEnv="PATH=$PATH"
""",
    "ssh": """#!/bin/sh
exec {bin}/ssh -p 2222 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "$@"
""",
}
AGENTS = {"PRTE_MCA_plm_ssh_agent": "/image/ssh", "HYDRA_LAUNCHER_EXEC": "/image/ssh"}


@pytest.fixture
def job_on(client, use):
    """Makes a job whose workers have no command, as most manifests have it."""

    async def make(implementation, command, **spec):
        use(engine := ENGINES[implementation])
        data = {name: text.format(bin=environment(engine) / "bin") for name, text in IMAGE.items()}
        await client.create(ConfigMap.from_dict({"metadata": {"name": "image"}, "data": data}))
        volume = {"name": "image", "configMap": {"name": "image", "defaultMode": 0o555}}
        pod = {"securityContext": {"runAsUser": 1000}, "volumes": [volume]}
        # Open MPI's daemons look for the agent in the workers too.
        image = {"name": "image", "mountPath": "/image"}
        launcher = {
            "command": command,
            "env": [{"name": name, "value": value} for name, value in AGENTS.items()],
            "volumeMounts": [image],
        }
        sshd = {"name": "image", "mountPath": "/usr/sbin/sshd", "subPath": "sshd"}
        roles = {
            "Launcher": role(container=launcher, pod=pod, restartPolicy="Never"),
            "Worker": role(2, container={"volumeMounts": [image, sshd]}, pod=pod),
        }
        spec |= {"mpiImplementation": implementation, "sshAuthMountPath": "/.home/.ssh"}
        return kubeflow_job(MPIJob, roles, runPolicy={"backoffLimit": 0}, **spec)

    return make


async def test_the_example_computes_pi(client, use):
    use("mpi")
    [log] = await run(client, example(MPIJob, "mpijob"))
    assert "pi is 3.14159265, by ranks on pi-worker-0 pi-worker-0 pi-worker-1 pi-worker-1" in log


@pytest.mark.parametrize("implementation", ENGINES)
@pytest.mark.parametrize("launcher_works", [False, True])
async def test_ranks_fill_the_slots_of_each_host(client, job_on, implementation, launcher_works):
    [script] = (
        example(MPIJob, "mpijob").spec.replica_specs["Launcher"].template.spec.containers[0].args
    )
    hosts = ["job-launcher"] * launcher_works + ["job-worker-0", "job-worker-1"]
    script += "    print(MPI.get_vendor()[0])"
    command = ["mpirun", "-n", str(2 * len(hosts)), "--bind-to", "none", "python", "-c", script]
    job = await job_on(
        implementation, command, slotsPerWorker=2, runLauncherAsWorker=launcher_works
    )
    [log] = await run(client, job)
    assert f"pi is 3.14159265, by ranks on {' '.join(sorted(hosts * 2))}" in log
    assert re.search(f"^{implementation}$", log.replace("Open MPI", "OpenMPI"), re.MULTILINE)


async def test_a_trial_reads_what_the_launcher_prints(client, job_on):
    command = ["sh", "-c", "echo loss=$(mpirun -n 2 hostname | sort -u | grep -c worker)"]
    await client.create(trial(run_spec(await job_on("OpenMPI", command))))
    live = await client.wait_for(Trial, "trial", lambda live: live.end, timeout=600)
    assert (live.end.type, observed(live)) == ("Succeeded", {"loss": ("2", "2", "2")})


async def test_the_webhook_judges_a_job_by_its_version(client):
    with pytest.raises(Forbidden, match=r"mainContainer: is no field of .* v2beta1"):
        await client.create(kubeflow_job(MPIJob, {"Launcher": role()}, mainContainer="a"))
