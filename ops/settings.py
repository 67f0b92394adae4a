"""Reads and checks the settings that a file, the environment or `--set` gives the manager."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from trimtab.controller import ConfigError
from trimtab.controller.documents import read_documents, shown
from trimtab.controller.flags import Flag, Given, flags_of, read_flags
from trimtab.controller.manager.common_flags import CommonFlags
from trimtab.controller.manager.config import API_VERSION, KIND, hint
from trimtab.features import Shared
from trimtab.features.registry import settings_models, usable_features


def read_settings(file: Path, is_list: Mapping[str, bool]) -> dict[str, str | list[str]]:
    """Read a settings file into flags' texts. `is_list` says by name which flags repeat."""
    documents = read_documents([file])
    body = dict(documents[0].body) if len(documents) == 1 else {}
    if (body.pop("apiVersion", None), body.pop("kind", None)) != (API_VERSION, KIND):
        raise ConfigError(f"{file}: must hold one {KIND} of {API_VERSION}")
    settings: dict[str, str | list[str]] = {}
    for name, value in body.items():
        if name not in is_list:
            raise ConfigError(f"{file}: there is no setting {shown(name)}{hint(name, is_list)}")
        items = value if isinstance(value, list) and is_list[name] else [value]
        if any(isinstance(item, dict | list) or item is None for item in items):
            expected = "a list" if is_list[name] else "one value"
            raise ConfigError(f"{file}: {name}: must be {expected}")
        words = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
        settings[name] = words if is_list[name] else words[0]
    return settings


def feature_flags() -> list[Flag]:
    return [flag for model in settings_models(usable_features()) for flag in flags_of(model)]


def preset_flags() -> Iterator[Flag]:
    """The features' flags, with the defaults that they have in an installation."""
    features = usable_features()
    for model, name in settings_models(features).items():
        try:
            preset = read_flags(model, features[name].presets(Shared()))
        except Exception:  # An installation that includes the feature raises the error.
            preset = read_flags(model, {})
        yield from (each._replace(default=getattr(preset, each.field)) for each in flags_of(model))


def check_settings(given: Given) -> None:
    read_flags(CommonFlags, given)
    for model in settings_models(usable_features()):
        read_flags(model, given)


def with_assignments(given: Given, assignments: Sequence[str]) -> Given:
    """Add each `NAME=VALUE` of `--set`. A wrong value fails here, and not in the manager."""
    flags, settings = {each.name: each for each in feature_flags()}, dict[str, Any](given)
    for name, equals, value in (each.partition("=") for each in assignments):
        if name not in flags:
            raise ConfigError(f"--set: {shown(name)} is none of {', '.join(flags)}")
        if not equals:
            raise ConfigError(f"--set: write {name}=VALUE")
        settings[name] = [*settings.get(name, ()), value] if flags[name].is_repeated else value
    check_settings(settings)
    return settings
