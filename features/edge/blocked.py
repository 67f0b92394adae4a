"""What keeps an edge object from going on, and how that shows in its status."""

from collections.abc import Awaitable, Callable
from typing import Any

from trimtab.apis import Condition, Resource
from trimtab.apis.kinds import R
from trimtab.controller import Context, Result
from trimtab.controller.errors import TerminalError, TrimtabError
from trimtab.features.causes.refused_children import CHILD_REFUSED, is_refused

BLOCKED, DEGRADED = "Blocked", "Degraded"
# The reasons for `Blocked` that an object's link to the nodes sets and removes.
PATH_REFUSED, AGENT_FAILING, TOO_LARGE = "HostPathRefused", "AgentFailing", "AssignmentTooLarge"
NODE_REASONS = (PATH_REFUSED, AGENT_FAILING, TOO_LARGE)
_POLL_SECONDS, _LONGEST_MESSAGE = 5, 1000


class Blocked(TerminalError):
    """A problem that the user can fix. Set `is_unwatched` to poll for a fix that causes no run."""

    def __init__(self, reason: str, message: str, *, is_unwatched: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.result = Result(requeue_after=_POLL_SECONDS if is_unwatched else None)


def showing_blocks(
    reconcile: Callable[[R, Context], Awaitable[Result | None]],
) -> Callable[[R, Context], Awaitable[Result | None]]:
    """Keep the condition `Blocked` while `reconcile` raises `Blocked` or a child is refused."""

    async def shown(obj: R, ctx: Context) -> Result | None:
        try:
            result = await reconcile(obj, ctx)
        except Blocked as error:
            blocked = error
        except TrimtabError as error:
            if not is_refused(error):
                raise
            blocked = Blocked(CHILD_REFUSED, str(error), is_unwatched=True)
        else:
            if not block_at_node(obj):
                obj.remove_condition(BLOCKED)
            return result
        show(obj, BLOCKED, blocked.reason, str(blocked), ctx)
        return blocked.result

    return shown


def block_at_node(obj: Resource) -> Condition | None:
    blocked = obj.condition(BLOCKED)
    return blocked if blocked and blocked.reason in NODE_REASONS else None


def show(obj: Resource, type: str, reason: str, message: str | None, ctx: Context) -> None:
    """Keep a condition while there is a `message`. It goes first: the last entry is the state."""
    if not message:
        obj.remove_condition(type)
        return
    before, message = obj.condition(type), shortened(message)
    if before is None or before.message != message:
        ctx.event(reason, message, warning=True)
        obj.set_condition(type, True, reason, message, now=ctx.now())
        status: Any = getattr(obj, "status")  # noqa: B009 (Resource has no status)
        status.conditions.sort(key=lambda each: each.type not in (BLOCKED, DEGRADED))


def shortened(message: str) -> str:
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[: _LONGEST_MESSAGE - 1]}…"
