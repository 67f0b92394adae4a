"""One run for one key: the user's function, between the steps that make it safe."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from trimtab.apis import PartialObjectMetadata, Resource
from trimtab.apis.json_text import cut_below
from trimtab.controller.cache.cached_client import CachedBackend
from trimtab.controller.client.entry import Entry, Key
from trimtab.controller.errors import ModelMismatch, NotFound, TerminalError
from trimtab.controller.reconcile.context import NO_REQUEUE, Context, Reconciled, Result
from trimtab.controller.reconcile.controller import Controller, Reconcile
from trimtab.controller.reconcile.ownership.children import Children
from trimtab.controller.reconcile.ownership.distant import collect
from trimtab.controller.reconcile.selection import Selection
from trimtab.controller.reconcile.status import WorkingCopy

_READABLE_DEPTH = 199


@dataclass(eq=False)
class Run:
    controller: Controller[Any]
    key: Key
    cached: CachedBackend
    owns: Sequence[type[Resource]]
    anywhere: Sequence[type[Resource]]
    ctx: Context
    reconciled: Reconciled
    selection: Selection | None

    async def reconcile(self, entry: Entry | None) -> Result:
        controller, ctx, has_left = self.controller, self.ctx, False
        if entry is None and self.selection:
            entry, has_left = await self.selection.left_behind(self.cached, self.key), True
        tools, kind = (ctx.client, self.cached), controller.kind
        if self.anywhere:
            await collect(*tools, self.anywhere, kind, self.key, entry.uid if entry else "")
        if entry:
            children = Children(*tools, kind, entry, self.owns, self.anywhere)
            self.reconciled.uid, self.reconciled.children = entry.uid, children
        if controller.is_by_key:
            return await _call(controller.reconcile, self.key, ctx)
        if entry is None or (entry.deleting and not self._holds_finalizer(entry)):
            return NO_REQUEUE
        try:
            if entry.deleting:
                return await self._finalize(entry)
            return await (self._release if has_left else self._reconcile_object)(entry)
        except NotFound:
            # The object was deleted during the run, which is no fault.
            if await self.cached.entry(controller.kind, entry.key) is None:
                return NO_REQUEUE
            raise
        finally:
            # The working copy and the backend refer to each other. This lets both be freed at once.
            self.cached.on_write = None

    async def _reconcile_object(self, entry: Entry) -> Result:
        copy, finalizer = self._open(entry), self.controller.finalizer
        selection = self.selection
        if finalizer and not (selection.has_marked if selection else self._holds_finalizer)(entry):
            mark = selection.mark if selection else None
            copy = self._open(await copy.set_finalizer(finalizer, present=True, mark=mark))
        return await _call_and_save(self.controller.reconcile, copy, self.ctx)

    async def _release(self, entry: Entry) -> Result:
        """Without `finalize`, as the object lives on and another controller may take it over."""
        assert self.controller.finalizer
        await self._metadata_of(entry).set_finalizer(self.controller.finalizer, present=False)
        self.ctx.event("Released", "it has left the controller's selector, and is not cleaned up")
        return NO_REQUEUE

    def _metadata_of(self, entry: Entry) -> WorkingCopy[Any]:
        """A copy for changing finalizers, which works even if the object does not fit its model."""
        metadata = msgspec.json.encode({"metadata": entry.metadata()})
        bare = PartialObjectMetadata.of(self.controller.kind)
        return WorkingCopy(self.cached, self.controller.name, bare, replace(entry, json=metadata))

    async def _finalize(self, entry: Entry) -> Result:
        controller, ctx, result = self.controller, self.ctx, NO_REQUEUE
        assert controller.finalize and controller.finalizer
        try:
            # Fields that are nested too deeply to be read are no reason to skip the cleanup.
            copy = self._open(replace(entry, json=cut_below(entry.json, _READABLE_DEPTH)))
        except ModelMismatch as error:
            # With defaults in place of the wrong fields, a cleanup might destroy what should stay.
            ctx.log.error("the object is deleted without its cleanup", error=str(error))
            ctx.event("NotFinalized", f"deleted without its cleanup: {error}", warning=True)
            copy = self._metadata_of(entry)
        else:
            result = await _call_and_save(controller.finalize, copy, ctx)
        if result.requeue_after is None:
            await copy.set_finalizer(controller.finalizer, present=False)
        return result

    def _holds_finalizer(self, entry: Entry) -> bool:
        name = self.controller.finalizer
        return name is not None and name in entry.metadata().get("finalizers", ())

    def _open(self, entry: Entry) -> WorkingCopy[Any]:
        controller = self.controller
        try:
            self.reconciled.copy = WorkingCopy(self.cached, controller.name, controller.kind, entry)
        except ModelMismatch as error:
            # Only an edit of the object can help, and an edit causes a new run.
            raise error from TerminalError()
        return self.reconciled.copy


async def _call_and_save(function: Reconcile[Any], copy: WorkingCopy[Any], ctx: Context) -> Result:
    try:
        result = await _call(function, copy.obj, ctx)
    except Exception as error:
        try:
            await copy.save_status()
        except Exception as second:
            # With no retry to come, the status that explains a terminal error would be lost.
            if is_terminal(error):
                raise second from None
        raise
    await copy.finish()
    return result


async def _call(function: Reconcile[Any], argument: Any, ctx: Context) -> Result:
    running = function(argument, ctx)
    if not inspect.isawaitable(running):
        raise TerminalError("a reconcile must be an `async def`")
    result = await running
    if not (result is None or isinstance(result, Result)):
        raise TerminalError(f"a reconcile returns None or a Result, not {type(result).__name__}")
    return result or NO_REQUEUE


def is_terminal(error: BaseException | None) -> bool:
    """Whether a `TerminalError` caused the error, or each error of a group. Causes may loop."""
    pending: list[tuple[BaseException | None, frozenset[int]]] = [(error, frozenset())]
    while pending:
        each, effects = pending.pop()
        if each is None or id(each) in effects:
            return False
        if not isinstance(each, TerminalError):
            causes = each.exceptions if isinstance(each, BaseExceptionGroup) else [each.__cause__]
            pending += [(cause, effects | {id(each)}) for cause in causes]
    return True
