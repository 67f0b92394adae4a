"""Turns a TrainJob and the runtime that it names into objects, by way of plugins. No I/O."""

from trimtab.runtimes.containers import set_env
from trimtab.runtimes.errors import InvalidTrainJob
from trimtab.runtimes.framework import Framework
from trimtab.runtimes.info import Info, PodSet
from trimtab.runtimes.protocols import (
    ComponentBuilder,
    MLPolicyPlugin,
    PodGroupPlugin,
    PodNetworkPlugin,
    Target,
    Validator,
)
from trimtab.runtimes.registry import Runtime, RuntimeRegistry

__all__ = [
    "ComponentBuilder",
    "Framework",
    "Info",
    "InvalidTrainJob",
    "MLPolicyPlugin",
    "PodGroupPlugin",
    "PodNetworkPlugin",
    "PodSet",
    "Runtime",
    "RuntimeRegistry",
    "Target",
    "Validator",
    "set_env",
]
