"""The command line of an operator: `Manager.main`."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import PydanticUndefined

from trimtab.apis import Resource
from trimtab.controller.errors import ConfigError, TrimtabError
from trimtab.controller.flags import Flag, flags_of, split_at_commas
from trimtab.controller.manager.common_flags import CommonFlags
from trimtab.controller.manager.logs import configure_logs
from trimtab.controller.manager.settings import Settings

# What only some programs or commands need is imported on use, so that the rest start quickly.
if TYPE_CHECKING:
    from trimtab.controller.manager.config import Config

_FOR_MANIFESTS = {"crds", "helm", "image", "install-namespace", "kustomize"}


class Command:
    """`settings` are the manager's, with the flags applied. Wrong flags end the program."""

    def __init__(self, settings: Settings, arguments: Sequence[str] | None) -> None:
        self._arguments = list(sys.argv[1:] if arguments is None else arguments)
        self._config = _config_in(settings)
        self._parser = _parser(settings.name, self._config, self._arguments)
        self._given = given = vars(self._parser.parse_args(self._arguments))
        if not given["action"] and given.keys() & _FOR_MANIFESTS:
            self._parser.error(f"--{min(given.keys() & _FOR_MANIFESTS)} goes with `manifests`")
        # `Settings` checks the values. pydantic's first validation would add a tenth to the start.
        values = {e.field: given[e.name] for e in flags_of(CommonFlags) if e.name in given}
        self._level = values.pop("log_level", "info")
        try:
            if "namespaces" in values:
                values["namespaces"] = split_at_commas(values["namespaces"])
            if self._config and not (given["action"] or "reload" in given):
                from trimtab.controller.manager.config import read_config

                read = self._config.replaced_by(read_config(self._config, given))
                values["dependencies"] = [read, *settings.dependencies]
            self.settings = replace(settings, **values)
        except (TrimtabError, ValueError) as error:
            self._parser.error(str(error))

    def run(self, serve: Callable[[], None], manifests: Callable[..., list[Resource]]) -> None:
        if self._given["action"]:
            from trimtab.controller.manager.printing import write_manifests

            write_manifests(manifests, self.settings.name, self._config, self._given)
        elif "reload" in self._given:
            from trimtab.controller.manager.reloading import run_reloading

            variable = self._config and os.environ.get(f"{self._config.env_prefix}CONFIG")
            file = self._given.get("config") or variable
            others = [each for each in self._arguments if each != "--reload"]
            run_reloading(others, [Path(file)] if file else [])
        else:
            configure_logs(self._level)
            serve()


def _config_in(settings: Settings) -> "Config[Any] | None":
    if not settings.dependencies:
        return None
    from trimtab.controller.manager.config import Config

    configs = {each for each in settings.dependencies if isinstance(each, Config)}
    if len(configs) > 1:
        raise ConfigError("a command line has room for one Config: merge their models")
    return configs.pop() if configs else None


def _parser(name: str, config: "Config[Any] | None", words: list[str]) -> argparse.ArgumentParser:
    # A flag that is not given stays out of the result, so that the code's own setting holds.
    parser = argparse.ArgumentParser(
        description=f"Run {name}, or print what installs it.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    help = "Print CRDs, RBAC and so on."
    parser.add_argument("action", nargs="?", choices=["manifests"], default=None, help=help)
    _add_flags(parser, flags_of(CommonFlags))
    parser.add_argument("--reload", action="store_true", help="Restart when the source changes.")
    group = parser.add_argument_group("for `manifests`")
    group.add_argument("--image", help="An image whose working directory holds this program.")
    help = "Where the Deployment runs."
    group.add_argument("--install-namespace", dest="install-namespace", metavar="NAME", help=help)
    add = group.add_mutually_exclusive_group().add_argument
    add("--crds", action="store_true", help="Print only the CRDs.")
    add("--kustomize", metavar="DIR", help="Write a kustomize base.")
    add("--helm", metavar="DIR", help="Write a Helm chart.")
    if {"manifests", "-h", "--help"} & set(words):
        from trimtab.controller.manifests.deployment import DeploymentFlags

        _add_flags(group, flags_of(DeploymentFlags))
    if config:
        _add_settings(parser, config)
    return parser


def _add_settings(parser: argparse.ArgumentParser, config: "Config[Any]") -> None:
    about = f"Each is also a variable, such as {config.env_prefix}CONFIG, and a key of that file."
    group = parser.add_argument_group("settings", about)
    group.add_argument("--config", metavar="FILE", help="A YAML file of settings.")
    for flag in flags_of(config.model):
        is_shown = flag.default not in (None, "", [], {}) and not flag.is_secret
        note = "Required." if flag.default is PydanticUndefined else f"[{flag.default}]" * is_shown
        try:
            # The model reads the text, so that a flag and a variable mean the same.
            kind = flag.type if flag.is_switch or flag.is_repeated else str
            _add_flags(group, [flag._replace(type=kind, help=f"{flag.help} {note}")])
        except argparse.ArgumentError:
            fix = "give the field another name, or a `validation_alias`"
            raise ConfigError(f"{config!r}: the manager has --{flag.name} too; {fix}") from None


def _add_flags(parser: Any, flags: Iterable[Flag]) -> None:
    for flag in flags:
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if not flag.is_switch:
            how = {"action": "append"} if flag.is_repeated else {"type": flag.type}
            how["metavar"] = flag.metavar
        names = [f"--{each}" for each in flag.names]
        parser.add_argument(*names, dest=flag.name, help=flag.help.replace("%", "%%"), **how)
