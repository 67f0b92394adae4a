"""Keeps an Experiment's Trials within its budget. They are all the state that a search has."""

import asyncio
from itertools import count
from typing import Any

from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.katib.v1beta1 import (
    EXPERIMENT_LABEL,
    Experiment,
    ExperimentStatus,
    OptimalTrial,
    Trial,
)
from trimtab.controller import Context, Result, TerminalError
from trimtab.features.causes.refused_children import showing_refusals
from trimtab.features.causes.refused_pods import report_refusal
from trimtab.features.children import remove
from trimtab.features.experiment.children import Child
from trimtab.features.memos import Digests
from trimtab.features.naming import find_named
from trimtab.features.shared import FULL_IMAGE
from trimtab.features.trial.conditions import begin, finish, mark
from trimtab.features.trial.reconciler import KILL
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.trials.experiment import check, new_trial, template_in
from trimtab.plugins.trials.halving import PRUNE, laggards
from trimtab.plugins.trials.limits import trial_problems
from trimtab.plugins.trials.progress import MAX_TRIALS_REACHED, Progress, Verdict
from trimtab.plugins.trials.record import Record

NO_TEMPLATE = "TemplateNotFound"
_TEMPLATE_SECONDS = 10
# The most Trials that one run makes, so that a huge parallelTrialCount holds up no other search.
_MOST_AT_ONCE = 20


class ExperimentReconciler:
    def __init__(self, registry: ProviderRegistry) -> None:
        self._registry, self._trials = registry, Digests(Trial, Child.of)

    async def reconcile(self, experiment: Experiment, ctx: Context) -> Result | None:
        if experiment.metadata.deletion_timestamp:
            return None
        status = experiment.status = experiment.status or ExperimentStatus()
        begin(status, "Experiment", ctx.now())
        everyone = sorted(await self._trials.of(experiment, ctx), key=lambda e: e.record.index)
        trials = [each for each in everyone if not each.is_going]
        await _label(experiment, trials, ctx)
        _resume_if_asked(experiment, ctx)
        if end := experiment.end:
            # The Experiment's status stays as it ended, even when Trials are deleted.
            await _kill(_active(trials), end.message, ctx)
            return None
        result, progress = None, Progress(experiment.spec, _records(trials))
        try:
            check(experiment, experiment.spec.trial_template.trial_spec, self._registry)
            if not (verdict := progress.verdict):
                await _prune(experiment, trials, ctx)
                with showing_refusals(experiment, ctx):
                    result = await self._advance(experiment, everyone, trials, progress, ctx)
        except TerminalError as error:
            verdict = Verdict("Failed", "ExperimentInvalid", str(error))
        if (records := _records(trials)) != progress.trials:
            progress = Progress(experiment.spec, records)
        progress.write_to(status)
        await _show_best(status, progress, ctx)
        active = _active(trials)
        report_refusal(experiment, next((e.refusal for e in active if e.refusal), ""), ctx)
        if verdict:
            await _conclude(experiment, verdict, active, ctx)
        return result

    async def _advance(
        self,
        experiment: Experiment,
        everyone: list[Child],
        trials: list[Child],
        progress: Progress,
        ctx: Context,
    ) -> Result | None:
        """Make and delete Trials to fit the budget, and update the list `trials` to match."""
        status = experiment.status
        assert status
        # A Trial that is being deleted still has its pods, so it counts against the budget.
        going = len(everyone) - len(trials)
        lacking = progress.wanted - len(progress.active) - going
        for surplus in _active(trials)[progress.wanted :]:
            await _withdraw(surplus, ctx)
            trials.remove(surplus)
        body = await self._template(experiment, ctx) if lacking > 0 else {}
        if body is None:
            mark(status, "Running", NO_TEMPLATE, _no_template(experiment), ctx.now())
            ctx.event(NO_TEMPLATE, _no_template(experiment), warning=True)
            return Result(requeue_after=_TEMPLATE_SECONDS)
        mark(status, "Running", "ExperimentRunning", "the Experiment is running", ctx.now())
        if lacking > 0:
            for problem in trial_problems(experiment, body, len(everyone) + 1):
                raise TerminalError(problem)
        taken = {each.record.index for each in everyone}
        free = (index for index in count() if index not in taken)
        for _ in range(min(lacking, _MOST_AT_ONCE)):
            records = _records(trials)
            point = await asyncio.to_thread(_next_point, experiment, records)
            trial = new_trial(experiment, body, next(free), point, records)
            if _is_read_by_its_job(trial):
                trial.spec.labels[EXPERIMENT_LABEL] = trial.metadata.labels.pop(EXPERIMENT_LABEL)
            trials.append(Child.of(await ctx.apply(trial, create_only=True)))
        return Result(requeue_after=0) if lacking > _MOST_AT_ONCE else None

    async def _template(self, experiment: Experiment, ctx: Context) -> dict[str, Any] | None:
        given = experiment.spec.trial_template
        if given.config_map is None:
            return given.trial_spec
        found = await find_named(ctx.client, ConfigMap, given.config_map.config_map_name)
        body = template_in(experiment, found.data if found else {})
        check(experiment, body, self._registry)
        return body


