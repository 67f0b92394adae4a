"""An operator's own settings, from flags, variables and a file."""

import difflib
import os
import re
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from trimtab.controller.errors import ConfigError
from trimtab.controller.flags import Flag, Given, M, flags_of, read_flags
from trimtab.controller.manager.dependencies import Dependency

API_VERSION, KIND = "trimtab.dev/v1alpha1", "ManagerSettings"


class Config(Dependency[M]):
    """Settings from a pydantic model. Pass it to `Manager`, and read them with `get`.

    The field `batch_size` is the flag `--batch-size`, the variable `<env_prefix>BATCH_SIZE`, and
    the key `batch-size` in the YAML file that `--config` names. The first of these wins.
    """

    def __init__(self, model: type[M], *, env_prefix: str) -> None:
        if not re.fullmatch("[A-Z][A-Z0-9_]*_", env_prefix):
            raise ValueError(f"env_prefix is in capitals and ends with _, unlike {env_prefix!r}")
        super().__init__(lambda: nullcontext(read_config(self, {})))
        self.model, self.env_prefix = model, env_prefix

    def __repr__(self) -> str:
        return f"<Config {self.model.__name__}>"


def variable_of(prefix: str, name: str) -> str:
    return prefix + name.upper().replace("-", "_")


def read_config(config: Config[M], given: Given) -> M:
    """`given` has the flags, among which `config` may name the file."""
    flags, prefix = {each.name: each for each in flags_of(config.model)}, config.env_prefix
    check_environment(os.environ, [*flags, "config"], prefix)
    file = given.get("config") or os.environ.get(variable_of(prefix, "config"))
    values = _read_file(Path(str(file)), flags) if file else {}
    sources = {name: f"{file}: {name}" for name in values}
    for name, flag in flags.items():
        # An empty variable counts as unset, as a template often leaves one so.
        if name in given:
            values[name], sources[name] = given[name], f"--{name}"
        elif text := os.environ.get(variable := variable_of(prefix, name)):
            items = [each.strip() for each in text.split(",")]
            values[name], sources[name] = items if flag.is_repeated else text, variable
        elif name not in values:
            sources[name] = f"--{name} or {variable}"
    return read_flags(config.model, values, sources)


def check_environment(variables: Iterable[str], names: Collection[str], prefix: str) -> None:
    """Refuse a misspelt variable. Other unknown names pass: Kubernetes adds some for Services."""
    known = [variable_of("", name) for name in names]
    for variable in variables:
        name = variable.removeprefix(prefix)
        is_unknown = name != variable and name not in known and not re.search("_(PORT|HOST)", name)
        if is_unknown and (close := hint(name, known, 0.8, prefix)):
            raise ConfigError(f"there is no setting {variable}{close}")


def hint(name: str, known: Collection[str], cutoff: float = 0.6, prefix: str = "") -> str:
    close = difflib.get_close_matches(str(name), list(known), n=1, cutoff=cutoff)
    return f"; did you mean {prefix}{close[0]}?" if close else ""


def _read_file(file: Path, flags: dict[str, Flag]) -> dict[str, Any]:
    # Imported on use, because it loads a YAML parser.
    from trimtab.controller.documents import read_values, shown

    first, *others = [value for _, value in read_values(file) if value is not None] or [{}]
    if others or not isinstance(first, dict):
        raise ConfigError(f"{file}: must hold one mapping of settings")
    # A file with no header is of the first version.
    if "apiVersion" in first and (first.pop("apiVersion"), first.pop("kind", None)) != (
        API_VERSION,
        KIND,
    ):
        raise ConfigError(f"{file}: must be a {KIND} of {API_VERSION}, or name no apiVersion")
    values = {}
    for name, value in first.items():
        if name not in flags:
            raise ConfigError(f"{file}: there is no setting {shown(name)}{hint(name, flags)}")
        if value is not None:
            is_one = flags[name].is_repeated and not isinstance(value, list | dict)
            values[name] = [value] if is_one else value
    return values
