"""Tells Open MPI which hosts it has."""

from collections.abc import Iterable

DIRECTORY = "/etc/mpi"
HOSTFILE = "hostfile"


def hostfile(hosts: Iterable[str], slots: int) -> str:
    return "".join(f"{host} slots={slots}\n" for host in hosts)


def launcher_env(slots: int) -> dict[str, str | int]:
    """Open MPI 4 reads the `OMPI_` variables. Version 5 runs on one host without `PRTE_` ones."""
    path, patience = f"{DIRECTORY}/{HOSTFILE}", "-o ConnectionAttempts=10"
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
