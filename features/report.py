"""The ConfigMap in which the manager says which features it runs, and what they lack."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.core.v1 import ConfigMap
from trimtab.controller import Client, Forbidden, TrimtabError
from trimtab.features.shared import DEFAULT_NAMESPACE, MANAGER

# The ConfigMap's name. It is in the manager's namespace.
REPORT = f"{MANAGER}-features"
# The only reason of a `Lack` that is not a fault: another operator serves the kind.
LEFT = "LeftToOperator"
_KEY, _VERSION = "report.json", 1


@dataclass(frozen=True, kw_only=True)
class Lack:
    """Why a feature does not serve some kinds."""

    feature: str
    kinds: tuple[str, ...] = ()
    """Each is written `Kind.group`. An empty tuple means the whole feature."""
    reason: str
    """One word, for programs."""
    message: str

    def __str__(self) -> str:
        kinds = f" for {', '.join(self.kinds)}" if self.kinds else ""
        return f"The feature {self.feature} stands aside{kinds}: {self.message}"


@dataclass(frozen=True, kw_only=True)
class Report:
    replica: str
    """The host that wrote the report, which in a cluster is a pod."""
    image: str
    """What the manager runs in the pods that need trimtab."""
    features: list[str]
    lacks: list[Lack]


def title(kind: type[Resource]) -> str:
    own = kind.resource_type
    return f"{own.kind}.{own.group}".rstrip(".")


def is_unserved(kind: type[Resource], lacks: Sequence[Lack]) -> bool:
    return any(title(kind) in each.kinds for each in lacks)


async def publish(client: Client, report: Report) -> None:
    data = {_KEY: json.dumps({"version": _VERSION} | asdict(report), indent=2)}
    stored = await client.find(ConfigMap, REPORT)
    if not stored or stored.data != data:
        await client.apply(ConfigMap(metadata=ObjectMeta(name=REPORT), data=data), force=True)


async def read_report(client: Client) -> Report | None:
    """Returns `None` if there is no report, or this user may not read it."""
    with suppress(Forbidden):
        stored = await find_published(client, REPORT)
        return _report_in(stored) if stored else None
    return None


async def read_lacks(client: Client) -> list[Lack]:
    report = await read_report(client)
    return report.lacks if report else []


async def wait_for_lacks(
    client: Client, namespace: str, replicas: Collection[str], timeout: float
) -> list[Lack]:
    """Wait for a report by one of `replicas`. An old leader's stays until a new replica leads."""

    def is_current(stored: ConfigMap) -> bool:
        return str(_content(stored).get("replica")) in replicas

    try:
        stored = await client.wait_for(
            ConfigMap, REPORT, is_current, namespace=namespace, timeout=timeout
        )
    except TimeoutError:
        problem = f"the manager has not said what it serves after {timeout:g} s"
        fix = "check that its image is of this command's release, and see its log"
        raise TrimtabError(f"{problem}; {fix}") from None
    return _report_in(stored).lacks


def _report_in(stored: ConfigMap) -> Report:
    report, subject = _content(stored), f"the ConfigMap {stored.namespace}/{REPORT}"
    if report.get("version") != _VERSION:
        fix = "use the trimtab of the manager's release"
        raise TrimtabError(f"{subject} holds no report of version {_VERSION}; {fix}")
    try:
        return msgspec.convert(report, Report)
    except msgspec.ValidationError as error:
        raise TrimtabError(f"{subject} holds a malformed report: {error}") from None


async def find_published(client: Client, name: str) -> ConfigMap | None:
    """A ConfigMap of the manager's namespace. Raises `Forbidden` if it may be there unseen."""
    refusal = None
    try:
        if usual := await client.find(ConfigMap, name, namespace=DEFAULT_NAMESPACE):
            return usual
    except Forbidden as error:
        refusal = error
    try:
        found = await client.list(ConfigMap, all_namespaces=True, fields={"metadata.name": name})
    except Forbidden:
        if (own := await client.find(ConfigMap, name)) is None and refusal:
            raise refusal from None
        return own
    # A manager that once ran from somebody's shell may have left an older one.
    return max(found, key=lambda each: str(each.metadata.creation_timestamp), default=None)


def _content(stored: ConfigMap) -> dict[str, Any]:
    try:
        return msgspec.json.decode(stored.data.get(_KEY, ""), type=dict[str, Any])
    except msgspec.DecodeError:
        return {}
