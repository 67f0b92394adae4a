"""Gives each pod what `jax.distributed.initialize` needs."""

from trimtab.plugins.training import nodes
from trimtab.runtimes import Info
from trimtab.runtimes.containers import Env, open_port


class JAX:
    policies = ("mlPolicy.jax",)

    def enforce_ml_policy(self, info: Info) -> None:
        if info.ml_policy.jax is None or not (trainer := nodes.size_trainer(info)):
            return
        coordinator = f"{nodes.head_address(info, trainer)}:{nodes.RENDEZVOUS_PORT}"
        env: Env = {
            "JAX_NUM_PROCESSES": trainer.count,
            "JAX_PROCESS_ID": nodes.rank(),
            "JAX_COORDINATOR_ADDRESS": coordinator,
        }
        nodes.add_env(info, trainer, trainer.container, env)
        open_port(trainer.container, nodes.RENDEZVOUS_PORT)
