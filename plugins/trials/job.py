"""A Trial's job: what is made, how it is judged, and which of its pods are read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pydantic import ValidationError

from trimtab.apis import Resource, Unstructured
from trimtab.apis.katib.v1beta1 import TRIAL_LABEL, Trial
from trimtab.apis.kueue.v1beta2 import queue_labels, without_queue_labels
from trimtab.apis.schema import problems_of
from trimtab.controller.errors import TerminalError
from trimtab.plugins.metrics import collectors
from trimtab.plugins.metrics.lines import is_number
from trimtab.plugins.providers import Additions, JobState, Provider, ProviderRegistry, UnknownKind
from trimtab.plugins.providers.provider import RUNNING, Json, state
from trimtab.plugins.providers.registry import Unprovided
from trimtab.plugins.trials.gjson import Expression
from trimtab.plugins.trials.limits import MOST_METRICS
from trimtab.runtimes.errors import listed
from trimtab.runtimes.sizes import ONE_OBJECT, as_json

# Pods carry the UID, since a new Trial may have the name of an old one whose pods still exist.
UID_LABEL = "trimtab.dev/trial-uid"

# All Trials of an Experiment have the same two conditions, and each reconcile needs them.
_expression = lru_cache(maxsize=64)(Expression)


class InvalidTrial(TerminalError):
    def __init__(self, problems: list[str]) -> None:
        super().__init__(listed(problems))
        self.problems = problems


@dataclass(frozen=True)
class TrialJob:
    trial: Trial
    provider: Provider

    @classmethod
    def of(cls, trial: Trial, registry: ProviderRegistry) -> "TrialJob":
        """Raises `InvalidTrial`."""
        body, found = trial.spec.run_spec, list(_problems(trial))
        try:
            provider = registry.get(str(body.get("apiVersion")), str(body.get("kind")))
        except UnknownKind as error:
            raise InvalidTrial([*found, f"spec.runSpec.kind: {error}"]) from None
        for field in ("success", "failure") if isinstance(provider, Unprovided) else ():
            if not getattr(trial.spec, f"{field}_condition"):
                found.append(f"spec.{field}Condition: required, as {body['kind']} has no provider")
        if found:
            raise InvalidTrial(found)
        return cls(trial, provider)

    @property
    def kind(self) -> type[Resource]:
        return untyped(self.provider.kind)

    @cached_property
    def source(self) -> collectors.Source:
        spec = self.trial.spec
        return collectors.source_of(spec.metrics_collector, spec.objective.metric_names)

    def build(self, image: str) -> Resource:
        """Raises `InvalidTrial`."""
        trial, own = self.trial, {TRIAL_LABEL: self.trial.name}
        own |= {UID_LABEL: trial.metadata.uid} if trial.metadata.uid else {}
        try:
            # The model turns a parameter's text into a number where the field is numeric.
            job = self.provider.kind.from_dict(trial.spec.run_spec).to_dict()
        except ValidationError as error:
            raise InvalidTrial([f"spec.runSpec.{each}" for each in problems_of(error)]) from None
        given = job.get("metadata", {})
        job["metadata"] = {
            "name": trial.name,
            "namespace": trial.metadata.namespace,
            "labels": queue_labels(trial.metadata.labels) | given.get("labels", {}) | own,
            "annotations": given.get("annotations"),
        }
        _hold_back_clean_up(job.get("spec"))
        labels = without_queue_labels(trial.metadata.labels) | trial.spec.labels | own
        env = {"KATIB_TRIAL_NAME": trial.name}
        pods = as_json(job).count(b'"containers":')
        what, added = "spec.runSpec: the labels and collectors of all pods", (labels, self.source)
        if found := list(ONE_OBJECT.problems(what, [(each, pods) for each in added])):
            raise InvalidTrial(found)
        try:
            additions = Additions(labels=labels, env=env, source=self.source, image=image)
            self.provider.mutate(trial, job, additions)
        except ValueError as error:
            raise InvalidTrial([f"spec.{error}"]) from None
        return self.kind.from_dict(job)

    def state(self, job: Json) -> JobState:
        """The Trial's success or failure condition replaces the provider's test for that end."""
        spec = self.trial.spec
        is_judged = spec.success_condition and spec.failure_condition
        own = RUNNING if is_judged else self.provider.status(job) or RUNNING
        if spec.failure_condition:
            if (found := _expression(spec.failure_condition).match(job)) is not None:
                return state("Failed", found)
        elif own.type == "Failed":
            return own
        if spec.success_condition:
            found = _expression(spec.success_condition).match(job)
            return RUNNING if found is None else state("Succeeded", found)
        return own if own.type == "Succeeded" else RUNNING

    def is_master(self, labels: Mapping[str, str]) -> bool:
        given = self.trial.spec.primary_pod_labels
        choices = [given] if given else self.provider.role_labels or [{}]
        return any(each.items() <= labels.items() for each in choices)

    def clean_up(self) -> Json:
        """A merge patch that restores the clean-up settings that `build` held back from the job."""
        spec = self.provider.kind.from_dict(self.trial.spec.run_spec).to_dict().get("spec")
        return {"spec": held} if (held := _hold_back_clean_up(spec)) else {}


def untyped(kind: type[Resource]) -> type[Resource]:
    own = kind.resource_type
    return Unstructured.of(own.api_version, own.kind, plural=own.plural)


def _hold_back_clean_up(spec: object) -> Json:
    """Remove and return what would delete the job or its logs before they are read."""
    if not isinstance(spec, dict):
        return {}
    names = ["ttlSecondsAfterFinished", *["cleanPodPolicy"] * (spec.get("cleanPodPolicy") == "All")]
    held = {name: spec.pop(name) for name in names if name in spec}
    inner = _hold_back_clean_up(spec.get("runPolicy"))
    return held | ({"runPolicy": inner} if inner else {})


def _problems(trial: Trial) -> Iterator[str]:
    spec, metadata = trial.spec, trial.spec.run_spec.get("metadata")
    yield from collectors.problems(spec.metrics_collector, "spec.metricsCollector")
    for field, text in (("success", spec.success_condition), ("failure", spec.failure_condition)):
        try:
            if text:
                _expression(text)
        except ValueError as error:
            yield f"spec.{field}Condition: {error}"
    for field in ("name", "namespace"):
        given = metadata.get(field) if isinstance(metadata, dict) else None
        if given not in (None, "", getattr(trial, field) or given):
            yield f"spec.runSpec.metadata.{field}: must be left out; the job gets the Trial's"
    further = len(spec.objective.additional_metric_names), len(spec.objective.metric_strategies) - 1
    if max(*further, len(spec.early_stopping_rules)) > MOST_METRICS:
        yield f"spec.objective: a Trial may have at most {MOST_METRICS} further metrics, and rules"
        return
    for index, rule in enumerate(spec.early_stopping_rules):
        if rule.name not in spec.objective.metric_names or not is_number(rule.value):
            yield f"spec.earlyStoppingRules[{index}]: needs a metric of the objective, and a number"
    if len(trial.name) > 63:
        yield "metadata.name: must fit a label's 63 characters"
