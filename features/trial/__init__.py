"""Runs Trials: one job each, and the metrics that it reports."""

from collections.abc import Iterator
from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Pod
from trimtab.apis.katib.v1beta1 import TRIAL_LABEL, Trial
from trimtab.controller import Client, ConfigError, Controller, Key, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Location, Rendering, Shared, Summary
from trimtab.features.causes.failures import RULES
from trimtab.features.causes.refused_children import BLOCKED
from trimtab.features.causes.refused_pods import JOBS_OF_JOBSETS, REFUSALS, reported_refusal
from trimtab.features.ownership import DEFINITION_METADATA, StandIn
from trimtab.features.registry import outputs_of
from trimtab.features.sharing import MORE_WORKERS
from trimtab.features.summary import numbers, trouble
from trimtab.features.trial.queue import WORKLOADS
from trimtab.features.trial.reconciler import KILL, TrialReconciler
from trimtab.features.trial.settings import Settings
from trimtab.plugins.history import curves_of
from trimtab.plugins.metrics.lines import is_number
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.trials.halving import PRUNE
from trimtab.plugins.trials.job import UID_LABEL, TrialJob, untyped
from trimtab.plugins.trials.observation import badness, result_of, state_of, value_of
from trimtab.runtimes.containers import DEFAULT_IMAGE

# A run's timeout, which also ends the reading of a log that stalls.
_TIMEOUT_SECONDS = 120


def _parts(shared: Shared) -> list[Part]:
    registry = shared.settings(Settings).providers()
    controller = Controller(
        # Storing how far a log is read causes no run, or a talkative job would be read nonstop.
        Watch(Trial, when=lambda old, new: _orders(old) != _orders(new)),
        StandIn(TrialReconciler(registry, shared.image).reconcile),
        owns=[Watch(untyped(kind), labels=UID_LABEL, optional=True) for kind in registry.kinds],
        reads=[DEFINITION_METADATA, REFUSALS, JOBS_OF_JOBSETS],
        watches=[Watch(Pod, labels=UID_LABEL, keys=_trial_of)],
        rules=[*RULES, WORKLOADS],
        **MORE_WORKERS,
        timeout=_TIMEOUT_SECONDS,
    )
    return [controller]


def _orders(trial: Trial) -> object:
    stops = [trial.metadata.annotations.get(each) for each in (KILL, PRUNE)]
    return trial.metadata.generation, stops, state_of(trial)


def _trial_of(pod: Pod) -> Iterator[Key]:
    if name := pod.metadata.labels.get(TRIAL_LABEL):
        yield Key(pod.namespace, name)


def render(trial: Resource, _: Rendering) -> list[Resource]:
    assert isinstance(trial, Trial)
    return [TrialJob.of(trial, any_kinds(trial.spec.run_spec)).build(DEFAULT_IMAGE)]


def any_kinds(job: dict[str, object]) -> ProviderRegistry:
    """With no manager to ask, the job's own kind is taken to be allowed."""
    group, _, version = str(job.get("apiVersion")).rpartition("/")
    with suppress(ConfigError):
        return ProviderRegistry.installed([f"{job.get('kind')}.{version}.{group}"])
    return ProviderRegistry.installed()


def _summarize(trial: Resource) -> Summary:
    assert isinstance(trial, Trial)
    objective, result = trial.spec.objective, result_of(trial)
    point = {each.name: each.value for each in trial.spec.parameter_assignments}
    shown = [
        f"{k}={f'{float(v):.4g}' if is_number(v) and '.' in v else v}" for k, v in point.items()
    ]
    values = numbers((name, value_of(trial, name)) for name in objective.metric_names)
    # The objective is first, even while it has no value and another metric has one.
    metrics: dict[str, list[float]] = {objective.objective_metric_name: []}
    metrics |= {name: [value] for name, value in values.items()}
    curves = curves_of(trial.status.history if trial.status else None)
    return Summary(
        state=BLOCKED if reported_refusal(trial) else state_of(trial),
        progress=" ".join(shown),
        why=trouble(trial, ["Failed", "MetricsUnavailable", BLOCKED]),
        metrics=metrics if values else {},
        rank=badness(objective, result) if result else None,
        done=1 if result else None,
        history={name: curves[name] for name in objective.metric_names if name in curves},
        parameters=point,
    )


async def _outputs(trial: Resource, client: Client) -> list[Location]:
    """The job is worked out anew, because it is deleted when the Trial ends."""
    return await outputs_of(render(trial, Rendering())[0], client)


feature = Feature(
    factory=_parts,
    kinds=[Trial],
    render=render,
    outputs=_outputs,
    summarize=_summarize,
    settings=Settings,
    # This is a public attribute of `Shared`, kept for compatibility.
    provides={"trial_kinds": lambda shared: shared.settings(Settings).kinds},
)
