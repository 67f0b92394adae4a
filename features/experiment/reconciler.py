"""Keeps an Experiment's Trials within its budget. They are all the state that a search has."""

import asyncio
from itertools import count
from typing import Any

from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.katib.v1beta1 import EXPERIMENT_LABEL, Experiment, ExperimentStatus, Trial
from trimtab.controller import Context, Result, TerminalError
from trimtab.features.causes.refused_children import showing_refusals
from trimtab.features.causes.refused_pods import report_refusal, reported_refusal
from trimtab.features.children import remove
from trimtab.features.naming import find_named
from trimtab.features.shared import FULL_IMAGE
from trimtab.features.trial.conditions import begin, finish, mark
from trimtab.features.trial.reconciler import KILL
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.trials.experiment import check, index_of, new_trial, template_in
from trimtab.plugins.trials.halving import PRUNE, laggards
from trimtab.plugins.trials.limits import trial_problems
from trimtab.plugins.trials.observation import result_of
from trimtab.plugins.trials.progress import MAX_TRIALS_REACHED, Progress, Verdict

NO_TEMPLATE = "TemplateNotFound"
_TEMPLATE_SECONDS = 10
# The most Trials that one run makes, so that a huge parallelTrialCount holds up no other search.
_MOST_AT_ONCE = 20


class ExperimentReconciler:
    def __init__(self, registry: ProviderRegistry) -> None:
        self._registry = registry

    async def reconcile(self, experiment: Experiment, ctx: Context) -> Result | None:
        if experiment.metadata.deletion_timestamp:
            return None
        status = experiment.status = experiment.status or ExperimentStatus()
        begin(status, "Experiment", ctx.now())
        everyone = sorted(await ctx.children(Trial), key=index_of)
        trials = [each for each in everyone if not each.metadata.deletion_timestamp]
        await _label(experiment, trials, ctx)
        _resume_if_asked(experiment, ctx)
        if end := experiment.end:
            # The Experiment's status stays as it ended, even when Trials are deleted.
            await _kill([each for each in trials if not each.end], end.message, ctx)
            return None
        result, progress = None, Progress(experiment.spec, trials)
        try:
            check(experiment, experiment.spec.trial_template.trial_spec, self._registry)
            if not (verdict := progress.verdict):
                await _prune(experiment, trials, ctx)
                with showing_refusals(experiment, ctx):
                    result = await self._advance(experiment, everyone, trials, progress, ctx)
        except TerminalError as error:
            verdict = Verdict("Failed", "ExperimentInvalid", str(error))
        if trials != progress.trials:
            progress = Progress(experiment.spec, trials)
        progress.write_to(status)
        refusals = filter(None, map(reported_refusal, progress.active))
        report_refusal(experiment, next(refusals, ""), ctx)
        if verdict:
            await _conclude(experiment, verdict, progress, ctx)
        return result

    async def _advance(
        self,
        experiment: Experiment,
        everyone: list[Trial],
        trials: list[Trial],
        progress: Progress,
        ctx: Context,
    ) -> Result | None:
        """Make and delete Trials to fit the budget, and update the list `trials` to match."""
        status = experiment.status
        assert status
        # A Trial that is being deleted still has its pods, so it counts against the budget.
        going = len(everyone) - len(trials)
        lacking = progress.wanted - len(progress.active) - going
        for surplus in progress.active[progress.wanted :]:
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
        taken = set(map(index_of, everyone))
        free = (index for index in count() if index not in taken)
        for _ in range(min(lacking, _MOST_AT_ONCE)):
            point = await asyncio.to_thread(_next_point, experiment, trials)
            trial = new_trial(experiment, body, next(free), point, trials)
            if _is_read_by_its_job(trial):
                trial.spec.labels[EXPERIMENT_LABEL] = trial.metadata.labels.pop(EXPERIMENT_LABEL)
            trials.append(await ctx.apply(trial, create_only=True))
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


def _next_point(experiment: Experiment, trials: list[Trial]) -> dict[str, str]:
    try:
        from trimtab.plugins.trials.search import Past, next_point

        past = []
        for trial in trials:
            point = {each.name: each.value for each in trial.spec.parameter_assignments}
            past.append(Past(point, result_of(trial), not trial.end))
        return next_point(experiment.spec, past, experiment.metadata.uid or "")
    except ImportError as error:
        needs = f"{FULL_IMAGE}, or the extra trimtab[tuning]"
        raise TerminalError(f"spec.algorithm: the manager needs {needs}: {error}") from None


def _is_read_by_its_job(trial: Trial) -> bool:
    """Kubeflow's SDK lists Trials by the label, and fails on one with no TrainJob yet."""
    return bool(trial.spec.retain_run) and trial.spec.run_spec.get("kind") == "TrainJob"


async def _label(experiment: Experiment, trials: list[Trial], ctx: Context) -> None:
    for trial in trials:
        is_seen = trial.end or trial.condition("Running")
        if is_seen and EXPERIMENT_LABEL not in trial.metadata.labels:
            labels = {EXPERIMENT_LABEL: experiment.name}
            await ctx.client.patch(trial, {"metadata": {"labels": labels}})


async def _withdraw(trial: Trial, ctx: Context) -> None:
    # The patch conflicts if the Trial changed since it was read, as it may have a result by now.
    version = {"resourceVersion": trial.metadata.resource_version}
    why = {"annotations": {KILL: "the Experiment's budget was lowered"}}
    await remove(await ctx.client.patch(trial, {"metadata": version | why}), ctx)


async def _prune(experiment: Experiment, trials: list[Trial], ctx: Context) -> None:
    for trial, why in laggards(experiment.spec, trials):
        if PRUNE not in trial.metadata.annotations:
            await ctx.client.patch(trial, {"metadata": {"annotations": {PRUNE: why}}})


async def _kill(trials: list[Trial], why: str, ctx: Context) -> None:
    for trial in trials:
        if KILL not in trial.metadata.annotations:
            message = f"the Experiment has ended: {why}"[:256]
            await ctx.client.patch(trial, {"metadata": {"annotations": {KILL: message}}})


async def _conclude(
    experiment: Experiment, verdict: Verdict, progress: Progress, ctx: Context
) -> None:
    """End the Experiment once no Trial is active, so that its end shows the final counts."""
    status = experiment.status
    assert status
    await _kill(progress.active, verdict.message, ctx)
    if not progress.active:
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
