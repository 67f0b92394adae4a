"""Reads the manager's settings from a file, and finds misspelled ones in the environment."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from trimtab.controller import ConfigError
from trimtab.ops.documents import read_documents, shown
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.tasks import settings as tasks

API_VERSION, KIND = "trimtab.dev/v1alpha1", "ManagerSettings"
PREFIX = "TRIMTAB_"
# For each flag: the field of `TaskSettings`, and how its values are read.
_OF_TASKS: dict[str, tuple[str, Callable[[Sequence[str]], Any]]] = {
    "presto-endpoint": ("presto", partial(tasks.endpoints, schemes=tasks.PRESTO_SCHEMES)),
    "hive-endpoint": ("hive", partial(tasks.endpoints, schemes=tasks.HIVE_SCHEMES)),
    "databricks-host": ("databricks", lambda hosts: list(map(tasks.workspace, hosts))),
    "interconnect-resource": ("devices", partial(tasks.names, defaults=tasks.DEVICES)),
    "gpu-node-label": ("gpu_labels", partial(tasks.names, defaults=tasks.GPU_LABELS)),
}


def read_settings(file: Path, is_list: Mapping[str, bool]) -> dict[str, str | list[str]]:
    """`is_list` has each flag's name, without its dashes. Values come back as a flag has them."""
    documents = read_documents([file])
    body = dict(documents[0].body) if len(documents) == 1 else {}
    if (body.pop("apiVersion", None), body.pop("kind", None)) != (API_VERSION, KIND):
        raise ConfigError(f"{file}: must hold one {KIND} of {API_VERSION}")
    settings: dict[str, str | list[str]] = {}
    for name, value in body.items():
        if name not in is_list:
            raise ConfigError(
                f"{file}: there is no setting {shown(name)}{_hint(name, is_list, 0.6)}"
            )
        items = value if isinstance(value, list) and is_list[name] else [value]
        if any(isinstance(item, dict | list) or item is None for item in items):
            raise ConfigError(
                f"{file}: {name}: must be {'a list' if is_list[name] else 'one value'}"
            )
        words = [str(item).lower() if isinstance(item, bool) else str(item) for item in items]
        settings[name] = words if is_list[name] else words[0]
    return settings


def check_environment(variables: Iterable[str], names: Collection[str]) -> None:
    """Only one that is nearly a setting's is refused, as Kubernetes adds some for Services."""
    known = [name.upper().replace("-", "_") for name in names]
    for variable in variables:
        name = variable.removeprefix(PREFIX)
        is_unknown = name != variable and name not in known and not re.search("_(PORT|HOST)", name)
        if is_unknown and (hint := _hint(name, known, 0.8, PREFIX)):
            raise ConfigError(f"there is no setting {variable}{hint}")


def task_settings(given: Mapping[str, Sequence[str] | None], image: str) -> tasks.TaskSettings:
    """From the values of each flag."""
    fields = {}
    for flag, (field, read) in _OF_TASKS.items():
        try:
            fields[field] = read(given.get(flag) or ())
        except ConfigError as error:
            raise ConfigError(f"{flag}: {error}") from None
    return tasks.TaskSettings(image=image, **fields)


def feature_flags(settings: Sequence[str]) -> list[str]:
    """The manager's flags for `NAME=VALUE`s, checked now so that it will start with them."""
    given: dict[str, list[str]] = {}
    for name, _, value in (each.partition("=") for each in settings):
        if name not in (known := [*_OF_TASKS, "trial-kinds"]):
            raise ConfigError(f"--set: {shown(name)} is none of {', '.join(known)}")
        given.setdefault(name, []).append(value)
    task_settings(given, "")
    flags = [f"--{each}" for each in settings]
    if kinds := trial_kinds(flags):
        ProviderRegistry.installed(kinds)
    return flags


def trial_kinds(flags: Sequence[str]) -> list[str]:
    given = [each.partition("=")[2] for each in flags if each.startswith("--trial-kinds=")]
    return [kind.strip() for each in given for kind in each.split(",")]


def _hint(name: str, known: Collection[str], cutoff: float, prefix: str = "") -> str:
    close = difflib.get_close_matches(str(name), list(known), n=1, cutoff=cutoff)
    return f"; did you mean {prefix}{close[0]}?" if close else ""
