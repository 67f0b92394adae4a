"""Finds the installed features, and the flags that their settings become."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import EntryPoint

from pydantic import BaseModel

from trimtab.apis import Resource
from trimtab.controller import Client
from trimtab.controller.errors import ConfigError
from trimtab.controller.flags import flags_of, read_flags
from trimtab.controller.manager.common_flags import CommonFlags
from trimtab.controller.manifests.deployment import DeploymentFlags
from trimtab.features.entry_points import FEATURES, SHARED_PARTS, installed
from trimtab.features.feature import Feature
from trimtab.features.outputs import Location, mounted_volumes
from trimtab.features.shared import Shared

_MANAGERS_OWN = ("config", "features", "help", "image", "helm", "kustomize")


def load_features(names: Sequence[str] | None = None) -> list[Feature]:
    """The named features, or all that are installed, in the order of their names."""
    features = []
    for name, each in try_features(names).items():
        if isinstance(each, Exception):
            raise ConfigError(f"the feature {name} cannot be loaded: {each}") from each
        features.append(each)
    return features


def try_features(names: Sequence[str] | None = None) -> dict[str, Feature | Exception]:
    """The features by name, with the error in place of each feature that cannot be loaded."""
    found = _load_all()
    return {name: found[name] for name in feature_names(names)}


def feature_names(names: Sequence[str] | None = None) -> list[str]:
    known = sorted({each.name for each in installed(FEATURES)})
    for name in names or ():
        if name not in known:
            raise ConfigError(f"--features: no feature {name!r}; there are {', '.join(known)}")
    return sorted(set(names or known))


def usable_features() -> dict[str, Feature]:
    """Every installed feature and shared part that can be loaded."""
    return {name: each for name, each in _load_all().items() if isinstance(each, Feature)}


async def outputs_of(obj: Resource, client: Client) -> list[Location]:
    """Where the object's files lie, by the feature that has its kind. It may be untyped."""
    for feature in usable_features().values():
        for kind in feature.kinds:
            own = kind.resource_type
            if (own.api_version, own.kind) == (obj.api_version, obj.kind):
                return list(await feature.outputs(kind.from_dict(obj.to_dict()), client))
    return await mounted_volumes(obj, client)


def shared_parts(chosen: Iterable[Feature], shared: Shared) -> dict[str, Feature]:
    """The shared parts that `chosen` require, or whose attributes their factories have read."""
    names = {each.name for each in installed(SHARED_PARTS)}
    required = [each for feature in chosen for each in feature.requires]
    return {
        name: part
        for name, part in usable_features().items()
        if name in names and (name in required or part.provides.keys() & vars(shared))
    }


def settings_models(features: Mapping[str, Feature]) -> dict[type[BaseModel], str]:
    """Maps each settings model to the name of one feature that has it. Features may share one."""
    return {each.settings: name for name, each in features.items() if each.settings}


def _load_all() -> dict[str, Feature | Exception]:
    own = [*flags_of(CommonFlags), *flags_of(DeploymentFlags)]
    taken = [*_MANAGERS_OWN, *(name for each in own for name in each.names)]
    owners: dict[str, type[BaseModel]] = dict.fromkeys(taken, CommonFlags)
    found: dict[str, Feature | Exception] = {}
    for entry in (*installed(SHARED_PARTS), *installed(FEATURES)):
        try:
            if entry.name not in found:
                found[entry.name] = _load(entry, owners)
        except Exception as error:
            found[entry.name] = error
    return found


def _load(entry: EntryPoint, owners: dict[str, type[BaseModel]]) -> Feature:
    """`owners` maps each flag seen so far to its model. This feature's flags are added to it."""
    if not isinstance(feature := entry.load(), Feature):
        raise ConfigError(f"the entry point {entry.value} is no Feature")
    if model := feature.settings:
        names = [name for each in flags_of(model) for name in each.names]
        if clashes := [name for name in names if owners.get(name, model) is not model]:
            raise ConfigError(f"the manager or another feature has the setting {clashes[0]} too")
        try:
            read_flags(model, {})
        except ConfigError as error:
            raise ConfigError(f"each setting needs a valid default: {error}") from None
        owners |= dict.fromkeys(names, model)
    return feature
