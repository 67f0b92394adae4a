"""Lets a torch job train with between `min-nodes` and `max-nodes` pods."""

from collections.abc import Iterator

from trimtab.apis.batch.v1 import JobSpec, SuccessPolicy, SuccessPolicyRule
from trimtab.apis.core.v1 import Container, PodSpec
from trimtab.apis.jobset.v1alpha2 import Network
from trimtab.plugins.training import nodes, torchtune
from trimtab.runtimes import Info, PodSet, set_env
from trimtab.runtimes.annotations import MAX_NODES, MIN_NODES, number, path
from trimtab.runtimes.containers import Env, env_value, helper, pod_field, stoppable_shell
from trimtab.runtimes.framework import target_name
from trimtab.runtimes.overrides import MOST_PODS

RESERVED = ("PET_RDZV_BACKEND", "PET_RDZV_ENDPOINT", "PET_RDZV_ID")
MAX_RESTARTS = "PET_MAX_RESTARTS"
# After a restart, DNS may still give the address of the earlier pod 0, so pod 0 waits for its own.
_WAIT = (
    'command -v getent >/dev/null || exit 0; until found=$(getent hosts "$1") && '
    'case "$JOB_COMPLETION_INDEX,$POD_IPS," in 0*",${found%% *},"*) ;; 0*) false ;; esac; '
    "do sleep 1; done"
)


def is_asked_for(info: Info) -> bool:
    return bool(info.annotation(MIN_NODES) or info.annotation(MAX_NODES))


def bounds(info: Info) -> tuple[int, int]:
    fixed = info.trainer.num_nodes or info.ml_policy.num_nodes or 1
    return number(info.annotation(MIN_NODES)) or 1, number(info.annotation(MAX_NODES)) or fixed


def problems(info: Info) -> Iterator[str]:
    if not is_asked_for(info):
        return
    least, most = bounds(info)
    if info.ml_policy.torch is None or torchtune.is_asked_for(info):
        given = MIN_NODES if info.annotation(MIN_NODES) else MAX_NODES
        yield f"{path(given)}: only torchrun under a runtime with mlPolicy.torch is elastic"
    elif most > MOST_PODS:
        yield f"{path(MAX_NODES)}: a Job has at most {MOST_PODS} pods"
    elif least > most:
        yield f"{path(MIN_NODES)}: {least} is more than the job's {most} nodes"
    elif not least <= (info.trainer.num_nodes or most) <= most:
        yield f"spec.trainer.numNodes: must be from {least} to {most}, as the annotations say"
    yield from nodes.reserved_env_problems(info, RESERVED)


def set_up(info: Info, trainer: PodSet) -> Env:
    """Size the trainer, and return the variables that make torchrun elastic."""
    least, most = bounds(info)
    trainer.count, trainer.least = info.trainer.num_nodes or most, least
    container = trainer.container
    head = nodes.head_address(info, trainer)
    env: Env = {
        "PET_NNODES": f"{least}:{most}",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ENDPOINT": f"{head}:{nodes.RENDEZVOUS_PORT}",
        "PET_RDZV_ID": info.job.name,
        # By default torchrun gives up at the first lost peer.
        MAX_RESTARTS: env_value(container, MAX_RESTARTS) or 3,
    }
    network = info.jobset.spec.network or Network()
    is_named_early = False not in (
        network.enable_dns_hostnames,
        network.publish_not_ready_addresses,
    )
    if target_name(info.runtime) == "JobSet" and is_named_early and not info.has_first_rules:
        wait_for_pod_0(trainer.template.spec, container, "wait-for-rendezvous", head)
    outlast_lost_pods(trainer.replicated_job.template.spec)
    return env


def wait_for_pod_0(pod: PodSpec, main: Container, name: str, host: str) -> None:
    """Pod 0 hosts the rendezvous only if `host` resolves to that pod when torchrun starts."""
    waiter = helper(main, name, stoppable_shell(_WAIT, host))
    set_env(waiter, {"POD_IPS": pod_field("status.podIPs")})
    pod.init_containers.append(waiter)


def outlast_lost_pods(job: JobSpec) -> None:
    if job.backoff_limit == 0:
        job.backoff_limit = None
    # Pod 0 holds the rendezvous, so it ends with the run. Any other pod might never get to join.
    job.success_policy = SuccessPolicy(rules=[SuccessPolicyRule(succeeded_indexes="0")])
