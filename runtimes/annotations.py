"""What jobs and runtimes can ask for beyond Trainer's schema."""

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
    """`None` for what is absent, or is no whole number that Kubernetes could hold."""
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
