"""Writes into a Task's status what becomes of its attempts."""

from trimtab.apis.task.v1alpha1 import Failure, Task, TaskStatus, Workload
from trimtab.controller import Context
from trimtab.features.causes.failures import after_earlier_attempts
from trimtab.features.causes.refused_children import BLOCKED
from trimtab.features.causes.refused_pods import report_refusal
from trimtab.plugins.tasks.states import LONGEST_MESSAGE, State

_SYSTEM_RETRIES = 3


def status_of(task: Task) -> TaskStatus:
    task.status = task.status or TaskStatus(phase="Queued", attempts=0)
    return task.status


def note_progress(task: Task, state: State, ctx: Context) -> None:
    status = status_of(task)
    # A Task stays Running while its pods restart within an attempt.
    if status.phase != "Running" or state.is_held:
        status.phase = state.phase
    status.message = state.message[:LONGEST_MESSAGE] or None
    _note_hold(task, ctx, is_held=state.is_held)
    report_refusal(task, state.message if state.is_refused else "", ctx)


def _note_hold(task: Task, ctx: Context, *, is_held: bool) -> None:
    """Keep count of the time for which a queue has held the Task's workloads."""
    status = status_of(task)
    if is_held:
        status.held_since = status.held_since or ctx.now()
    elif status.held_since:
        waited = round((ctx.now() - status.held_since).total_seconds())
        status.held_since, status.held_seconds = None, (status.held_seconds or 0) + waited


def note_warnings(task: Task, warnings: list[str], ctx: Context) -> None:
    before, text = task.condition("Degraded"), "; ".join(warnings)
    if not warnings:
        task.remove_condition("Degraded")
    elif not before or not text.startswith(before.message):
        task.set_condition("Degraded", True, "SpecWarning", text, now=ctx.now())
        ctx.event("SpecWarning", text, warning=True)


def spends_last_retry(task: Task, workload: Workload | None, failure: Failure) -> bool:
    """Counts the failure, and says whether it is the Task's end."""
    status = status_of(task)
    status.failure = failure
    if workload and failure.reason in workload.excused:
        return False
    if failure.kind == "User":
        status.user_failures = (status.user_failures or 0) + 1
        return failure.permanent or status.user_failures > task.spec.retries
    status.system_failures = (status.system_failures or 0) + 1
    return failure.permanent or status.system_failures > _SYSTEM_RETRIES


async def end_attempt(task: Task, state: State, ctx: Context, *, has_stopped: bool) -> None:
    """Record the attempt's outcome and store it at once, as the workload may be removed next."""
    status, failure = status_of(task), state.failure
    task.remove_condition(BLOCKED)
    _note_hold(task, ctx, is_held=False)
    is_last = failure is None or spends_last_retry(task, status.workload, failure)
    if status.workload:
        # The last attempt's workload is kept for its logs, unless some part of it still runs.
        status.workload.stopping = not (is_last and has_stopped)
        status.workload.interruption = None
    if failure:
        failure.message = after_earlier_attempts(task, failure.message, ctx.now(), is_last=is_last)
    reason, message = (failure.reason, failure.message) if failure else ("Succeeded", "")
    if is_last:
        status.phase, status.failure, status.completion_time = state.phase, failure, ctx.now()
        task.set_condition(state.phase, True, _as_reason(reason), message, now=ctx.now())
    else:
        status.phase = "Queued"
        reason, message = "Retrying", f"attempt {status.attempts} failed ({reason}): {message}"
    status.message = message or None
    await ctx.save_status()
    ctx.event(_as_reason(reason), message or "the Task has succeeded", warning=bool(failure))


def _as_reason(text: str) -> str:
    """Replace an operator's reason with `Failed` if it is not valid as a condition's reason."""
    is_valid = text.isascii() and text.isalnum() and text[0].isalpha() and len(text) < 128
    return text if is_valid else "Failed"
