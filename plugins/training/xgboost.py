"""Tells XGBoost's workers their ranks, and where rank 0 runs the tracker."""

from collections.abc import Iterator

from trimtab.plugins.resources import gpus
from trimtab.plugins.training import nodes
from trimtab.runtimes import Info
from trimtab.runtimes.containers import Env, open_port

_RESERVED = ("DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER")


class XGBoost:
    policies = ("mlPolicy.xgboost",)

    def validate(self, info: Info) -> Iterator[str]:
        if info.ml_policy.xgboost is not None:
            yield from nodes.reserved_env_problems(info, _RESERVED)

    def enforce_ml_policy(self, info: Info) -> None:
        if info.ml_policy.xgboost is None or not (trainer := nodes.size_trainer(info)):
            return
        workers_per_node = max(gpus(info.resources_of(trainer)), 1)
        env: Env = {
            "DMLC_TRACKER_URI": nodes.head_address(info, trainer),
            "DMLC_TRACKER_PORT": nodes.RENDEZVOUS_PORT,
            "DMLC_TASK_ID": nodes.rank(),
            "DMLC_NUM_WORKER": trainer.count * workers_per_node,
        }
        nodes.add_env(info, trainer, trainer.container, env)
        open_port(trainer.container, nodes.RENDEZVOUS_PORT)
