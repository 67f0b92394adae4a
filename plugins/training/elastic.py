"""Lets a torch job train with between `min-nodes` and `max-nodes` pods."""

from collections.abc import Iterator

from trimtab.apis.batch.v1 import JobSpec, SuccessPolicy, SuccessPolicyRule
from trimtab.apis.jobset.v1alpha2 import Network
from trimtab.plugins.training import nodes, torchtune
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.annotations import MAX_NODES, MIN_NODES, number, path
from trimtab.runtimes.containers import Env, env_value, wait_for_host
from trimtab.runtimes.framework import target_name
from trimtab.runtimes.overrides import MOST_PODS

RESERVED = ("PET_RDZV_BACKEND", "PET_RDZV_ENDPOINT", "PET_RDZV_ID")
MAX_RESTARTS = "PET_MAX_RESTARTS"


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
    env: Env = {
        "PET_NNODES": f"{least}:{most}",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ENDPOINT": f"{nodes.head_address(info, trainer)}:{nodes.RENDEZVOUS_PORT}",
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
        # Node 0 hosts the rendezvous only if that name resolves to it when torchrun starts.
        head = nodes.head_address(info, trainer)
        wait_for_host(trainer.template.spec, container, "wait-for-rendezvous", head)
    outlast_lost_pods(trainer.replicated_job.template.spec)
    return env


def outlast_lost_pods(job: JobSpec) -> None:
    if job.backoff_limit == 0:
        job.backoff_limit = None
    # Pod 0 holds the rendezvous, so it ends with the run. Any other pod might never get to join.
    job.success_policy = SuccessPolicy(rules=[SuccessPolicyRule(succeeded_indexes="0")])
