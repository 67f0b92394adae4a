"""Takes a Task through its attempts.

`status.workload` is stored before the workload is made, and cleared only once it is gone. So no two
attempts overlap, and a manager that starts anew knows of all that may run.

Each step that returns `float | None` returns the seconds after which to look at the Task again, or
`None` if a watched change will cause the next run.
"""

from dataclasses import replace

from trimtab.apis.task.v1alpha1 import DatabricksRun, Task, Workload
from trimtab.controller import Context, Result, TerminalError
from trimtab.controller.errors import TrimtabError
from trimtab.features.causes.refused_children import BLOCKED, is_refused
from trimtab.features.causes.telling_pods import TellingPods
from trimtab.features.children import seconds_left, soonest
from trimtab.features.task import in_cluster
from trimtab.features.task.databricks import Databricks, NoAccess, Refused, Unavailable, check_sdk
from trimtab.features.task.status import end_attempt, note_progress, note_warnings, status_of
from trimtab.plugins.tasks import Attempt, Plan
from trimtab.plugins.tasks.plugin import Submission, plan
from trimtab.plugins.tasks.settings import TaskSettings
from trimtab.plugins.tasks.states import INVALID, State, state_of, users_fault

_LEAST_WAIT, _MOST_WAIT = 1.0, 30.0


class TaskReconciler:
    def __init__(self, settings: TaskSettings) -> None:
        self._settings, self._databricks = settings, Databricks(settings)
        self._pods = TellingPods()

    async def reconcile(self, task: Task, ctx: Context) -> Result:
        status, waits = status_of(task), []
        if not task.end:
            _note_suspension(task, ctx)
            waits += [await self._follow(task, ctx), await _mind_the_timeout(task, ctx)]
        if status.workload and task.spec.suspend and not task.end:
            status.workload.stopping = True
        if status.workload and status.workload.stopping:
            waits.append(await self._stop(task, status.workload, ctx))
        if task.end:
            return soonest(*waits, await self._let_go(task, ctx))
        if status.workload is None and not task.spec.suspend:
            waits.append(await self._start(task, (status.attempts or 0) + 1, ctx))
        return soonest(*waits)

    async def finalize(self, task: Task, ctx: Context) -> Result:
        """Cancel a Databricks run. A workload in the cluster is deleted along with its Task."""
        workload = task.status and task.status.workload
        wait = None
        if workload and not workload.databricks:
            if live := await in_cluster.find(task, workload, ctx):
                await in_cluster.release(live, ctx)
        elif workload and (workload.stopping or not task.end):
            wait = await self._stop(task, workload, ctx)
        if wait is None:
            self._databricks.forget(task)
        return soonest(wait)

    async def _follow(self, task: Task, ctx: Context) -> float | None:
        status, wait = status_of(task), None
        if (workload := status.workload) is None or workload.stopping:
            return None
        if workload.databricks and workload.databricks.id is not None:
            try:
                state = await self._databricks.observe(task, workload.databricks, ctx)
            except Unavailable as error:
                state = State(status.phase or "Queued", str(error))
            wait, has_stopped = _a_while(task, ctx), True
        elif not workload.databricks and (live := await in_cluster.find(task, workload, ctx)):
            state, wait = await in_cluster.observe(workload, live, self._pods, ctx)
            has_stopped = state_of(live).phase == state.phase
        elif task.spec.suspend or _is_late(task, ctx):
            return None
        else:
            return await self._start(task, status.attempts or 1, ctx)
        if state.phase in ("Succeeded", "Failed"):
            await end_attempt(task, state, ctx, has_stopped=has_stopped)
            return None
        if not task.spec.suspend:
            note_progress(task, state, ctx)
        return wait

    async def _start(self, task: Task, number: int, ctx: Context) -> float | None:
        status, operators = status_of(task), await in_cluster.operators(ctx)
        attempt = Attempt(task=task, number=number, settings=self._settings, operators=operators)
        try:
            planned = plan(attempt)
            if isinstance(planned.workload, Submission):
                if not status.workload:
                    # Check only new attempts: another manager may have submitted a stored one.
                    check_sdk()
                # Without a token no attempt is recorded, so there is nothing to cancel later.
                await self._databricks.token(task, ctx)
            note_warnings(task, attempt.warnings, ctx)
            status.attempts, status.workload = number, _workload(attempt, planned)
            await ctx.save_status()
            return await self._create(attempt, planned, ctx)
        except (TerminalError, Refused) as error:
            status.workload = None
            failed = users_fault(INVALID, str(error), permanent=True)
            await end_attempt(task, failed, ctx, has_stopped=True)
            return None
        except TrimtabError as error:
            if not (isinstance(error, Unavailable) or is_refused(error)):
                raise
            # The error is not raised, as a growing backoff would let the timeout pass unnoticed.
            note_progress(task, State("Queued", str(error)), ctx)
            ctx.event("FailedCreate", str(error), warning=True)
            return _a_while(task, ctx)

    async def _create(self, attempt: Attempt, planned: Plan, ctx: Context) -> float | None:
        if isinstance(planned.workload, Submission):
            task, workload = attempt.task, status_of(attempt.task).workload
            assert workload and workload.databricks
            await self._databricks.submit(task, workload.databricks, planned.workload.body, ctx)
            return _LEAST_WAIT
        await in_cluster.create(attempt, planned, ctx)
        return None

    async def _stop(self, task: Task, workload: Workload, ctx: Context) -> float | None:
        await ctx.save_status()
        if (run := workload.databricks) is None:
            is_gone = await in_cluster.stop(task, workload, ctx)
        elif not (is_gone := await self._cancel(task, run, ctx)):
            return _a_while(task, ctx)
        if is_gone:
            status_of(task).workload = None
        return None

    async def _cancel(self, task: Task, run: DatabricksRun, ctx: Context) -> bool:
        """Whether the run has ended, or is beyond reach for good."""
        status = status_of(task)
        try:
            if run.id is None:
                # An earlier submit may have got through, and only submitting again tells its ID.
                settings = replace(self._settings, databricks=[run.host])
                wanted = plan(Attempt(task=task, number=status.attempts or 1, settings=settings))
                assert isinstance(wanted.workload, Submission)
                await self._databricks.submit(task, run, wanted.workload.body, ctx)
            return await self._databricks.cancel(task, run, ctx)
        except (NoAccess, Refused, TerminalError) as error:
            if run.id is not None:
                ctx.event("RunNotCancelled", f"cancel run {run.id} yourself: {error}", warning=True)
            return True
        except Unavailable as error:
            ctx.event("FailedCancel", str(error), warning=True)
            return False

    async def _let_go(self, task: Task, ctx: Context) -> float | None:
        workload = status_of(task).workload
        if not (workload and workload.stopping):
            self._databricks.forget(task)
        if not workload or workload.databricks:
            return None
        if (live := await in_cluster.find(task, workload, ctx)) is None:
            return None
        await in_cluster.release(live, ctx)
        return await in_cluster.wind_down(task, live, ctx)


