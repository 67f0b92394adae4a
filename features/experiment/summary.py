"""An Experiment for `trimtab status` and `trimtab ui`."""

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.katib.v1beta1 import Experiment, ExperimentStatus, Objective, OptimalTrial
from trimtab.features.causes.refused_children import BLOCKED
from trimtab.features.experiment.reconciler import NO_TEMPLATE
from trimtab.features.summary import Summary, Table, from_conditions, numbers
from trimtab.plugins.history import Points, curves_of
from trimtab.plugins.trials.observation import value_in
from trimtab.plugins.trials.progress import BEST


def summarize(experiment: Resource) -> Summary | None:
    assert isinstance(experiment, Experiment)
    summary, spec, status = from_conditions(experiment), experiment.spec, experiment.status
    if not (summary and status):
        return summary
    ended = (status.trials or 0) - (status.trials_pending or 0) - (status.trials_running or 0)
    waiting = first_true(experiment, "Running")
    state = experiment.end or first_true(experiment, BLOCKED)
    budget, best = spec.max_trial_count, status.current_optimal_trial
    metric, curve = f"best {spec.objective.objective_metric_name}", _best_so_far(status)
    return Summary(
        state=state.type if state else "Running",
        progress=f"{ended} of {budget} Trials" if budget else f"{ended} Trials",
        why=waiting.message if waiting and waiting.reason == NO_TEMPLATE else summary.why,
        metrics={metric: list(map(float, status.best_so_far))},
        done=summary.done or (min(ended / budget, 1) if budget else None),
        history={metric: curve} if curve else {},
        axis="trial",
        tables=[_best_trial(best, spec.objective)] if best and best.best_trial_name else [],
    )


def _best_so_far(status: ExperimentStatus) -> Points:
    if curve := curves_of(status.history).get(BEST):
        return curve
    # An Experiment from before there was a history has values spread evenly over its results.
    values = status.best_so_far
    results = max((status.trials_succeeded or 0) + (status.trials_early_stopped or 0), len(values))
    gaps = max(len(values) - 1, 1)
    return [(1 + i * (results - 1) // gaps, float(each)) for i, each in enumerate(values)]


def _best_trial(best: OptimalTrial, objective: Objective) -> Table:
    values = (
        (name, value_in(best.observation, objective, name)) for name in objective.metric_names
    )
    point = ((each.name, each.value) for each in best.parameter_assignments)
    facts = [("Trial", best.best_trial_name), *numbers(values).items(), *point]
    return Table(title="Best Trial", rows=[{"Name": name, "Value": value} for name, value in facts])