def _no_template(experiment: Experiment) -> str:
    source = experiment.spec.trial_template.config_map
    assert source
    return f"waiting for the key {source.template_path!r} of ConfigMap {source.config_map_name!r}"


def _next_point(experiment: Experiment, trials: list[Record]) -> dict[str, str]:
    try:
        from trimtab.plugins.trials.search import Past, next_point

        past = [Past(each.point, each.result, each.is_active) for each in trials]
        return next_point(experiment.spec, past, experiment.metadata.uid or "")
    except ImportError as error:
        needs = f"{FULL_IMAGE}, or the extra trimtab[tuning]"
        raise TerminalError(f"spec.algorithm: the manager needs {needs}: {error}") from None


def _is_read_by_its_job(trial: Trial) -> bool:
    """Kubeflow's SDK lists Trials by the label, and fails on one with no TrainJob yet."""
    return bool(trial.spec.retain_run) and trial.spec.run_spec.get("kind") == "TrainJob"


def _records(trials: list[Child]) -> list[Record]:
    return [each.record for each in trials]


def _active(trials: list[Child]) -> list[Child]:
    return [each for each in trials if each.record.is_active]


async def _show_best(status: ExperimentStatus, progress: Progress, ctx: Context) -> None:
    best = await ctx.client.find(Trial, progress.best.name) if progress.best else None
    if best and best.status:
        status.current_optimal_trial = OptimalTrial(
            best_trial_name=best.name,
            parameter_assignments=best.spec.parameter_assignments,
            observation=best.status.observation,
        )


async def _label(experiment: Experiment, trials: list[Child], ctx: Context) -> None:
    for trial in trials:
        if not trial.is_labelled and trial.record.state != "Pending":
            await trial.patch_metadata(ctx, labels={EXPERIMENT_LABEL: experiment.name})


async def _withdraw(trial: Child, ctx: Context) -> None:
    # The patch conflicts if the Trial changed since it was read, as it may have a result by now.
    version, why = trial.resource_version, {KILL: "the Experiment's budget was lowered"}
    await remove(await trial.patch_metadata(ctx, resourceVersion=version, annotations=why), ctx)


async def _prune(experiment: Experiment, trials: list[Child], ctx: Context) -> None:
    reasons = {each.name: why for each, why in laggards(experiment.spec, _records(trials))}
    for trial in _active(trials):
        if (why := reasons.get(trial.record.name)) and not trial.is_pruned:
            await trial.patch_metadata(ctx, annotations={PRUNE: why})


async def _kill(trials: list[Child], why: str, ctx: Context) -> None:
    for trial in trials:
        if not trial.is_killed:
            message = f"the Experiment has ended: {why}"[:256]
            await trial.patch_metadata(ctx, annotations={KILL: message})


async def _conclude(
    experiment: Experiment, verdict: Verdict, active: list[Child], ctx: Context
) -> None:
    """End the Experiment once no Trial is active, so that its end shows the final counts."""
    status = experiment.status
    assert status
    await _kill(active, verdict.message, ctx)
    if not active:
        finish(status, "Experiment", verdict.type, verdict.reason, verdict.message, ctx.now())
        await ctx.save_status()
        ctx.event(verdict.reason, verdict.message, warning=verdict.type == "Failed")


def _resume_if_asked(experiment: Experiment, ctx: Context) -> None:
    spec, status, end = experiment.spec, experiment.status, experiment.end
    if not (status and end and end.reason == MAX_TRIALS_REACHED):
        return
    if spec.max_trial_count and spec.max_trial_count <= (status.trials or 0):
        return
    if spec.resume_policy == "Never":
        ctx.event("NotResumed", "maxTrialCount was raised, but resumePolicy is Never", warning=True)
        return
    status.conditions = [each for each in status.conditions if each.type != end.type]
    status.completion_time = None
    mark(status, "Restarting", "ExperimentRestarting", "maxTrialCount was raised", ctx.now())
