"""What mpi-operator gives the pods of an MPIJob. Their image brings the settings of SSH."""

from collections.abc import Collection, Iterator, Sequence
from posixpath import normpath

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import (
    ConfigMap,
    ConfigMapVolumeSource,
    PodDNSConfig,
    Service,
    ServiceSpec,
    Volume,
)
from trimtab.apis.kubeflow.v1 import MPI_OPERATOR
from trimtab.plugins.kubeflow_jobs.mpi import LAUNCHER, NO_GPUS, MPIRoles
from trimtab.plugins.kubeflow_jobs.roles import (
    INDEX_LABEL,
    ROLE_LABEL,
    WORKER,
    Replica,
    replica_name,
)
from trimtab.plugins.mpi import hosts, keys
from trimtab.runtimes.containers import helper, mount, set_missing_env, stoppable_shell

# Users' own init containers mount the two volumes by these names.
_CONFIG_VOLUME, _KEY_VOLUME = "mpi-job-config", "ssh-auth"
_SECRET_SUFFIX = "ssh"
_ROOTS_KEYS = "/root/.ssh"
# The default of a Job, which is what the operator makes of the launcher.
_LAUNCHER_RETRIES = 6
# The wait has an end, because an elastic launcher can begin without some of its workers.
_WAIT = (
    "command -v getent >/dev/null || exit 0; tries=120; "
    f'for host in "$1" $(sh {hosts.DIRECTORY}/{hosts.DISCOVERY}); do until getent hosts "$host"; '
    'do tries=$((tries - 1)); [ "$tries" -gt 0 ] || exit 0; sleep 1; done; done'
)


