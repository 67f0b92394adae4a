"""Tells Open MPI, MPICH or Intel MPI which hosts it has."""

from collections.abc import Iterable

from trimtab.apis.kubeflow.v1 import MPIImplementation

DIRECTORY = "/etc/mpi"
HOSTFILE = "hostfile"
DISCOVERY = "discover_hosts.sh"


def hostfile(
    hosts: Iterable[str], slots: int, implementation: MPIImplementation = "OpenMPI"
) -> str:
    separator = " slots=" if implementation == "OpenMPI" else ":"
    return "".join(f"{host}{separator}{slots}\n" for host in hosts)


def discovery(hosts: Iterable[str]) -> str:
    """The script from which elastic Horovod learns its hosts."""
    return "#!/bin/sh\n" + "".join(f"echo {host}\n" for host in hosts)


def launcher_env(slots: int, implementation: MPIImplementation = "OpenMPI") -> dict[str, str | int]:
    path, patience = f"{DIRECTORY}/{HOSTFILE}", "-o ConnectionAttempts=10"
    if implementation == "MPICH":
        return {"HYDRA_HOST_FILE": path, "HYDRA_LAUNCH_EXTRA_ARGS": patience}
    if implementation == "Intel":
        return {
            "I_MPI_HYDRA_HOST_FILE": path,
            "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": patience,
            "I_MPI_PERHOST": slots,
        }
    # Open MPI 4 reads the `OMPI_` variables. Version 5 runs on one host without `PRTE_` ones.
    return {
        "OMPI_MCA_orte_default_hostfile": path,
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_set_default_slots": slots,
        "OMPI_MCA_plm_rsh_args": patience,
        "PRTE_MCA_prte_default_hostfile": path,
        "PRTE_MCA_prte_keep_fqdn_hostnames": "false",
        "PRTE_MCA_prte_set_default_slots": slots,
        "PRTE_MCA_plm_ssh_args": patience,
    }
