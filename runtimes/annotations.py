"""The annotations by which jobs and runtimes ask for what Trainer's schema lacks."""

from collections.abc import Iterator, Mapping

from trimtab.apis.scalars import INT32_MAX

PREFIX = "trimtab.dev/"
TARGET = f"{PREFIX}target"
START_SSHD = f"{PREFIX}start-sshd"
MIN_NODES = f"{PREFIX}min-nodes"
MAX_NODES = f"{PREFIX}max-nodes"
TTL = f"{PREFIX}ttl-seconds-after-finished"

_LEAST = {MIN_NODES: 1, MAX_NODES: 1, TTL: 0}


def number(text: str | None) -> int | None:
    """Parse a whole number. `None` if the text is absent, is no number, or exceeds an int32."""
    if text and text.isascii() and text.isdecimal() and len(text) <= 10 and int(text) <= INT32_MAX:
        return int(text)
    return None


def problems(annotations: Mapping[str, str]) -> Iterator[str]:
    for key, least in _LEAST.items():
        value = number(annotations.get(key))
        if key in annotations and (value is None or value < least):
            yield f"{path(key)}: must be a whole number from {least} to {INT32_MAX}"
    if annotations.get(START_SSHD, "true") not in ("true", "false"):
        yield f'{path(START_SSHD)}: must be "true" or "false"'


def path(key: str) -> str:
    return f"metadata.annotations[{key}]"
