"""The client that a test holds on a fake cluster."""

from collections.abc import Awaitable, Callable

from trimtab.apis import Resource
from trimtab.controller.client.client import Client
from trimtab.controller.client.entry import Entry, Key, read_entry
from trimtab.controller.errors import NotFound
from trimtab.controller.testing.virtual_clock import VirtualClock


class WaitingClient(Client):
    """Its waits spend virtual time. In real time no requeue would ever fall due."""

    _clock: VirtualClock
    _advance_to: Callable[[float], Awaitable[None]]

    async def _wait(
        self,
        kind: type[Resource],
        name: str,
        namespace: str | None,
        timeout: float | None,
        is_done: Callable[[Entry | None], object],
    ) -> Entry | None:
        await self._advance_to(self._clock.monotonic())
        if timeout is None:
            return await super()._wait(kind, name, namespace, timeout, is_done)
        deadline = self._clock.monotonic() + timeout
        key = await self._key(kind, name, namespace)
        while not is_done(obj := await self._entry(kind, key)):
            if self._clock.monotonic() >= deadline:
                subject = f"{kind.resource_type.kind} {key}"
                state = f"its status is {obj.to_dict().get('status')}" if obj else "it is missing"
                raise TimeoutError(f"waited {timeout} virtual seconds for {subject}; {state}")
            due = self._clock.next_due()
            await self._advance_to(deadline if due is None else min(due, deadline))
        return obj

    async def _entry(self, kind: type[Resource], key: Key) -> Entry | None:
        try:
            return read_entry(await self._get(kind, key))
        except NotFound:
            return None
