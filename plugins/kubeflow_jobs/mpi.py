"""What training-operator gives the pods of an MPIJob, but with SSH in place of `kubectl exec`."""

from collections.abc import Iterator, Sequence
from posixpath import normpath
from typing import ClassVar

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.kubeflow.v1 import MPIJob
from trimtab.plugins.kubeflow_jobs.roles import WORKER, Replica, Roles
from trimtab.plugins.mpi import hosts, keys, remote_shell
from trimtab.plugins.resources import gpus
from trimtab.runtimes.containers import set_missing_env

LAUNCHER = "Launcher"
# Images for NVIDIA's runtime would otherwise see all the GPUs of their node.
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}


class MPIRoles(Roles[MPIJob]):
    field = "mpiReplicaSpecs"
    names = (LAUNCHER, WORKER)
    leaders = (LAUNCHER,)
    container = None
    default_workers = 0
    foreign_fields: ClassVar[Sequence[str]] = (
        "launcherCreationPolicy",
        "mpiImplementation",
        "runLauncherAsWorker",
        "sshAuthMountPath",
    )
    """The fields of `spec` that belong to the other version."""

    def host(self, role: str, index: int) -> str:
        return f"{self.job.name}-launcher" if role == LAUNCHER else super().host(role, index)

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        if LAUNCHER not in self.specs:
            yield f"spec.{self.field}.{LAUNCHER}: Field required"
        given = self.job.spec.model_dump(exclude={"mpi_replica_specs"})
        for name in filter(given.get, self.foreign_fields):
            yield f"spec.{name}: is no field of a job that is written as {self.job.written_as}"
        old, new = self.job.spec.clean_pod_policy, self.job.spec.run_policy.clean_pod_policy
        if old and new and old != new:
            yield "spec.cleanPodPolicy: differs from spec.runPolicy.cleanPodPolicy"

    def conflicts(self) -> Iterator[str]:
        for role in self.counts:
            path, main = self.main(role)
            for each in main.volume_mounts:
                if what := self.mounted(role).get(normpath(each.mount_path)):
                    yield f"{path}.volumeMounts: {each.mount_path} holds {what}"

    def mounted(self, role: str) -> dict[str, str]:
        """What the job mounts in the role's pods, by path."""
        return {hosts.DIRECTORY: "the job's hostfile", remote_shell.KEYS: "the job's key"}

    def set_up(self, replicas: Sequence[Replica]) -> list[Resource]:
        job, (launcher, *workers) = self.job, replicas
        name, slots = f"{job.name}-config", job.spec.slots_per_worker or 1
        for worker in workers:
            main = worker.container(job.spec.main_container)
            remote_shell.serve(job.metadata, name, worker.pod, main)
        main, members = launcher.container(None), [each.host for each in workers]
        set_missing_env(main, hosts.launcher_env(slots))
        remote_shell.connect(job.metadata, name, launcher.pod, main, members)
        if gpus(main.resources):
            members = [launcher.host, *members]
        else:
            set_missing_env(main, NO_GPUS)
        data = remote_shell.scripts() | {
            hosts.HOSTFILE: hosts.hostfile(members, slots),
            hosts.DISCOVERY: hosts.discovery(f"{each}:{slots}" for each in members),
        }
        metadata = ObjectMeta(name=name, namespace=job.metadata.namespace)
        return [keys.new_secret(job.metadata), ConfigMap(metadata=metadata, data=data)]
