"""The backend of the client that a test holds on a fake cluster."""

from collections.abc import Awaitable, Callable

from trimtab.apis import Resource
from trimtab.controller.client.backend import Backend
from trimtab.controller.client.entry import Entry
from trimtab.controller.rest.connection import Connection
from trimtab.controller.testing.virtual_clock import VirtualClock

_Advance = Callable[[float], Awaitable[None]]


class WaitingBackend(Backend):
    """Waits by advancing virtual time, because no requeue falls due while real time passes."""

    def __init__(self, connection: Connection, clock: VirtualClock, advance_to: _Advance) -> None:
        super().__init__(connection)
        self._clock, self._advance_to = clock, advance_to

    async def wait(
        self,
        kind: type[Resource],
        name: str,
        namespace: str,
        timeout: float | None,
        is_done: Callable[[Entry | None], object],
    ) -> Entry | None:
        await self._advance_to(self._clock.monotonic())
        if timeout is None:
            return await super().wait(kind, name, namespace, timeout, is_done)
        deadline = self._clock.monotonic() + timeout
        key = await self.key(kind, name, namespace)
        while not is_done(obj := await self.live_entry(kind, key)):
            if self._clock.monotonic() >= deadline:
                subject = f"{kind.resource_type.kind} {key}"
                state = f"its status is {obj.to_dict().get('status')}" if obj else "it is missing"
                raise TimeoutError(f"waited {timeout} virtual seconds for {subject}; {state}")
            due = self._clock.next_due()
            await self._advance_to(deadline if due is None else min(due, deadline))
        return obj
