"""The kinds of runtime that a TrainJob's `runtimeRef` can name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.jobset.validation import problems as jobset_problems
from trimtab.apis.trainer.v1alpha1 import (
    ClusterTrainingRuntime,
    MLPolicy,
    PodGroupPolicy,
    RuntimeRef,
    TrainingRuntime,
    TrainingRuntimeSpec,
    TrainJob,
)
from trimtab.controller.errors import TerminalError
from trimtab.runtimes import patches
from trimtab.runtimes.framework import Framework
from trimtab.runtimes.info import MAIN_CONTAINERS, TRAINER, Info, PodSet


class InvalidTrainJob(TerminalError):
    """The job cannot run with its runtime. The text names each field at fault."""


@dataclass(frozen=True)
class Runtime:
    """One kind of runtime. Methods take the `spec` of an object of that kind."""

    kind: type[TrainingRuntime] | type[ClusterTrainingRuntime]
    framework: Framework

    def info(self, job: TrainJob, spec: TrainingRuntimeSpec) -> Info:
        """The start of a build. It shares nothing with the arguments."""
        job, spec = job.model_copy(deep=True), spec.model_copy(deep=True)
        template = patches.patched(spec.template, job)
        metadata = ObjectMeta(name=job.name, namespace=job.metadata.namespace)
        metadata.labels.update(template.metadata.labels)
        metadata.annotations.update(template.metadata.annotations)
        jobset = JobSet(metadata=metadata, spec=template.spec)
        pod_sets = [
            PodSet(each, count=each.template.spec.parallelism or 1)
            for each in jobset.spec.replicated_jobs
        ]
        gang = spec.pod_group_policy or PodGroupPolicy()
        info = Info(job, jobset, spec.ml_policy or MLPolicy(), gang, pod_sets)
        if spec.ml_policy and (trainer := info.pod_set(TRAINER)):
            trainer.count = spec.ml_policy.num_nodes or 1
        return info

    def new_objects(self, job: TrainJob, spec: TrainingRuntimeSpec) -> list[Resource]:
        """What the job becomes. Raises `InvalidTrainJob`."""
        _refuse(_in_runtime(job, runtime_problems(spec)))
        _refuse(patches.problems(spec.template, job))
        info = self.info(job, spec)
        _refuse(self.framework.validate(info))
        objects = self.framework.build(info)
        for problem in jobset_problems(info.jobset):
            # The JobSet has the job's name, and the rest from the runtime.
            is_name = problem.startswith("metadata.name")
            _refuse([problem] if is_name else _in_runtime(job, [f"spec.template.{problem}"]))
        return objects

    def update_status(self, job: TrainJob, children: Sequence[Resource], now: datetime) -> None:
        self.framework.update_status(job, children, now)


class RuntimeRegistry:
    """Finds the `Runtime` for a reference. By default it uses the installed plugins."""

    def __init__(self, framework: Framework | None = None) -> None:
        self._framework = framework or Framework.installed()
        self._runtimes = {
            (kind.resource_type.kind, kind.resource_type.group): Runtime(kind, self._framework)
            for kind in (ClusterTrainingRuntime, TrainingRuntime)
        }

    def find(self, reference: RuntimeRef) -> Runtime | None:
        return self._runtimes.get((reference.kind, reference.api_group))

    @property
    def reads(self) -> list[type[Resource]]:
        """The kinds of runtime, for a controller to watch."""
        return [runtime.kind for runtime in self._runtimes.values()]

    @property
    def owns(self) -> list[type[Resource]]:
        """The kinds that jobs become, for a controller to watch."""
        return self._framework.owns


def runtime_problems(spec: TrainingRuntimeSpec) -> Iterator[str]:
    """Why no job can use a runtime. Each starts with the path of a field."""
    seen = set()
    for index, replicated in enumerate(spec.template.spec.replicated_jobs):
        path = f"spec.template.spec.replicatedJobs[{index}]"
        ancestor = PodSet(replicated, count=1).ancestor
        if ancestor not in MAIN_CONTAINERS:
            continue
        if ancestor in seen:
            yield f"{path}: an earlier job is the {ancestor} already"
        seen.add(ancestor)
        if replicated.replicas != 1:
            yield f"{path}.replicas: must be 1 for the {ancestor}"
        containers = replicated.template.spec.template.spec.containers
        if MAIN_CONTAINERS[ancestor] not in [each.name for each in containers]:
            yield f"{path}: the {ancestor} needs a container named {MAIN_CONTAINERS[ancestor]!r}"


def _in_runtime(job: TrainJob, problems: Iterable[str]) -> list[str]:
    reference = job.spec.runtime_ref
    return [f"spec.runtimeRef: {reference.kind} {reference.name}: {each}" for each in problems]


def _refuse(problems: Iterable[str]) -> None:
    if text := "; ".join(problems):
        raise InvalidTrainJob(text)
