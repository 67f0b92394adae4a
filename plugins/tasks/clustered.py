"""`clustered-task`: pods in one JobSet, set up for torchrun and for Flyte's launcher."""

from collections.abc import Iterator

from trimtab.apis import Quantity
from trimtab.apis.batch.v1 import JobSpec, PodFailurePolicy
from trimtab.apis.core.v1 import Capabilities, Container, PodSpec, SecurityContext
from trimtab.apis.flyte.clustered import ClusteredTaskSpec, ClusterFailurePolicy, TorchRuntime
from trimtab.apis.jobset.v1alpha2 import (
    NAME_LABEL,
    RESTART_LABEL,
    FailurePolicy,
    FailurePolicyRule,
    JobSet,
)
from trimtab.plugins.evictions import EXPENDABLE, on_eviction
from trimtab.plugins.tasks import jobsets
from trimtab.plugins.tasks.attempt import TASK, Attempt
from trimtab.plugins.tasks.diagnosis import EVICTED, PREEMPTED
from trimtab.plugins.tasks.plugin import Plan, TaskPlugin, needs_a_container
from trimtab.plugins.tasks.pods import primary
from trimtab.plugins.training import elastic, nodes
from trimtab.runtimes import set_env
from trimtab.runtimes.annotations import MIN_NODES, number, path
from trimtab.runtimes.containers import Env, open_port, pod_field, set_missing_env
from trimtab.runtimes.security import effective

# Flyte's launcher works out rank 0's address from this name.
_ROLE = "workers"
_RDMA = {"NCCL_IB_DISABLE": "0", "NCCL_IB_HCA": "mlx5"}
_FABRIC_ENV = {
    "EFA": {"FI_PROVIDER": "efa", "FI_EFA_USE_DEVICE_RDMA": "1"},
    "INFINIBAND": _RDMA,
    "ROCE": _RDMA | {"NCCL_IB_GID_INDEX": "3"},
}
# By default the other ranks wait only a minute for rank 0, which may still be pulling its image.
_PATIENCE = "read_timeout=900,join_timeout=900"


def _torchrun(spec: ClusteredTaskSpec) -> TorchRuntime:
    return (spec.runtime and spec.runtime.torchrun) or TorchRuntime()


def _check(spec: ClusteredTaskSpec, attempt: Attempt) -> Iterator[str]:
    yield from needs_a_container(spec, attempt)
    if (least := attempt.task.metadata.annotations.get(MIN_NODES)) is None:
        return
    if _torchrun(spec).rdzv_backend != "C10D":
        yield f"{path(MIN_NODES)}: needs spec.custom.runtime.torchrun.rdzvBackend C10D"
    elif not 1 <= (number(least) or 0) <= spec.replicas:
        yield f"{path(MIN_NODES)}: must be a whole number from 1 to spec.custom.replicas"


def _build(spec: ClusteredTaskSpec, attempt: Attempt) -> Plan:
    policy = spec.failure_policy or ClusterFailurePolicy()
    least = number(attempt.task.metadata.annotations.get(MIN_NODES)) or spec.replicas
    pod = attempt.pod(_ROLE)
    main, replicated = primary(pod), jobsets.replicated_job(pod, spec.replicas)
    jobset, job = jobsets.new_jobset(attempt, [replicated]), replicated.template.spec
    head = jobset.pod_address(_ROLE, 0, 0)
    pod.spec.subdomain = jobset.subdomain
    _set_variables(main, spec, policy, head, least)
    open_port(main, nodes.RENDEZVOUS_PORT)
    if _torchrun(spec).rdzv_backend == "C10D":
        elastic.wait_for_pod_0(pod.spec, main, "wait-for-rank-0", head)
        set_missing_env(main, {"PET_RDZV_CONF": _PATIENCE})
    if spec.interconnect != "TCP":
        _connect(pod.spec, main, attempt.settings.devices[spec.interconnect.lower()])
        set_missing_env(main, _FABRIC_ENV[spec.interconnect])
    if least < spec.replicas:
        pod.metadata.labels[EXPENDABLE] = "true"
        elastic.outlast_lost_pods(job)
    _set_restarts(jobset, job, policy, is_elastic=least < spec.replicas)
    jobset.spec.ttl_seconds_after_finished = spec.ttl_seconds_after_finished
    jobset.metadata.labels["flyte.org/execution"] = attempt.labels[TASK]
    jobset.metadata.annotations["flyte.org/task-type"] = attempt.task.spec.type
    jobset.metadata.annotations["flyte.org/primary-container"] = main.name
    # A peer's crash can reach the Job before the eviction that caused it.
    excused = [EVICTED] * policy.restart_on_host_maintenance
    excused += [PREEMPTED] * (policy.restart_on_host_maintenance or policy.resume_after_preemption)
    return Plan(jobset, excused=excused)


