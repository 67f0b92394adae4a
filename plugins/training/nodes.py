"""What the ML policy plugins share: the trainer's pods and their environment."""

from collections.abc import Collection, Iterator

from trimtab.apis.core.v1 import Container, EnvVarSource
from trimtab.apis.trainer.v1alpha1 import ANCESTOR_LABEL, AnyRuntime
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.containers import Env, fixed_env, pod_field, set_env, set_missing_env
from trimtab.runtimes.info import TRAINER

RENDEZVOUS_PORT = 29500
# The variables that count a job's nodes.
_SIZES = ("PET_NNODES", "JAX_NUM_PROCESSES")
_RANKS = ("PET_NODE_RANK", "JAX_PROCESS_ID", "DMLC_TASK_ID")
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
    """Add a framework's variables. The container's own values stand, if its pods can still meet."""
    replaced = env if info.has_first_rules else conflicting(container, env, nodes.count)
    set_env(container, {name: env[name] for name in replaced})
    set_missing_env(container, env)


def conflicting(container: Container, env: Env, pods: int) -> Iterator[str]:
    """The variables in which the container gives all pods one rank, or miscounts them."""
    by_pod = rank()
    for name, own in fixed_env(container).items():
        is_miscounted = name in (*_SIZES, "NNODES") and name in env and own != str(env[name])
        if is_miscounted or (env.get(name) == by_pod and pods > 1):
            yield name


def variable_warnings(runtime: AnyRuntime) -> Iterator[str]:
    """Names the variables of a runtime that may be `conflicting` in a job."""
    for index, job in enumerate(runtime.spec.template.spec.replicated_jobs):
        if job.template.metadata.labels.get(ANCESTOR_LABEL) == TRAINER:
            for container in job.template.spec.template.spec.containers:
                for name in sorted(fixed_env(container).keys() & {*_SIZES, *_RANKS}):
                    path = f"spec.template.spec.replicatedJobs[{index}]"
                    yield f"{path}: {name} is replaced in each job whose nodes it does not fit"


def reserved_env_problems(info: Info, reserved: Collection[str]) -> Iterator[str]:
    for index, variable in enumerate(info.trainer.env):
        if variable.name in reserved:
            yield f"spec.trainer.env[{index}]: {variable.name} is reserved; the runtime sets it"
