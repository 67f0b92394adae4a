"""The reconciled object: a private copy, and the writes that follow from changes to it."""

from collections.abc import Callable
from typing import Any, Generic

from pydantic import BaseModel

from trimtab.apis.kinds import R
from trimtab.controller.cache.cached_client import CachedBackend, Write
from trimtab.controller.client.entry import Entry
from trimtab.controller.errors import Conflict, TerminalError
from trimtab.controller.reconcile.diff import changed_paths, dotted, merge_patch
from trimtab.controller.reconcile.selection import is_mark
from trimtab.controller.rest.connection import Call
from trimtab.controller.rest.transport import PATCH_TYPES

# How often a write is sent while others keep changing the metadata.
_TRIES = 10


class WorkingCopy(Generic[R]):
    def __init__(
        self, cached: CachedBackend, field_manager: str, kind: type[R], entry: Entry
    ) -> None:
        self._cached, self._field_manager, self._kind = cached, field_manager, kind
        self.obj = entry.decode(kind)
        self.is_gone = False
        # The newest state that this run read or wrote.
        self._stored = entry
        # The copy as it was when it last agreed with the server.
        self._saved = self.obj.to_dict()
        self._saved_status = entry
        # The names of status fields that the model does not declare.
        self._unknown = set(_extra(getattr(self.obj, "status", None)))
        cached.on_write = self._follow

    async def save_status(self) -> None:
        await self._save(self.obj.to_dict().get("status"))

    async def finish(self) -> None:
        """Save the status, and raise if anything else was changed on the copy alone."""
        now = self.obj.to_dict()
        await self._save(now.get("status"))
        if now != self._saved:
            self._check_nothing_is_lost(now)

    async def _save(self, wanted: Any) -> None:
        saved = self._saved.get("status")
        if wanted == saved or self.is_gone:
            return
        patch = merge_patch(saved, wanted)
        if isinstance(patch, dict):
            # The model cannot speak for fields that a newer version or another controller added.
            patch = {k: v for k, v in patch.items() if v is not None or k not in self._unknown}
        if not (saved is not None and (patch == {} or self._only_lacks_defaults(wanted, saved))):
            has_status = (await self._cached.connection.served(self._kind)).has_status
            # A reply to our own write may have brought another writer's status. In that case, patch
            # against the older version, so that the server reports a conflict.
            is_current = _same_status(self._stored, self._saved_status)
            base = self._stored if is_current else self._saved_status
            await self._patch(lambda _: {"status": patch}, base, "status" if has_status else "")
            self._saved_status = self._stored
        self._saved["status"] = wanted

    async def set_finalizer(
        self, finalizer: str, *, present: bool, mark: str | None = None
    ) -> Entry:
        """`mark` is the value of the annotation that comes and goes with the finalizer."""

        def change(base: Entry) -> dict[str, Any]:
            stored = base.metadata()
            others = [each for each in stored.get("finalizers", ()) if each != finalizer]
            metadata: dict[str, Any] = {"finalizers": others + [finalizer] * present}
            if mark or is_mark(stored.get("annotations", {}).get(finalizer)):
                metadata["annotations"] = {finalizer: mark}
            return {"metadata": metadata}

        if not self.is_gone:
            # Before a reconcile, a conflict repeats no effect, and the object may be deleting.
            await self._patch(change, self._stored, tries=1 if present else _TRIES)
        return self._stored

    def _check_nothing_is_lost(self, now: dict[str, Any]) -> None:
        changed = {path for path in changed_paths(self._saved, now) if path[0] != "status"}
        changed.discard(("metadata", "resourceVersion"))
        if changed and not self.is_gone:
            unstored = changed & set(changed_paths(self._stored.to_dict(), now))
            if unstored:
                fields = ", ".join(sorted(map(dotted, unstored)))
                fix = "only its status is saved; write the rest with ctx.client.update or patch"
                raise TerminalError(f"the reconcile changed {fields} on its copy, but {fix}")

    def _only_lacks_defaults(self, wanted: Any, saved: Any) -> bool:
        """The server fills in defaults and drops empty values, which a rewrite cannot undo."""
        if not _adds_nothing(wanted, saved):
            return False
        before = self._saved_status.decode(self._kind)
        return bool(_with_defaults(before) == _with_defaults(self.obj))

    async def _patch(
        self,
        change: Callable[[Entry], dict[str, Any]],
        base: Entry,
        subresource: str = "",
        tries: int = _TRIES,
    ) -> None:
        """Send `change(base)` on the condition that at most the metadata has changed since."""
        body = change(base)
        body["metadata"] = body.get("metadata", {}) | {"resourceVersion": base.resource_version}
        query = {"fieldManager": self._field_manager}
        call = Call("patch", self._kind, *base.key, subresource, query, body, PATCH_TYPES["merge"])
        try:
            await self._cached.send(call)
        except Conflict:
            # Giving up would repeat the run, and with it the outside effects that it recorded.
            live = await self._cached.live_entry(self._kind, base.key) if tries > 1 else None
            if live is None or not _differs_only_in_metadata(base, live):
                raise
            await self._patch(change, live, subresource, tries - 1)
            return
        # Keep the copy's version current, so that the reconcile can still pass it to `update`.
        # The server's value needs no validation, which an assignment would cost.
        if self.obj.metadata.resource_version == base.resource_version:
            vars(self.obj.metadata)["resource_version"] = self._stored.resource_version

    def _follow(self, write: Write) -> None:
        entry, call = write.result.entry, write.call
        is_our_version = call.kind.resource_type == self._kind.resource_type
        if write.result.gone_uid == self._stored.uid:
            self.is_gone = True
        elif entry and entry.uid == self._stored.uid and is_our_version:
            self._stored = entry
            if call.verb == "update" and call.subresource == "status":
                self._saved_status = entry
                if call.body.get("status") == self.obj.to_dict().get("status"):
                    self._saved["status"] = call.body.get("status")
                else:
                    self._unknown.clear()
            elif call.verb == "update" and call.body == self.obj.to_dict():
                self._saved = call.body | {"status": self._saved.get("status")}


def _differs_only_in_metadata(old: Entry, new: Entry) -> bool:
    if old.uid != new.uid or old.resource_version == new.resource_version:
        return False
    return all(path[0] == "metadata" for path in changed_paths(old.to_dict(), new.to_dict()))


def _same_status(one: Entry, other: Entry) -> bool:
    return one is other or one.to_dict().get("status") == other.to_dict().get("status")


def _extra(status: object) -> dict[str, Any]:
    return (status.model_extra or {}) if isinstance(status, BaseModel) else {}


def _with_defaults(obj: BaseModel) -> Any:
    status = getattr(obj, "status", None)
    if not isinstance(status, BaseModel):
        return status
    return status.model_dump(mode="json", exclude_none=True, exclude=set(_extra(status)))


def _adds_nothing(new: Any, old: Any) -> bool:
    if isinstance(new, dict) and isinstance(old, dict):
        return all(_adds_nothing(value, old.get(name)) for name, value in new.items())
    if isinstance(new, list) and isinstance(old, list):
        return len(new) == len(old) and all(map(_adds_nothing, new, old))
    return bool(new == old) or (old is None and new in ([], {}))
