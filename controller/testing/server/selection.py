"""Which objects a list or a watch is about."""

import re

from trimtab.apis import Selector
from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.catalog import Kind
from trimtab.controller.testing.server.documents import Json, compact, dig
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.store import key_of


class Selection:
    def __init__(self, call: Call, kind: Kind) -> None:
        self._namespace = call.namespace
        try:
            self._labels = Selector(call.query.get("labelSelector"))
        except ValueError as error:
            raise Refusal(400, str(error)) from None
        self._fields = field_terms(call)
        for path, _, _ in self._fields:
            if path not in ("metadata.name", "metadata.namespace", *kind.selectable):
                raise Refusal(400, f"field label not supported: {path}")

    def matches(self, obj: Json | None) -> bool:
        return (
            obj is not None
            and self._namespace in ("", key_of(obj).namespace)
            and self._labels.matches(obj["metadata"].get("labels", {}))
            and all((_text(obj, path) == value) == equal for path, equal, value in self._fields)
        )


def field_terms(call: Call) -> list[tuple[str, bool, str]]:
    """Each term's field, whether it must be equal, and to what."""
    terms = []
    for term in re.findall(r"(?:\\.|[^,])+", call.query.get("fieldSelector", "")):
        parts = re.fullmatch(r"([^!=]+)(!=|==|=)(.*)", term)
        if parts is None:
            raise Refusal(400, f"invalid field selector: {term!r}")
        terms.append((parts[1], parts[2] != "!=", re.sub(r"\\(.)", r"\1", parts[3])))
    return terms


def _text(obj: Json, path: str) -> str:
    value = dig(obj, path)
    if value is None:
        return "false" if path == "spec.unschedulable" else ""
    return value if isinstance(value, str) else compact(value)
