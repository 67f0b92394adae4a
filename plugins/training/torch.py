"""Sets pods up so that `torchrun` needs no flags."""

from collections.abc import Iterator

from trimtab.apis.core.v1 import Container
from trimtab.plugins.resources import cpus, gpu_name, gpus
from trimtab.plugins.training import elastic, nodes, torchtune
from trimtab.runtimes import Info, PodSet, set_env
from trimtab.runtimes.containers import Env, open_port, upsert_env
from trimtab.runtimes.errors import in_runtime
from trimtab.runtimes.info import TRAINER

RESERVED = (
    "PET_NNODES",
    "PET_NPROC_PER_NODE",
    "PET_NODE_RANK",
    "PET_MASTER_ADDR",
    "PET_MASTER_PORT",
)
_PROCESSES = "PET_NPROC_PER_NODE"


class Torch:
    policies = ("mlPolicy.torch",)

    def validate(self, info: Info) -> Iterator[str]:
        yield from elastic.problems(info)
        if info.ml_policy.torch is None or not (trainer := info.pod_set(TRAINER)):
            return
        yield from nodes.reserved_env_problems(info, RESERVED)
        for job, name, container in _injected(info):
            if container is None:
                problem = f"the job {job!r} has no container {name!r}"
                yield in_runtime(info.job, f"spec.mlPolicy.torch.envInjection: {problem}")
        if torchtune.is_asked_for(info):
            yield from torchtune.problems(info, _shape(info, trainer))

    def enforce_ml_policy(self, info: Info) -> None:
        if info.ml_policy.torch is None or not (trainer := nodes.size_trainer(info)):
            return
        container, head = trainer.container, nodes.head_address(info, trainer)
        # Add the job's variables early, so that `elastic.set_up` finds the job's PET_MAX_RESTARTS.
        upsert_env(container, info.trainer.env)
        open_port(container, nodes.RENDEZVOUS_PORT)
        env: Env = {"PET_NNODES": trainer.count, _PROCESSES: _processes(info, trainer)}
        master: Env = {"PET_MASTER_ADDR": head, "PET_MASTER_PORT": nodes.RENDEZVOUS_PORT}
        if elastic.is_asked_for(info):
            env = {**env, **elastic.set_up(info, trainer)}
        elif torchtune.is_asked_for(info):
            env = {**env, "PET_NODE_RANK": nodes.rank()}
            info.trainer.command = torchtune.command(info, trainer, _shape(info, trainer))
        else:
            env = {**env, "PET_NODE_RANK": nodes.rank(), **master}
        nodes.add_env(info, trainer, container, env)
        if info.trainer.num_proc_per_node:
            # As with any other setting, the job's wins over the runtime's.
            set_env(container, {_PROCESSES: info.trainer.num_proc_per_node})
        given = {each.name: each.value_from or each.value or "" for each in container.env}
        shared = {**env, **master}
        shared = {name: given.get(name, shared[name]) for name in shared}
        shared.pop(elastic.MAX_RESTARTS, None)
        for _, _, other in _injected(info):
            if other and other is not container:
                nodes.add_env(info, trainer, other, shared)


def _injected(info: Info) -> Iterator[tuple[str, str, Container | None]]:
    """Each job and container that `envInjection` names, and that container if it exists."""
    policy = info.ml_policy.torch and info.ml_policy.torch.env_injection
    for target in policy.targets if policy else ():
        pods = [each.template.spec for each in info.pod_sets if each.name == target.job_name]
        known = {
            each.name: each for pod in pods for each in (*pod.init_containers, *pod.containers)
        }
        yield from ((target.job_name, each, known.get(each)) for each in target.container_names)


def _processes(info: Info, trainer: PodSet) -> int | str:
    resources = info.resources_of(trainer)
    # `auto` counts whole GPUs. With none, it would count the machine's CPUs, not the pod's.
    is_counted = (gpu_name(resources) or "").endswith("/gpu")
    fitting = "auto" if is_counted else gpus(resources) or max(cpus(resources), 1)
    return info.trainer.num_proc_per_node or fitting


def _shape(info: Info, trainer: PodSet) -> torchtune.Shape:
    devices, processes = gpus(info.resources_of(trainer)), _processes(info, trainer)
    return torchtune.Shape(
        nodes=info.trainer.num_nodes or trainer.count,
        processes=processes if isinstance(processes, int) else devices,
        gpus=devices,
    )
