"""Runs Experiments: searches for the best parameters, by Trials."""

from dataclasses import replace

from trimtab.apis import Resource
from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.katib.v1beta1 import EXPERIMENT_LABEL, Experiment, Trial
from trimtab.controller import Client, Controller, TrimtabError, Uncached, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Location, Rendering, Shared, trial
from trimtab.features.causes.refused_pods import reported_refusal
from trimtab.features.experiment.reconciler import ExperimentReconciler
from trimtab.features.experiment.summary import summarize
from trimtab.features.ownership import DEFINITION_METADATA, StandIn, stand_in_validator
from trimtab.features.registry import outputs_of
from trimtab.features.sharing import WORKERS
from trimtab.features.trial.settings import Settings
from trimtab.plugins.trials.experiment import check, sample_trial, template_in
from trimtab.plugins.trials.observation import rungs_of, state_of


def _parts(shared: Shared) -> list[Part]:
    registry = shared.settings(Settings).providers()
    controller = Controller(
        Experiment,
        StandIn(ExperimentReconciler(registry).reconcile),
        owns=[Watch(Trial, when=lambda old, new: _news(old) != _news(new))],
        reads=[DEFINITION_METADATA, Uncached(ConfigMap)],
        **WORKERS,
    )

    def validate(experiment: Experiment) -> None:
        check(experiment, experiment.spec.trial_template.trial_spec, registry)

    return [controller, stand_in_validator(Experiment, validate)]


def _news(trial: Trial) -> object:
    return state_of(trial), reported_refusal(trial), rungs_of(trial)


def _render(experiment: Resource, rendering: Rendering) -> list[Resource]:
    """A Trial with each parameter's first value, and its job."""
    assert isinstance(experiment, Experiment)
    given = experiment.spec.trial_template
    body, source = given.trial_spec, given.config_map
    for each in rendering.objects:
        if source and isinstance(each, ConfigMap) and each.name == source.config_map_name:
            body = template_in(experiment, each.data)
    check(experiment, body, trial.any_kinds(body or {}))
    if body is None:
        rendering.notes.append("its template is not checked; give the ConfigMap's file too")
        return []
    sample = sample_trial(experiment, body)
    return [sample, *trial.render(sample, rendering)]


async def _outputs(experiment: Resource, client: Client) -> list[Location]:
    """Those of the best Trial. What another Trial mounts too may hold that Trial's files."""
    assert isinstance(experiment, Experiment)
    optimal = experiment.status.current_optimal_trial if experiment.status else None
    if not (optimal and (best := optimal.best_trial_name)):
        raise TrimtabError(f"Experiment {experiment.name} has no Trial with a result")
    own = await outputs_of(await client.get(Trial, best), client)
    trials = await client.list(Trial, labels={EXPERIMENT_LABEL: experiment.name})
    other = next((each for each in trials if each.name != best), None)
    shared = await outputs_of(other, client) if other else []
    if own and all(each in shared for each in own):
        problem = f"the Trials of Experiment {experiment.name} all mount the same folders"
        fix = f"give each a subPath, or say which files are the best one's, as trial/{best}:PATH"
        raise TrimtabError(f"{problem}; {fix}")
    return [replace(each, is_output=False) if each in shared else each for each in own]


feature = Feature(
    factory=_parts,
    kinds=[Experiment],
    render=_render,
    outputs=_outputs,
    summarize=summarize,
    settings=Settings,
)
