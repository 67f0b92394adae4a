"""Keeps `managedFields`: who owns which field, after an update or an apply."""

from dataclasses import dataclass
from typing import NamedTuple

from trimtab.controller.testing.server.calls import Call
from trimtab.controller.testing.server.catalog import Kind
from trimtab.controller.testing.server.documents import Json, with_metadata, without
from trimtab.controller.testing.server.patching import field_sets
from trimtab.controller.testing.server.patching.field_sets import Path
from trimtab.controller.testing.server.refusals import Refusal
from trimtab.controller.testing.server.schema.decoding import Decoder

_SET_BY_SERVER = ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp")
_NEVER_OWNED = {(), ("f:apiVersion",), ("f:kind",), ("f:metadata",)} | {
    ("f:metadata", f"f:{name}") for name in _SET_BY_SERVER
}


class _Manager(NamedTuple):
    name: str
    operation: str
    subresource: str
    # Empty for an apply, because an applier that moves to another version stays the same manager.
    api_version: str


@dataclass
class _Share:
    fields: set[Path]
    api_version: str
    time: str | None


class Ownership:
    """Works out one write. `live` is `None` for an object that does not exist yet."""

    def __init__(self, kind: Kind, call: Call, live: Json | None, now: str) -> None:
        self._kind, self._call, self._now = kind, call, now
        self._exists = live is not None
        self._live = _bare(live) if live else self._blank()
        self._shares = _read(live["metadata"].get("managedFields", []) if live else [])

    def update(self, new: Json) -> Json:
        """`new`, with the writer owning what it changed."""
        given = new["metadata"].get("managedFields")
        if given and not self._call.subresource:
            self._shares = _read(given)
        # Tracking that was cleared stays off until the next apply.
        if self._shares or not self._exists:
            self._claim_changes(self._manager("Update"), self._live, _bare(new))
        return self._written(new)

    def apply(self, config: Json) -> Json:
        """The live object with `config` applied."""
        schema, manager = self._kind.schema, self._manager("Apply")
        try:
            stated = self._ownable(set(field_sets.stated_fields(config, schema)))
        except field_sets.Unfit as error:
            raise Refusal(500, f"failed to create typed patch object: {error}") from None
        if self._exists and not self._shares:
            earlier = self._manager("Update")._replace(name="before-first-apply")
            self._claim_changes(earlier, self._blank(), self._live)
        before = self._shares.get(manager, _Share(set(), "", None))
        self._shares[manager] = share = _Share(stated, self._kind.api_version, before.time)
        wanted = _NEVER_OWNED.union(*(each.fields for each in self._shares.values()))
        dropped = field_sets.with_parents(before.fields, schema)
        dropped -= field_sets.with_parents(wanted, schema)
        new: Json = field_sets.remove(field_sets.merge(self._live, config, schema), schema, dropped)
        changed, removed = field_sets.compare(self._live, new, schema)
        changed = self._ownable(changed)
        others = {each: s for each, s in self._shares.items() if each != manager}
        if self._call.query.get("force") != "true":
            _refuse_conflicts({each: s.fields & changed for each, s in others.items()})
        for other in others.values():
            other.fields -= changed | self._ownable(removed)
        if new != self._live:
            share.time = self._now
        return self._written(new)

    def _manager(self, operation: str) -> _Manager:
        name = self._call.query.get("fieldManager") or self._call.user
        api_version = self._kind.api_version if operation == "Update" else ""
        return _Manager(name, operation, self._call.subresource, api_version)

    def _blank(self) -> Json:
        blank = {"apiVersion": self._kind.api_version, "kind": self._kind.name, "metadata": {}}
        return dict(Decoder(defaults=False).decode(blank, self._kind.schema))

    def _claim_changes(self, manager: _Manager, old: Json, new: Json) -> None:
        changed, removed = map(self._ownable, field_sets.compare(old, new, self._kind.schema))
        for share in self._shares.values():
            share.fields -= changed | removed
        if changed:
            kept = self._shares[manager].fields if manager in self._shares else set()
            self._shares[manager] = _Share(kept | changed, self._kind.api_version, self._now)

    def _ownable(self, paths: set[Path]) -> set[Path]:
        """`paths` without the fields that this endpoint ignores, which nobody comes to own."""
        paths = paths - _NEVER_OWNED
        if self._call.subresource == "status":
            labels = ("f:metadata", "f:labels") if self._kind.built_in == "Deployment" else None
            return {path for path in paths if path[0] != "f:spec" and path[:2] != labels}
        return {path for path in paths if path[0] != "f:status" or not self._kind.has_status}

    def _written(self, obj: Json) -> Json:
        entries = [
            {
                "manager": manager.name,
                "operation": manager.operation,
                "apiVersion": share.api_version,
                "fieldsType": "FieldsV1",
                "fieldsV1": field_sets.to_tree(share.fields),
            }
            | ({"time": share.time} if share.time else {})
            | ({"subresource": manager.subresource} if manager.subresource else {})
            for manager, share in sorted(self._shares.items(), key=_rank)
            if share.fields
        ]
        return with_metadata(obj, managedFields=entries)


def without_times(obj: Json) -> Json:
    """`obj` without the times in `managedFields`, because a newer time alone is no change."""
    entries = [without(entry, "time") for entry in obj["metadata"].get("managedFields", ())]
    entries.sort(key=lambda entry: str(sorted(without(entry, "fieldsV1").items())))
    return with_metadata(obj, managedFields=entries)


def _bare(obj: Json) -> Json:
    return with_metadata(obj, managedFields=None)


def _rank(item: tuple[_Manager, _Share]) -> tuple[str, ...]:
    manager, share = item
    return manager.operation, share.time or "", manager.name, share.api_version, manager.subresource


def _read(entries: list[Json]) -> dict[_Manager, _Share]:
    shares = {}
    for entry in filter(None, entries):
        operation, api_version = entry.get("operation", ""), entry.get("apiVersion", "")
        version = api_version if operation == "Update" else ""
        name, subresource = entry.get("manager", ""), entry.get("subresource", "")
        fields = set(field_sets.from_tree(entry.get("fieldsV1", {})))
        share = _Share(fields, api_version, entry.get("time"))
        shares[_Manager(name, operation, subresource, version)] = share
    return shares


def _refuse_conflicts(contested: dict[_Manager, set[Path]]) -> None:
    causes = [
        {
            "reason": "FieldManagerConflict",
            "message": f'conflict with "{manager.name}"',
            "field": field_sets.spell(path),
        }
        for manager, paths in contested.items()
        for path in sorted(paths)
    ]
    if causes:
        listed = "; ".join(f"{cause['message']}: {cause['field']}" for cause in causes)
        count = f"{len(causes)} conflict" + "s" * (len(causes) > 1)
        raise Refusal(409, f"Apply failed with {count}: {listed}", causes=causes)