class MPIOperatorRoles(MPIRoles):
    controller = MPI_OPERATOR
    foreign_fields = ("mainContainer", "cleanPodPolicy")

    @property
    def operator(self) -> str:
        return "mpi-operator"

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        if self.counts.get(WORKER) == 0:
            yield f"spec.{self.field}.{WORKER}.replicas: must be at least 1"
        for role, spec in self.specs.items():
            if spec.restart_policy in ("Always", "ExitCode"):
                yield f"spec.{self.field}.{role}.restartPolicy: must be Never or OnFailure"
        if self._key_path == hosts.DIRECTORY:
            yield f"spec.sshAuthMountPath: {hosts.DIRECTORY} holds the hostfile"

    def mounted(self, role: str) -> dict[str, str]:
        key = {self._key_path: "the job's key, as spec.sshAuthMountPath says"}
        return key | ({hosts.DIRECTORY: "the job's hostfile"} if role == LAUNCHER else {})

    def ignored(self) -> Iterator[str]:
        yield from super().ignored()
        for role in self.counts:
            pod, path = self.specs[role].template.spec, f"spec.{self.field}.{role}.template.spec"
            for field in filter(lambda name: getattr(pod, name), ("hostname", "subdomain")):
                yield f"{path}.{field}: the pods get the names that the hostfile lists"
            for name in sorted({each.name for each in pod.volumes} & {_KEY_VOLUME, _CONFIG_VOLUME}):
                yield f"{path}.volumes: the job's own volume {name!r} takes its place"

    def restart_policy_of(self, role: str) -> str:
        return self.specs[role].restart_policy or ("OnFailure" if role == LAUNCHER else "Never")

    def retries(self, replica: Replica) -> int | None:
        if replica.role == WORKER:
            return 0 if replica.restart_policy == "Never" else None
        limit = self.job.spec.run_policy.backoff_limit
        return _LAUNCHER_RETRIES if limit is None else limit

    def pod_labels(self, replica: Replica) -> dict[str, str]:
        labels = self.role_labels(replica.role) | {ROLE_LABEL: replica.role.lower()}
        # A launcher that works takes the index 0, since Kueue places pods by distinct indexes.
        works = bool(self.job.spec.run_launcher_as_worker)
        if replica.role == WORKER or works:
            index = replica.index + (works and replica.role == WORKER)
            labels[INDEX_LABEL] = str(index)
        return labels

    def services(self, replicas: Sequence[Replica]) -> list[Service]:
        job = self.job
        spec = ServiceSpec(
            cluster_ip="None",
            selector=self.job_labels(),
            publish_not_ready_addresses=bool(job.spec.run_launcher_as_worker),
        )
        metadata = ObjectMeta(name=job.name, namespace=job.metadata.namespace)
        # The processes of MPICH and Intel MPI call the launcher back by its short name, at times
        # before it counts as ready. The launcher's own Service has published that name by then.
        return [Service(metadata=metadata, spec=spec), *super().services(replicas[:1])]

    def held_back(self, ready: Collection[str]) -> Collection[str]:
        workers = (replica_name(WORKER, index) for index in range(self.counts.get(WORKER, 0)))
        waits = self.job.spec.launcher_creation_policy == "WaitForWorkersReady"
        return [replica_name(LAUNCHER, 0)] if waits and any(e not in ready for e in workers) else []

    def runs(self, up: Collection[str]) -> bool:
        return len(up) == sum(self.counts.values())

    def set_up(self, replicas: Sequence[Replica]) -> list[Resource]:
        job, (launcher, *workers) = self.job, replicas
        for each in replicas:
            self._join(each)
        for main in (each.container(None) for each in workers):
            if not (main.command or main.args):
                main.command = ["/usr/sbin/sshd", "-De"]
        slots = 1 if job.spec.slots_per_worker is None else job.spec.slots_per_worker
        implementation = job.spec.mpi_implementation or "OpenMPI"
        main, name = launcher.container(None), f"{job.name}-config"
        set_missing_env(main, hosts.launcher_env(slots, implementation))
        if not job.spec.run_launcher_as_worker:
            set_missing_env(main, NO_GPUS)
        source = ConfigMapVolumeSource(name=name, default_mode=0o555)
        config = Volume(name=_CONFIG_VOLUME, config_map=source)
        mount(launcher.pod, main, config, hosts.DIRECTORY)
        if workers:
            script = stoppable_shell(_WAIT, f"{launcher.host}.{self._domain}")
            waiter = helper(main, "wait-for-names", script)
            mount(launcher.pod, waiter, config, hosts.DIRECTORY)
            launcher.pod.init_containers.append(waiter)
        members = replicas if job.spec.run_launcher_as_worker else workers
        names = [f"{each.host}.{job.name}.{self._domain}" for each in members]
        data = {
            hosts.HOSTFILE: hosts.hostfile(names, slots, implementation),
            hosts.DISCOVERY: hosts.discovery(names),
        }
        metadata = ObjectMeta(name=name, namespace=job.metadata.namespace)
        secret = keys.new_secret(job.metadata, _SECRET_SUFFIX)
        return [secret, ConfigMap(metadata=metadata, data=data)]

    @property
    def _domain(self) -> str:
        return f"{self.job.namespace or 'default'}.svc"

    @property
    def _key_path(self) -> str:
        return normpath(self.job.spec.ssh_auth_mount_path or _ROOTS_KEYS)

    def _join(self, replica: Replica) -> None:
        """Give a pod its name in the job's subdomain, its peers' short names, and the job's key."""
        job, pod, main = self.job, replica.pod, replica.container(None)
        pod.hostname, pod.subdomain = replica.host, job.name
        pod.dns_config = (pod.dns_config or PodDNSConfig()).model_copy(deep=True)
        pod.dns_config.searches.append(f"{job.name}.{self._domain}.cluster.local")
        set_missing_env(main, {"K_MPI_JOB_ROLE": replica.role.lower()})
        keys.mount_key(
            job.metadata,
            pod,
            main,
            self._key_path,
            suffix=_SECRET_SUFFIX,
            volume=_KEY_VOLUME,
            is_for_root=self._key_path == _ROOTS_KEYS,
        )
