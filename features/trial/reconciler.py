"""Makes a Trial's job, follows it, and stores its metrics before the job may go."""

from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Pod
from trimtab.apis.katib.v1beta1 import Trial, TrialStatus
from trimtab.controller import Context, Result
from trimtab.controller.errors import ApiError, Invalid
from trimtab.features.causes.failures import failure_in, failure_of, keep_first_failure
from trimtab.features.causes.refused_children import is_refused_for_good, showing_refusals
from trimtab.features.causes.refused_pods import refusal, report_refusal
from trimtab.features.causes.telling_pods import TellingPods
from trimtab.features.children import remove, seconds_left, soonest
from trimtab.features.trial.conditions import begin, finish, mark
from trimtab.features.trial.queue import withdraw
from trimtab.features.trial.reading import Reading, read_metrics
from trimtab.plugins.pod_problems import pod_problems
from trimtab.plugins.providers import JobState, ProviderRegistry
from trimtab.plugins.providers.provider import RUNNING, Json
from trimtab.plugins.trials.halving import PRUNE
from trimtab.plugins.trials.job import UID_LABEL, InvalidTrial, TrialJob
from trimtab.plugins.trials.observation import FIRST_RUNG, ambiguities, should_stop, value_of
from trimtab.runtimes.merging import overlaid

# This annotation asks that a Trial be stopped. Its value says why.
KILL = "trimtab.dev/kill"
_POLL_SECONDS, _WITH_RULES_SECONDS = 30, 2
# How long to wait, once a job has succeeded, for its pods to end and their logs to be read.
_METRICS_SECONDS = 60
_HELD = "a queue or a user has suspended its job"


class TrialReconciler:
    def __init__(self, registry: ProviderRegistry, image: str) -> None:
        self._registry, self._image = registry, image
        self._pods = TellingPods()

    async def reconcile(self, trial: Trial, ctx: Context) -> Result | None:
        if trial.metadata.deletion_timestamp:
            return None
        trial.status = trial.status or TrialStatus()
        job = live = None
        try:
            job = TrialJob.of(trial, self._registry)
            live = next(iter(await ctx.children(job.kind)), None)
            if not trial.end:
                begin(trial.status, "Trial", ctx.now())
                if (wait := await self._follow(job, live, ctx)) is not None:
                    return soonest(wait)
        except InvalidTrial as error:
            if not trial.end:
                await _end(trial, "Failed", "TrialFailed", str(error), ctx)
        if job and live:
            await _tidy(job, live, ctx)
        return None

    async def _follow(self, job: TrialJob, live: Resource | None, ctx: Context) -> float | None:
        """Returns the seconds until the next look, or `None` once the Trial has ended."""
        trial, kill = job.trial, job.trial.metadata.annotations.get(KILL)
        if live is None and kill is None:
            return await self._create(job, ctx)
        state = _state(job, live) if live else RUNNING
        labels = {UID_LABEL: trial.metadata.uid or ""}
        pods = await self._pods.of(trial, labels, ctx, lambda e: job.is_master(e.metadata.labels))
        trouble = next((f"pod {p.name} {why}" for p in pods for why in pod_problems(p)), "")
        if live and state.type == "Failed":
            # The job's own message tells of its pod, if that job is one of trimtab's.
            is_told, pods = failure_in(state.message), await ctx.client.list(Pod, labels=labels)
            cause = "" if is_told else await failure_of(live, pods, ctx.client) or trouble
            why = "; ".join(filter(None, [state.message or "the job has failed", cause]))
            # The curves show what led to the failure, though the Trial will have no result.
            with suppress(InvalidTrial):
                await read_metrics(job, _masters(job, pods), ctx)
            await _end(trial, "Failed", _reason("TrialFailed", state), why, ctx)
            return None
        if live and state.type == "Running":
            await keep_first_failure(live, pods, ctx.client)
        reading = await read_metrics(job, _masters(job, pods), ctx)
        if state.type == "Succeeded":
            return await _conclude(trial, state, reading, ctx)
        stop = "it meets its rules" if should_stop(trial) else trial.metadata.annotations.get(PRUNE)
        if kill is not None:
            await _end(trial, "Killed", "TrialKilled", kill, ctx)
        elif stop and not (reading.is_whole or reading.has_more):
            await _end(trial, "EarlyStopped", "TrialEarlyStopped", stop, ctx)
        else:
            held = _HELD if live and _has(live, job.provider.suspension) else ""
            _note_running(trial, held or trouble or reading.trouble, ctx)
            report_refusal(trial, await refusal(live, ctx) if live else "", ctx)
            may_stop = trial.spec.early_stopping_rules or FIRST_RUNG in trial.metadata.annotations
            usual = _WITH_RULES_SECONDS if may_stop else _POLL_SECONDS
            return 0 if reading.has_more else usual
        return None

    async def _create(self, job: TrialJob, ctx: Context) -> float:
        status = _status(job.trial)
        # The metrics of an earlier job that was deleted must not count for the new job.
        status.observation = status.collection = status.history = None
        await ctx.save_status()
        try:
            with showing_refusals(job.trial, ctx):
                await ctx.apply(job.build(self._image), create_only=True)
        except ApiError as error:
            if is_refused_for_good(error):
                raise InvalidTrial([f"spec.runSpec: {error}"]) from None
            raise
        report_refusal(job.trial, "", ctx)
        _note_running(job.trial, "", ctx)
        return _WITH_RULES_SECONDS


