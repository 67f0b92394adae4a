"""Applies `numNodes` under a runtime that names no framework."""

from trimtab.plugins.training.nodes import size_trainer
from trimtab.runtimes import Info


class PlainML:
    policies = ()

    def enforce_ml_policy(self, info: Info) -> None:
        if not info.ml_policy.frameworks:
            size_trainer(info)
