"""Runs Experiments: searches for the best parameters, by Trials."""

from trimtab.apis import Resource
from trimtab.apis.core.v1 import ConfigMap
from trimtab.apis.katib.v1beta1 import Experiment, Trial
from trimtab.controller import Controller, Uncached, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Rendering, Shared, trial
from trimtab.features.causes.refused_pods import reported_refusal
from trimtab.features.experiment.reconciler import ExperimentReconciler
from trimtab.features.experiment.summary import summarize
from trimtab.features.ownership import DEFINITION_METADATA, StandIn, stand_in_validator
from trimtab.features.sharing import WORKERS
from trimtab.features.trial.settings import Settings
from trimtab.plugins.trials.experiment import check, sample_trial, template_in
from trimtab.plugins.trials.observation import rungs_of
from trimtab.plugins.trials.progress import state_of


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


feature = Feature(
    factory=_parts, kinds=[Experiment], render=_render, summarize=summarize, settings=Settings
)
