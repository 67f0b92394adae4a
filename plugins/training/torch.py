"""Sets pods up so that `torchrun` needs no flags."""

from collections.abc import Iterator

from trimtab.plugins.training import nodes
from trimtab.runtimes import Info

_RESERVED = (
    "PET_NNODES",
    "PET_NPROC_PER_NODE",
    "PET_NODE_RANK",
    "PET_MASTER_ADDR",
    "PET_MASTER_PORT",
)


class Torch:
    policies = ("mlPolicy.torch",)

    def validate(self, info: Info) -> Iterator[str]:
        if info.ml_policy.torch is None:
            return
        yield from nodes.reserved_env_problems(info, _RESERVED)
        if info.trainer.command == ["tune", "run"]:
            yield "spec.trainer.command: trimtab picks no torchtune recipe; give the whole command"

    def enforce_ml_policy(self, info: Info) -> None:
        if info.ml_policy.torch is None or not (trainer := nodes.size_trainer(info)):
            return
        resources = nodes.node_resources(info, trainer)
        # Without GPUs `auto` would count the machine's CPUs, not the pod's.
        fitting = "auto" if nodes.gpus(resources) else max(nodes.cpus(resources), 1)
        nodes.set_env(
            trainer.container,
            {
                "PET_NNODES": trainer.count,
                "PET_NPROC_PER_NODE": info.trainer.num_proc_per_node or fitting,
                "PET_NODE_RANK": nodes.rank(),
                "PET_MASTER_ADDR": nodes.head_address(info, trainer),
                "PET_MASTER_PORT": nodes.RENDEZVOUS_PORT,
            },
        )
        nodes.open_rendezvous_port(trainer.container)
