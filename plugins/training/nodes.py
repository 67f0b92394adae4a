"""What the ML policy plugins share: the trainer's pods and their environment."""

from collections.abc import Collection, Iterator

from trimtab.apis.core.v1 import EnvVarSource
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.containers import pod_field
from trimtab.runtimes.info import TRAINER

RENDEZVOUS_PORT = 29500
_COMPLETION_INDEX = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


def size_trainer(info: Info) -> PodSet | None:
    """Give the trainer the job's `numNodes`, and return it if the runtime has one."""
    nodes = info.pod_set(TRAINER)
    if nodes:
        nodes.count = info.trainer.num_nodes or nodes.count
    return nodes


def head_address(info: Info, nodes: PodSet) -> str:
    return info.jobset.pod_address(nodes.name, 0, 0)


def rank() -> EnvVarSource:
    return pod_field(_COMPLETION_INDEX)


def reserved_env_problems(info: Info, reserved: Collection[str]) -> Iterator[str]:
    for index, variable in enumerate(info.trainer.env):
        if variable.name in reserved:
            yield f"spec.trainer.env[{index}]: {variable.name} is reserved; the runtime sets it"