def _set_variables(
    main: Container, spec: ClusteredTaskSpec, policy: ClusterFailurePolicy, head: str, least: int
) -> None:
    torchrun, port = _torchrun(spec), nodes.RENDEZVOUS_PORT
    backend = torchrun.rdzv_backend.lower()
    env: Env = {
        "NNODES": spec.replicas,
        "NPROC_PER_NODE": spec.nproc_per_node,
        "MASTER_PORT": port,
        "RDZV_BACKEND": backend,
        "JOBSET_MAX_RESTARTS": policy.max_restarts,
        "JOBSET_NAME": pod_field(f"metadata.labels['{NAME_LABEL}']"),
        "JOBSET_RESTART_ATTEMPT": pod_field(f"metadata.annotations['{RESTART_LABEL}']"),
        "POD_NAMESPACE": pod_field("metadata.namespace"),
        "PET_NNODES": f"{least}:{spec.replicas}" if backend == "c10d" else spec.replicas,
        "PET_NPROC_PER_NODE": spec.nproc_per_node,
        "PET_NODE_RANK": nodes.rank(),
        "PET_MASTER_ADDR": head,
        "PET_MASTER_PORT": port,
        "PET_RDZV_BACKEND": backend,
        "PET_RDZV_ENDPOINT": f"{head}:{port}",
        "PET_RDZV_ID": "$(JOBSET_NAME)-$(JOBSET_RESTART_ATTEMPT)",
        elastic.MAX_RESTARTS: torchrun.max_restarts,
    }
    replaced = set(nodes.conflicting(main, env, spec.replicas))
    own = [each for each in main.env if each.name not in replaced]
    # trimtab's variables come first, so that the user's variables can refer to them.
    main.env, names = [], {each.name for each in own}
    set_env(main, {name: value for name, value in env.items() if name not in names})
    main.env += own


def _connect(pod: PodSpec, main: Container, device: str) -> None:
    requests, limits = main.resources.requests, main.resources.limits
    requests[device] = limits[device] = limits.get(device) or requests.get(device) or Quantity(1)
    # RDMA pins the memory that it uses.
    security = main.security_context = main.security_context or SecurityContext()
    security.capabilities = security.capabilities or Capabilities()
    # The level `restricted` forbids the capability, and only root's processes would get it anyway.
    is_non_root = effective(pod.security_context, security, "run_as_non_root")
    is_restricted = is_non_root and "ALL" in security.capabilities.drop
    if not is_restricted and "IPC_LOCK" not in security.capabilities.add:
        security.capabilities.add.append("IPC_LOCK")


def _set_restarts(
    jobset: JobSet, job: JobSpec, policy: ClusterFailurePolicy, *, is_elastic: bool
) -> None:
    restarts = FailurePolicy(max_restarts=policy.max_restarts or None)
    if policy.restart_on_host_maintenance:
        rule = on_eviction("Ignore" if is_elastic else "FailJob")
        job.pod_failure_policy = PodFailurePolicy.from_dict({"rules": [rule]})
        free = FailurePolicyRule(
            name="hostMaintenance",
            action="RestartJobSetAndIgnoreMaxRestarts",
            on_job_failure_reasons=["PodFailurePolicy"],
        )
        restarts.rules = [free]
    if restarts.max_restarts or restarts.rules:
        jobset.spec.failure_policy = restarts


plugin = TaskPlugin(ClusteredTaskSpec, _build, _check)