def _workload(attempt: Attempt, planned: Plan) -> Workload:
    what = planned.workload
    if isinstance(what, Submission):
        return Workload(name=attempt.name, databricks=DatabricksRun(host=what.host))
    made = Workload(name=what.name, api_version=what.api_version, kind=what.kind)
    made.excused.extend(planned.excused)
    return made


def _note_suspension(task: Task, ctx: Context) -> None:
    status = status_of(task)
    if task.spec.suspend:
        status.phase, status.message, status.start_time = "Queued", "spec.suspend is set", None
        status.held_since = status.held_seconds = None
        task.remove_condition(BLOCKED)
        task.set_condition("Suspended", True, "Suspended", "spec.suspend is set", now=ctx.now())
    elif status.start_time is None:
        status.start_time, status.message = ctx.now(), None
        if task.condition("Suspended"):
            task.set_condition("Suspended", False, "Resumed", now=ctx.now())


def _time_left(task: Task, ctx: Context) -> float | None:
    """The clock stands still while a queue holds the workload."""
    status, limit = status_of(task), task.spec.timeout_seconds
    if not limit or status.held_since:
        return None
    return seconds_left(status.start_time, limit + (status.held_seconds or 0), ctx)


def _is_late(task: Task, ctx: Context) -> bool:
    return (left := _time_left(task, ctx)) is not None and left <= 0


async def _mind_the_timeout(task: Task, ctx: Context) -> float | None:
    if task.end:
        return None
    if not _is_late(task, ctx):
        return _time_left(task, ctx)
    status, message = status_of(task), "spec.timeoutSeconds has passed"
    why = f"{message}, while {status.phase}" + (f": {status.message}" if status.message else "")
    await end_attempt(task, users_fault("TimedOut", why, permanent=True), ctx, has_stopped=False)
    return None


def _a_while(task: Task, ctx: Context) -> float:
    """How long to wait before polling: a tenth of the time that the Task has taken so far."""
    since = task.metadata.deletion_timestamp or status_of(task).start_time or ctx.now()
    return min(max((ctx.now() - since).total_seconds() / 10, _LEAST_WAIT), _MOST_WAIT)
