"""The kinds of runtime that a TrainJob's `runtimeRef` can name."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import (
    AnyRuntime,
    ClusterTrainingRuntime,
    RuntimeRef,
    Trainer,
    TrainingRuntime,
    TrainJob,
)
from trimtab.runtimes import annotations, overrides, patches
from trimtab.runtimes.errors import in_runtime, refuse
from trimtab.runtimes.framework import Framework
from trimtab.runtimes.info import MAIN_CONTAINERS, TRAINER, Info, PodSet


@dataclass(frozen=True)
class Runtime:
    """One kind of runtime. Methods take an object of that kind."""

    kind: type[TrainingRuntime] | type[ClusterTrainingRuntime]
    framework: Framework

    def problems(self, runtime: AnyRuntime) -> Iterator[str]:
        """Why no job can use the runtime. Each problem starts with the path of a field."""
        yield from annotations.problems(runtime.metadata.annotations)
        yield from self.framework.target_problems(runtime)
        yield from _role_problems(runtime)

    def new_objects(
        self, job: TrainJob, runtime: AnyRuntime, *, has_first_rules: bool = False
    ) -> list[Resource]:
        """What the job becomes, with its workload last. Raises `InvalidTrainJob`."""
        refuse(in_runtime(job, problem) for problem in self.problems(runtime))
        refuse(chain(job_problems(job), patches.problems(runtime.spec.template, job)))
        info = _info(job.model_copy(deep=True), runtime.model_copy(deep=True))
        info.has_first_rules = has_first_rules
        refuse(overrides.problems(info))
        refuse(self.framework.validate(info))
        return self.framework.build(info)


class RuntimeRegistry:
    """Finds the `Runtime` for a reference. By default it uses the installed plugins."""

    def __init__(self, framework: Framework | None = None) -> None:
        self.framework = framework or Framework.installed()
        kinds = (ClusterTrainingRuntime, TrainingRuntime)
        self.runtimes = [Runtime(kind, self.framework) for kind in kinds]

    def find(self, reference: RuntimeRef) -> Runtime | None:
        for runtime in self.runtimes:
            own = runtime.kind.resource_type
            if (own.kind, own.group) == (reference.kind, reference.api_group):
                return runtime
        return None


def job_problems(job: TrainJob) -> Iterator[str]:
    """The problems of a job that do not depend on its runtime."""
    yield from annotations.problems(job.metadata.annotations)
    if annotations.TARGET in job.metadata.annotations:
        yield f"{annotations.path(annotations.TARGET)}: belongs on the runtime"


def _info(job: TrainJob, runtime: AnyRuntime) -> Info:
    template = patches.patched(runtime.spec.template, job)
    metadata = ObjectMeta(name=job.name, namespace=job.metadata.namespace)
    metadata.labels.update(template.metadata.labels)
    metadata.annotations.update(template.metadata.annotations)
    jobset = JobSet(metadata=metadata, spec=template.spec)
    pod_sets = [
        PodSet(each, count=max(each.template.spec.parallelism or 1, 1))
        for each in jobset.spec.replicated_jobs
    ]
    info = Info(job, runtime, job.spec.trainer or Trainer(), jobset, pod_sets)
    if runtime.spec.ml_policy and (trainer := info.pod_set(TRAINER)):
        trainer.count = runtime.spec.ml_policy.num_nodes or 1
    return info


def _role_problems(runtime: AnyRuntime) -> Iterator[str]:
    seen = set()
    for index, replicated in enumerate(runtime.spec.template.spec.replicated_jobs):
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
