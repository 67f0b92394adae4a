"""Turns a TrainJob and the runtime that it names into objects, by way of plugins. No I/O."""

from trimtab.runtimes.framework import Framework
from trimtab.runtimes.info import Info, PodSet
from trimtab.runtimes.protocols import (
    ComponentBuilder,
    MLPolicyPlugin,
    PodGroupPlugin,
    PodNetworkPlugin,
    StatusPlugin,
    Validator,
)
from trimtab.runtimes.registry import InvalidTrainJob, Runtime, RuntimeRegistry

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
    "StatusPlugin",
    "Validator",
]
