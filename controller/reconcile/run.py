"""One run for one key: the user's function, between the steps that make it safe."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from trimtab.apis import PartialObjectMetadata
from trimtab.apis.json_text import cut_below
from trimtab.controller.client.entry import Entry
from trimtab.controller.errors import ModelMismatch, NotFound, TerminalError
from trimtab.controller.reconcile.context import NO_REQUEUE, Context, Result
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.reconcile.status import Subject

_READABLE_DEPTH = 199


async def reconcile(controller: Controller[Any], entry: Entry | None, ctx: Context) -> Result:
    if entry:
        ctx._belongs_to(entry)
    if controller._is_by_key:
        return await _call(controller._reconcile, ctx._key, ctx)
    if entry is None or (entry.deleting and not _holds_finalizer(controller, entry)):
        return NO_REQUEUE
    try:
        return await _reconcile_object(controller, entry, ctx)
    except NotFound:
        # The object was deleted under the run, which is no fault.
        if await ctx._cached.entry(controller._kind, entry.key) is None:
            return NO_REQUEUE
        raise
    finally:
        # The subject and its client hold each other, which would leave both to the collector.
        ctx._cached.on_write = None


async def _reconcile_object(controller: Controller[Any], entry: Entry, ctx: Context) -> Result:
    if entry.deleting:
        return await _finalize(controller, entry, ctx)
    subject = _open(entry, ctx)
    if controller._finalize and not _holds_finalizer(controller, entry):
        subject = _open(await subject.set_finalizer(controller._finalizer, present=True), ctx)
    return await _call_and_save(controller._reconcile, subject, ctx)


async def _finalize(controller: Controller[Any], entry: Entry, ctx: Context) -> Result:
    assert controller._finalize
    result = NO_REQUEUE
    try:
        # What lies too deep to be read is no reason to skip the cleanup.
        subject = _open(replace(entry, json=cut_below(entry.json, _READABLE_DEPTH)), ctx)
    except ModelMismatch as error:
        # With defaults in place of the wrong fields, it might destroy what they meant to keep.
        ctx.log.error("the object is deleted without its cleanup", error=str(error))
        ctx.event("NotFinalized", f"deleted without its cleanup: {error}", warning=True)
        metadata = msgspec.json.encode({"metadata": entry.to_dict()["metadata"]})
        bare = PartialObjectMetadata.of(controller._kind)
        subject = Subject(ctx._cached, bare, replace(entry, json=metadata))
    else:
        result = await _call_and_save(controller._finalize, subject, ctx)
    if result.requeue_after is None:
        await subject.set_finalizer(controller._finalizer, present=False)
    return result


def _holds_finalizer(controller: Controller[Any], entry: Entry) -> bool:
    if controller._finalize is None:
        return False
    return controller._finalizer in entry.to_dict()["metadata"].get("finalizers", ())


def _open(entry: Entry, ctx: Context) -> Subject[Any]:
    try:
        ctx._subject = Subject(ctx._cached, ctx._kind, entry)
    except ModelMismatch as error:
        # Only an edit can help, and that brings a run of its own.
        raise error from TerminalError()
    return ctx._subject


async def _call_and_save(
    function: Callable[[Any, Context], Awaitable[Result | None]],
    subject: Subject[Any],
    ctx: Context,
) -> Result:
    try:
        result = await _call(function, subject.copy, ctx)
    except Exception as error:
        try:
            await subject.save_status()
        except Exception as second:
            # With no retry to come, the status that explains a terminal error would be lost.
            if is_terminal(error):
                raise second from None
        raise
    await subject.finish()
    return result


async def _call(
    function: Callable[[Any, Context], Awaitable[Result | None]], argument: Any, ctx: Context
) -> Result:
    running = function(argument, ctx)
    if not inspect.isawaitable(running):
        raise TerminalError("a reconcile must be an `async def`")
    result = await running
    if not (result is None or isinstance(result, Result)):
        raise TerminalError(f"a reconcile returns None or a Result, not {type(result).__name__}")
    return result or NO_REQUEUE


def is_terminal(error: BaseException | None) -> bool:
    """Whether a `TerminalError` caused it, or each of its members. Causes may form a cycle."""
    pending: list[tuple[BaseException | None, frozenset[int]]] = [(error, frozenset())]
    while pending:
        each, effects = pending.pop()
        if each is None or id(each) in effects:
            return False
        if not isinstance(each, TerminalError):
            causes = each.exceptions if isinstance(each, BaseExceptionGroup) else [each.__cause__]
            pending += [(cause, effects | {id(each)}) for cause in causes]
    return True
