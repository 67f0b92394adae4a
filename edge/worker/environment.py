"""What the manager tells a worker through its environment."""

import json
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any, TypeVar, overload

from trimtab.jobtools.storage import Credential, Place, is_remote, place_at

T = TypeVar("T", str, int, float, bool)

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class WorkerError(Exception):
    """A worker cannot go on. The text names the cause, and is shown in the job's status."""


@overload
def parameter(name: str) -> str | None: ...
@overload
def parameter(name: str, default: bool) -> bool: ...
@overload
def parameter(name: str, default: T) -> T: ...
def parameter(name: str, default: Any = None) -> Any:
    """The variable `name` or `NAME`, or else that entry of `workerSpec.parameters`.

    The value is converted to the type of `default`. A missing or empty value gives `default`.
    """
    text = os.environ.get(name) or os.environ.get(name.upper()) or pairs_in("PARAMETERS").get(name)
    if not text:
        return default
    try:
        if isinstance(default, bool):
            return _TRUTHS[text.strip().lower()]
        return text if default is None else type(default)(text)
    except (KeyError, ValueError):
        kind = type(default).__name__
        raise WorkerError(f"the parameter {name} is {text!r}, which is no {kind}") from None


def model_path() -> Path:
    """The file or directory of the Model that this worker serves."""
    return existing(required("MODEL_URL"), "model")


def required(variable: str) -> str:
    if value := os.environ.get(variable):
        return value
    raise WorkerError(f"{variable} is not set: is this script run as the right worker of its job?")


def existing(path: str, what: str) -> Path:
    if not Path(path).exists():
        raise WorkerError(f"there is no {what} at {outside(path)}")
    return Path(path)


def outside(url: str) -> str:
    """A path in this container, as the node names it."""
    prefix = os.environ.get("DATA_PATH_PREFIX", "")
    return url.removeprefix(prefix) if url.startswith(f"{prefix}/") else url


def pairs_in(variable: str) -> dict[str, str]:
    try:
        pairs = json.loads(os.environ.get(variable) or "null") or ()
        return {pair["key"]: pair["value"] for pair in pairs}
    except (ValueError, TypeError, KeyError):
        raise WorkerError(f"{variable} is no JSON list of keys and values") from None


def place_in(variable: str) -> Place:
    """The URL in a variable, with the credential in `<variable>_ENDPOINT` and its siblings."""
    url, credential = required(variable), None
    if f"{variable}_ENDPOINT" in os.environ:
        parts = ("ENDPOINT", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
        # A key that was saved with `echo` ends in a line break.
        credential = Credential(*(required(f"{variable}_{part}").strip() for part in parts))
    return place_at(url if is_remote(url) else str(Path(url).absolute()), credential)


def imported(name: str, what: str) -> Any:
    """What `module:attribute` refers to."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise WorkerError(f"cannot load the {what} {name}: {error}") from error


def say(text: str) -> None:
    """Print to stderr, since `logging` would hide the text in a script that has not set it up."""
    print(f"trimtab: {text}", file=sys.stderr, flush=True)
