"""Sorts plugins into phases and runs the phases in order."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Self

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import AnyRuntime
from trimtab.runtimes import annotations, overrides, protocols
from trimtab.runtimes.errors import refuse
from trimtab.runtimes.info import Info

_ENTRY_POINTS = "trimtab.plugins.training"


class Framework:
    """A set of plugins. Raises `TypeError` for one that fits no protocol."""

    def __init__(self, plugins: Iterable[object]) -> None:
        plugins = list(plugins)
        self._validators = [each for each in plugins if isinstance(each, protocols.Validator)]
        self._ml = [each for each in plugins if isinstance(each, protocols.MLPolicyPlugin)]
        self._gang = [each for each in plugins if isinstance(each, protocols.PodGroupPlugin)]
        self._network = [each for each in plugins if isinstance(each, protocols.PodNetworkPlugin)]
        self._builders = [each for each in plugins if isinstance(each, protocols.ComponentBuilder)]
        targets = [each for each in plugins if isinstance(each, protocols.Target)]
        self.targets: dict[str, protocols.Target[Any]] = {
            t.kind.resource_type.kind: t for t in targets
        }
        """The targets, by the name of the kind that each builds."""
        used = [*self._validators, *self._ml, *self._gang, *self._network, *self._builders]
        for plugin in plugins:
            if plugin not in [*used, *targets]:
                raise TypeError(f"{plugin!r} fits none of the plugin protocols")
        if len(self.targets) < len(targets):
            raise TypeError(f"two of these plugins build the same kind of workload: {targets}")

    @classmethod
    def installed(cls, *others: object) -> Self:
        """Use `others` and an instance of each entry point in `trimtab.plugins.training`."""
        return cls([*(plugin() for plugin in _installed_classes()), *others])

    @property
    def components(self) -> list[type[Resource]]:
        """The kinds that plugins build beside the workload."""
        return list(dict.fromkeys(kind for builder in self._builders for kind in builder.owns))

    def target_problems(self, runtime: AnyRuntime) -> Iterator[str]:
        if (name := target_name(runtime)) not in self.targets:
            known = ", ".join(self.targets)
            yield f"{annotations.path(annotations.TARGET)}: {name!r} is none of {known}"

    def validate(self, info: Info) -> Iterator[str]:
        served = {policy for plugin in self._ml for policy in plugin.policies}
        served |= {policy for plugin in self._gang for policy in plugin.policies}
        for policy in info.policies:
            if policy not in served:
                yield f"spec.runtimeRef: no installed plugin implements the runtime's {policy}"
        for validator in self._validators:
            yield from validator.validate(info)

    def build(self, info: Info) -> list[Resource]:
        """Run all phases and return the objects that they build, with the workload last."""
        for ml in self._ml:
            ml.enforce_ml_policy(info)
        refuse(overrides.size_problems(info))
        overrides.apply(info)
        for gang in self._gang:
            gang.enforce_pod_group_policy(info)
        for network in self._network:
            network.identify_pod_network(info)
        components = [built for builder in self._builders for built in builder.build(info)]
        return [*components, self.targets[target_name(info.runtime)].build_workload(info)]


@cache
def _installed_classes() -> list[type]:
    found = sorted(entry_points(group=_ENTRY_POINTS), key=lambda entry: entry.name)
    return [entry.load() for entry in found]


def target_name(runtime: AnyRuntime) -> str:
    return runtime.metadata.annotations.get(annotations.TARGET, "JobSet")
