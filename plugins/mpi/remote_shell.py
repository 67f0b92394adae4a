"""Starts sshd in workers and points the launcher at it. An image need only have OpenSSH."""

from collections.abc import Sequence
from importlib.resources import files

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMapVolumeSource, Container, PodSpec, Volume
from trimtab.plugins.mpi.hosts import DIRECTORY
from trimtab.plugins.mpi.keys import mount_key
from trimtab.runtimes.containers import helper, mount, set_missing_env, stoppable_shell

# The name under which training-operator's MPIJobs know their remote shell.
_CLIENT, _SERVER = "kubexec.sh", "sshd.sh"
KEYS = "/etc/mpi-ssh"
_WAIT = f'for host; do until {DIRECTORY}/{_CLIENT} "$host" true; do sleep 1; done; done'


def scripts() -> dict[str, str]:
    """The client and server scripts by name, for the ConfigMap that holds the hostfile."""
    return {name: (files(__package__) / name).read_text() for name in (_CLIENT, _SERVER)}


def serve(job: ObjectMeta, config_map: str, pod: PodSpec, container: Container) -> None:
    """Start sshd in a worker. The container's own command, if it has one, runs beside sshd."""
    _mount(job, config_map, pod, container)
    if not container.command:
        container.args = []
    container.command = ["sh", f"{DIRECTORY}/{_SERVER}", *container.command]


def connect(
    job: ObjectMeta, config_map: str, pod: PodSpec, container: Container, workers: Sequence[str]
) -> None:
    """The launcher starts once all workers answer, as `mpirun` gives up on an unknown name."""
    client = f"{DIRECTORY}/{_CLIENT}"
    _mount(job, config_map, pod, container)
    env = {
        "OMPI_MCA_plm_rsh_agent": client,
        "OMPI_MCA_plm_rsh_no_tree_spawn": "true",
        "PRTE_MCA_plm_ssh_agent": client,
        "PRTE_MCA_plm_ssh_no_tree_spawn": "true",
        "I_MPI_HYDRA_BOOTSTRAP": "rsh",
        "I_MPI_HYDRA_BOOTSTRAP_EXEC": client,
    }
    set_missing_env(container, env)
    if workers:
        waiter = helper(container, "wait-for-workers", stoppable_shell(_WAIT, *workers))
        _mount(job, config_map, pod, waiter)
        pod.init_containers.append(waiter)


def _mount(job: ObjectMeta, config_map: str, pod: PodSpec, container: Container) -> None:
    source = ConfigMapVolumeSource(name=config_map, default_mode=0o555)
    mount(pod, container, Volume(name="mpi-hostfile", config_map=source), DIRECTORY)
    mount_key(job, pod, container, KEYS)
