"""Sorts plugins into phases and runs the phases in order."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from importlib.metadata import entry_points
from typing import Self

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.runtimes.info import Info
from trimtab.runtimes.protocols import (
    ComponentBuilder,
    MLPolicyPlugin,
    PodGroupPlugin,
    PodNetworkPlugin,
    StatusPlugin,
    Validator,
)

_ENTRY_POINTS = "trimtab.plugins.training"


class Framework:
    """A set of plugins. Raises `TypeError` for one that fits no protocol."""

    def __init__(self, plugins: Iterable[object]) -> None:
        plugins = list(plugins)
        self._validators = [each for each in plugins if isinstance(each, Validator)]
        self._ml = [each for each in plugins if isinstance(each, MLPolicyPlugin)]
        self._gang = [each for each in plugins if isinstance(each, PodGroupPlugin)]
        self._network = [each for each in plugins if isinstance(each, PodNetworkPlugin)]
        self._builders = [each for each in plugins if isinstance(each, ComponentBuilder)]
        self._status = [each for each in plugins if isinstance(each, StatusPlugin)]
        used = [*self._validators, *self._ml, *self._gang, *self._network, *self._builders]
        for plugin in plugins:
            if plugin not in [*used, *self._status]:
                raise TypeError(f"{plugin!r} fits none of the plugin protocols")
        if len(self._status) > 1:
            raise TypeError(f"only one plugin may set a TrainJob's status, not {self._status}")

    @classmethod
    def installed(cls) -> Self:
        """With one instance of each class in the entry point group `trimtab.plugins.training`."""
        found = sorted(entry_points(group=_ENTRY_POINTS), key=lambda entry: entry.name)
        return cls(entry.load()() for entry in found)

    @property
    def owns(self) -> list[type[Resource]]:
        return list(dict.fromkeys(kind for builder in self._builders for kind in builder.owns))

    def validate(self, info: Info) -> Iterator[str]:
        served = {policy for plugin in self._ml for policy in plugin.policies}
        served |= {policy for plugin in self._gang for policy in plugin.policies}
        for policy in info.policies:
            if policy not in served:
                yield f"spec.runtimeRef: no installed plugin implements the runtime's {policy}"
        for validator in self._validators:
            yield from validator.validate(info)

    def build(self, info: Info) -> list[Resource]:
        for ml in self._ml:
            ml.enforce_ml_policy(info)
        for gang in self._gang:
            gang.enforce_pod_group_policy(info)
        for network in self._network:
            network.identify_pod_network(info)
        return [built for builder in self._builders for built in builder.build(info)]

    def update_status(self, job: TrainJob, children: Sequence[Resource], now: datetime) -> None:
        for plugin in self._status:
            plugin.update_status(job, children, now)
