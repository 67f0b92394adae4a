"""What the ML policy plugins share: the trainer's pods and their environment."""

from collections.abc import Collection, Iterator

from trimtab.apis.core.v1 import Container, EnvVarSource
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.containers import Env, fixed_env, pod_field, set_env, set_missing_env
from trimtab.runtimes.errors import in_runtime, refuse
from trimtab.runtimes.info import TRAINER

RENDEZVOUS_PORT = 29500
# The variables that count a job's nodes.
_SIZES = ("PET_NNODES", "NNODES", "JAX_NUM_PROCESSES")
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


def add_env(info: Info, nodes: PodSet, container: Container, env: Env) -> None:
    """Add a framework's variables. The container's own values stand, or else refuse the job."""
    if info.has_first_rules:
        set_env(container, env)
        return
    for problem in env_conflicts(container, env, nodes.count):
        refuse([in_runtime(info.job, f"the container {container.name!r}: env: {problem}")])
    set_missing_env(container, env)


def env_conflicts(container: Container, env: Env, pods: int) -> Iterator[str]:
    """Why the container's own values, in place of `env`, would keep its pods from meeting."""
    for name, own in fixed_env(container).items():
        if env.get(name) == rank() and pods > 1:
            yield f"{name} would give all {pods} pods the same rank; remove it"
        elif name in _SIZES and name in env and own != str(env[name]):
            yield f"{name} is {own!r}, but the job's nodes make it {env[name]}; remove it"


def reserved_env_problems(info: Info, reserved: Collection[str]) -> Iterator[str]:
    for index, variable in enumerate(info.trainer.env):
        if variable.name in reserved:
            yield f"spec.trainer.env[{index}]: {variable.name} is reserved; the runtime sets it"
