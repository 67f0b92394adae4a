"""Lets `mpirun` in the job `launcher` reach the pods of the job `node` over SSH."""

from collections.abc import Iterator

from trimtab.apis import Resource
from trimtab.apis.core.v1 import ConfigMap, ConfigMapVolumeSource, KeyToPath, Secret, Volume
from trimtab.apis.trainer.v1alpha1 import MPIPolicy
from trimtab.plugins.mpi import hosts, keys, remote_shell
from trimtab.plugins.resources import gpus
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.annotations import START_SSHD
from trimtab.runtimes.containers import mount, set_missing_env, upsert_env
from trimtab.runtimes.errors import InvalidTrainJob, in_runtime
from trimtab.runtimes.info import NODE, TRAINER

_LAUNCHER = "launcher"
_HOSTFILE = "mpi-hostfile"
# A ConfigMap holds 1 MiB, and the hostfile may share its ConfigMap with two scripts.
_LARGEST_HOSTFILE = 1_000_000


class MPI:
    policies = ("mlPolicy.mpi",)
    owns = (Secret, ConfigMap)

    def validate(self, info: Info) -> Iterator[str]:
        if (policy := info.ml_policy.mpi) is None or _starts_mpi_itself(info):
            return
        launcher, workers = _roles(info)
        is_alone = policy.run_launcher_as_node and (_asked_nodes(info) or 1) == 1
        if not (launcher and workers) and not (is_alone and (launcher or workers)):
            needs = f"needs the replicated jobs {_LAUNCHER!r} and {NODE!r}"
            yield in_runtime(info.job, f"spec.mlPolicy.mpi: {needs}")
        for pods in filter(None, (launcher, workers)):
            if NODE not in [each.name for each in pods.template.spec.containers]:
                needs = f"the job {pods.name!r} needs a container named {NODE!r}"
                yield in_runtime(info.job, f"spec.mlPolicy.mpi: {needs}")

    def enforce_ml_policy(self, info: Info) -> None:
        if (policy := info.ml_policy.mpi) is None:
            return
        launcher, workers = _roles(info)
        if launcher:
            # `numNodes` never applies to the launcher, even when the launcher is the trainer.
            launcher.count = launcher.replicated_job.template.spec.parallelism or 1
            set_missing_env(launcher.container, hosts.launcher_env(_slots(info, policy)))
        if workers:
            _set_up_workers(info, policy, workers, has_launcher=launcher is not None)
        for pods in filter(None, (launcher, workers)):
            path = policy.ssh_auth_mount_path
            keys.mount_key(info.job.metadata, pods.template.spec, pods.container, path)

    def build(self, info: Info) -> list[Resource]:
        if (policy := info.ml_policy.mpi) is None:
            return []
        launcher, workers = _roles(info)
        names = (NODE, _LAUNCHER) if policy.run_launcher_as_node else (NODE,)
        members = [host for each in info.pod_sets if each.name in names for host in each.endpoints]
        data = {hosts.HOSTFILE: hosts.hostfile(members, _slots(info, policy))}
        if (size := len(data[hosts.HOSTFILE])) > _LARGEST_HOSTFILE:
            fitting = len(members) * _LARGEST_HOSTFILE // size
            limit = f"at most {_LARGEST_HOSTFILE:,} bytes, or about {fitting:,} of this job's nodes"
            raise InvalidTrainJob(f"spec.trainer.numNodes: MPI's hostfile holds {limit}")
        config = ConfigMap(metadata=info.child_metadata(_HOSTFILE), data=data)
        if info.annotation(START_SSHD) == "true":
            config.data.update(remote_shell.scripts())
            _start_sshd(info, config.name, launcher, workers)
        elif launcher:
            item = KeyToPath(key=hosts.HOSTFILE, path=hosts.HOSTFILE, mode=0o444)
            source = ConfigMapVolumeSource(name=config.name, items=[item])
            volume = Volume(name=_HOSTFILE, config_map=source)
            mount(launcher.template.spec, launcher.container, volume, hosts.DIRECTORY)
        return [keys.new_secret(info.job.metadata), config]


def _starts_mpi_itself(info: Info) -> bool:
    """A runtime with neither a trainer nor a job `node` has its own means, and is left as it is."""
    return not info.pod_set(TRAINER) and all(each.name != NODE for each in info.pod_sets)


def _roles(info: Info) -> tuple[PodSet | None, PodSet | None]:
    by_name = {} if _starts_mpi_itself(info) else {each.name: each for each in info.pod_sets}
    return by_name.get(_LAUNCHER), by_name.get(NODE)


def _asked_nodes(info: Info) -> int | None:
    return info.trainer.num_nodes or info.ml_policy.num_nodes


def _slots(info: Info, policy: MPIPolicy) -> int:
    nodes = info.pod_set(TRAINER) or _roles(info)[1]
    fitting = max(gpus(info.resources_of(nodes)), 1) if nodes else 1
    own = policy.num_proc_per_node
    return info.trainer.num_proc_per_node or (own if own > 1 else fitting)


def _set_up_workers(info: Info, policy: MPIPolicy, workers: PodSet, *, has_launcher: bool) -> None:
    if asked := _asked_nodes(info):
        workers.count = asked - (policy.run_launcher_as_node and has_launcher)
    if policy.run_launcher_as_node:
        if info.trainer.resources_per_node:
            workers.container.resources = info.resources_of(workers).model_copy(deep=True)
        upsert_env(workers.container, info.trainer.env)
    if info.annotation(START_SSHD) == "true" and info.trainer.image:
        # Ranks must be alike, and any image will do since trimtab starts sshd itself.
        workers.container.image = info.trainer.image
    if workers.ancestor == TRAINER:
        workers.count = max(workers.count, 1)
    elif workers.count == 0:
        _drop(info, workers)


def _drop(info: Info, pods: PodSet) -> None:
    """Remove a replicated job. The JobSet operator would take `replicas: 0` for absent, so 1."""
    spec = info.jobset.spec
    info.pod_sets.remove(pods)
    spec.replicated_jobs.remove(pods.replicated_job)
    for other in spec.replicated_jobs:
        if other.depends_on:
            other.depends_on = [each for each in other.depends_on if each.name != pods.name]
    if spec.success_policy and pods.name in spec.success_policy.target_replicated_jobs:
        spec.success_policy.target_replicated_jobs.remove(pods.name)
    for rule in list(spec.failure_policy.rules) if spec.failure_policy else []:
        if rule.target_replicated_jobs == [pods.name] and spec.failure_policy:
            spec.failure_policy.rules.remove(rule)
        elif pods.name in rule.target_replicated_jobs:
            rule.target_replicated_jobs.remove(pods.name)


def _start_sshd(info: Info, config: str, launcher: PodSet | None, workers: PodSet | None) -> None:
    job = info.job.metadata
    if workers:
        remote_shell.serve(job, config, workers.template.spec, workers.container)
    if launcher:
        awaited = workers.endpoints if workers else []
        remote_shell.connect(job, config, launcher.template.spec, launcher.container, awaited)
