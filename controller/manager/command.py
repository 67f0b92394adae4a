"""The command line of an operator: `Manager.main`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trimtab.apis import Resource
from trimtab.controller.errors import TrimtabError
from trimtab.controller.manager.common_flags import CommonFlags
from trimtab.controller.manager.flags import flags_of, split_at_commas
from trimtab.controller.manager.logs import configure_logs
from trimtab.controller.manager.settings import Settings


def parse(
    settings: Settings, arguments: Sequence[str] | None
) -> tuple[Settings, dict[str, Any] | None]:
    """The settings with the flags applied, and the arguments for `manifests` if it is asked for."""
    parser = _parser(settings.name)
    given = vars(parser.parse_args(arguments))
    keywords = {"crds_only": "crds_only", "image": "image", "home": "namespace"}
    printing = {keyword: given[name] for name, keyword in keywords.items() if name in given}
    if printing and not given["action"]:
        parser.error("--crds, --image and --install-namespace go with `manifests`")
    # `Settings` checks the values. pydantic's first validation would add a tenth to the start-up.
    values = {each.field: given[each.name] for each in flags_of(CommonFlags) if each.name in given}
    level = values.pop("log_level", "info")
    try:
        if "namespaces" in values:
            values["namespaces"] = split_at_commas(values["namespaces"])
        settings = replace(settings, **values)
    except (TrimtabError, ValueError) as error:
        parser.error(str(error))
    if not given["action"]:
        configure_logs(level)
    return settings, printing if given["action"] else None


def print_manifests(make: Callable[..., list[Resource]]) -> None:
    from trimtab.apis import yaml_text

    try:
        objects = make(command=_command())
    except (TypeError, ValueError) as error:  # a model that no CRD can express, or a wrong name
        sys.exit(f"error: {error}")
    # As bytes: manifests are UTF-8 whatever the terminal's locale.
    sys.stdout.buffer.write(yaml_text.dump(each.to_dict() for each in objects).encode())
    if names := [each.name for each in objects if each.kind == "CustomResourceDefinition"]:
        fix = "If another project installs one of them, give its model `external=True`."
        print(f"note: applying this replaces the CRDs {', '.join(names)}. {fix}", file=sys.stderr)


def _parser(name: str) -> argparse.ArgumentParser:
    # A flag that is not given stays out of the result, so that the code's own setting holds.
    parser = argparse.ArgumentParser(
        description=f"Run {name}, or print what installs it.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    help = "Print CRDs, RBAC and so on."
    add("action", nargs="?", choices=["manifests"], default=None, help=help)
    for flag in flags_of(CommonFlags):
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if not flag.is_switch:
            how = {"action": "append"} if flag.is_repeated else {"type": flag.type}
            how["metavar"] = flag.metavar
        add(*(f"--{each}" for each in flag.names), dest=flag.name, help=flag.help, **how)
    add = parser.add_argument_group("for `manifests`").add_argument
    add("--crds", dest="crds_only", action="store_true", help="Print only the CRDs.")
    add("--image", help="An image whose working directory holds this program.")
    add("--install-namespace", dest="home", metavar="NAME", help="Where the Deployment runs.")
    return parser


def _command() -> list[str]:
    """The command that starts this program in its image the way it was started here."""
    module: Any = sys.modules["__main__"]
    if module.__spec__:
        return ["python", "-m", module.__spec__.name.removesuffix(".__main__")]
    program = Path(sys.argv[0])
    return ["python", program.name] if program.suffix == ".py" else [program.name]