def _status(trial: Trial) -> TrialStatus:
    assert trial.status
    return trial.status


def _state(job: TrialJob, live: Resource) -> JobState:
    try:
        return job.state(live.to_dict())
    except ValueError as error:
        return JobState("Failed", message=f"{live.kind} {live.name}: {error}")


def _masters(job: TrialJob, pods: list[Pod]) -> list[Pod]:
    masters = [pod for pod in pods if job.is_master(pod.metadata.labels)]
    containers = [each.to_dict() for pod in masters for each in pod.spec.containers]
    if masters and not job.provider.training_container(job.trial, containers):
        name = job.trial.spec.primary_container_name
        raise InvalidTrial([f"spec.primaryContainerName: pod {masters[0].name} has no {name!r}"])
    return masters


def _note_running(trial: Trial, trouble: str, ctx: Context) -> None:
    message = "; ".join(filter(None, ["the Trial is running", trouble, *ambiguities(trial)]))
    mark(_status(trial), "Running", "TrialRunning", message, ctx.now())


async def _conclude(trial: Trial, state: JobState, reading: Reading, ctx: Context) -> float | None:
    collection = _status(trial).collection
    assert collection
    if reading.has_more:
        return 0
    collection.job_succeeded_at = collection.job_succeeded_at or ctx.now()
    left = seconds_left(collection.job_succeeded_at, _METRICS_SECONDS, ctx)
    if left and left > 0 and not reading.is_whole:
        return min(left, _WITH_RULES_SECONDS) if reading.trouble else left
    name, unclear = trial.spec.objective.objective_metric_name, ambiguities(trial)
    if value := value_of(trial):
        message = "; ".join([f"{name} is {value}", *unclear])
        await _end(trial, "Succeeded", _reason("TrialSucceeded", state), message, ctx)
    else:
        why = reading.trouble or ("" if collection.cursors else "no pod is a master")
        parts = [f"the job has succeeded, and reported no {name}", why, *unclear]
        message = "; ".join(filter(None, parts))
        await _end(trial, "MetricsUnavailable", _reason("MetricsUnavailable", state), message, ctx)
    return None


def _reason(own: str, state: JobState) -> str:
    return f"{own}. Job reason: {state.reason[:128]}" if state.reason else own


async def _end(trial: Trial, type: str, reason: str, message: str, ctx: Context) -> None:
    status = _status(trial)
    if type == "Failed":
        status.observation = status.collection = None
    elif status.collection:
        status.collection.cursors = []
    finish(status, "Trial", type, reason, message, ctx.now())
    await ctx.save_status()
    ctx.event(f"Trial{type}", message, warning=type in ("Failed", "MetricsUnavailable"))


def _has(live: Resource, patch: Json | None) -> bool:
    return patch is not None and overlaid(body := live.to_dict(), patch) == body


async def _tidy(job: TrialJob, live: Resource, ctx: Context) -> None:
    """Delete the job, or keep it with no pod running."""
    runs = _state(job, live).type == "Running"
    patch = job.provider.suspension if runs else job.clean_up()
    if not job.trial.spec.retain_run or patch is None:
        await remove(live, ctx)
        return
    is_left_to_kueue = runs and await withdraw(live, ctx)
    if not (is_left_to_kueue or _has(live, patch)):
        # The job's kind may treat the patched fields as immutable.
        with suppress(Invalid):
            await ctx.client.patch(live, patch)
