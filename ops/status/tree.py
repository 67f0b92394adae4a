"""Sorts objects into the trees of their owners."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from trimtab.apis import Resource
from trimtab.controller.user_code import text_of
from trimtab.features.causes.failures import failure_in
from trimtab.features.feature import Feature
from trimtab.features.registry import try_features
from trimtab.features.summary import WELL_ENDED, Summary
from trimtab.ops.status import built_in

Summarize = Callable[[Resource], Summary | None]
_ENDED = (*WELL_ENDED, "Failed", "Killed", "EarlyStopped", "MetricsUnavailable")


class Summarized(NamedTuple):
    obj: Resource
    summary: Summary | None
    """`None` for an object that is in no tree."""


@dataclass
class Node:
    obj: Resource
    summary: Summary
    children: list["Node"]
    why: str = ""
    """The reason in the object's summary, or else the message of an Event."""
    last_lines: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.obj.kind}/{self.obj.name}"

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def has_ended(self) -> bool:
        return self.summary.state in _ENDED

    @property
    def has_succeeded(self) -> bool:
        return self.summary.state in WELL_ENDED

    @property
    def cause(self) -> str:
        """Why the object waits or failed, in one line. A pod's reason says more than its Job's."""
        if self.has_succeeded:
            return ""
        if self.summary.state == "Suspended":
            return self.why or "it is suspended, by a user or a queue"
        has_failed = self.summary.state == "Failed"
        if failure_in(self.why) or (
            self.why and not has_failed and self.summary.state != "Pending"
        ):
            return self.why
        below = [node for node in self.walk() if node.why and node is not self]
        pods = [node for node in below if node.obj.kind == "Pod"]
        # A pod that failed earlier does not explain why its job waits now, nor the other way round.
        pods.sort(key=lambda each: (each.summary.state == "Failed") != has_failed)
        deepest = next(iter(pods or below[-1:]), None)
        if deepest is None or deepest.why in self.why:
            return self.why
        return "; ".join(filter(None, [self.why, f"{deepest.title} {deepest.why}"]))

    def to_dict(self) -> dict[str, Any]:
        obj, summary = self.obj, self.summary
        return {
            "apiVersion": obj.api_version,
            "kind": obj.kind,
            "namespace": obj.namespace,
            "name": obj.name,
            "state": summary.state,
            "progress": summary.progress,
            "why": self.cause,
            "metrics": dict(summary.metrics),
            "history": [
                {"metric": name, summary.axis: place, "value": value}
                for name, points in summary.history.items()
                for place, value in points
            ],
            "parameters": dict(summary.parameters),
            "tables": [asdict(each) for each in summary.tables],
            "lastLines": self.last_lines,
            "children": [child.to_dict() for child in self.children],
        }


def summarizers() -> dict[type[Resource], Summarize]:
    """The function that summarizes each kind that may be in a tree."""
    features = [each for each in try_features().values() if isinstance(each, Feature)]
    ours = {kind: each.summarize for each in features for kind in each.kinds}
    jobs = {kind: ours[kind] for kind in ours if "status" in kind.model_fields}
    return jobs | dict.fromkeys(built_in.KINDS, built_in.summarize)


def nodes_of(objects: Iterable[Summarized]) -> list[Node]:
    """A node for each object that has a summary, in the order of namespace, kind and name."""
    nodes, owned = [], defaultdict[str | None, list[Node]](list)
    seen = set()
    for obj, summary in sorted(objects, key=lambda e: (e.obj.namespace, e.obj.kind, e.obj.name)):
        # An object is listed once for each version of its kind.
        identity = obj.namespace, obj.kind, obj.name, obj.metadata.uid
        if summary and identity not in seen:
            seen.add(identity)
            nodes.append(Node(obj, summary, owned[obj.metadata.uid], summary.why))
    parents = {node.obj.metadata.uid: _controller(node.obj) for node in nodes}
    for node in nodes:
        if not _owns_itself(node.obj.metadata.uid, parents):
            owned[parents[node.obj.metadata.uid]].append(node)
    for children in owned.values():
        children.sort(key=lambda each: (each.summary.rank is None, each.summary.rank or 0))
    return nodes


def summarized(obj: Resource, kinds: Mapping[type[Resource], Summarize]) -> Summarized:
    try:
        summary = kinds[type(obj)](obj) if type(obj) in kinds else None
    except Exception as error:
        # One feature's fault must not hide the other jobs.
        why = f"its feature cannot summarize it: {text_of(error, typed=True)}"
        summary = Summary(state="Unknown", why=why)
    return Summarized(obj, summary)


def jobs_among(nodes: list[Node]) -> list[Node]:
    """The nodes of trimtab's kinds that have no parent."""
    children = {id(child) for node in nodes for child in node.children}
    return [e for e in nodes if id(e) not in children and type(e.obj) not in built_in.KINDS]


def _controller(obj: Resource) -> str | None:
    return next((each.uid for each in obj.metadata.owner_references if each.controller), None)


def _owns_itself(uid: str | None, parents: Mapping[str | None, str | None]) -> bool:
    seen, above = set(), parents.get(uid)
    while above and above not in seen:
        seen.add(above)
        above = parents.get(above)
    return uid in seen
