"""What plugins work on while a TrainJob is turned into objects."""

from dataclasses import dataclass, field

from trimtab.apis.core.v1 import Container, PodTemplateSpec
from trimtab.apis.jobset.v1alpha2 import JobSet, ReplicatedJob
from trimtab.apis.trainer.v1alpha1 import (
    ANCESTOR_LABEL,
    MLPolicy,
    PodGroupPolicy,
    Trainer,
    TrainJob,
)

TRAINER = "trainer"
DATASET_INITIALIZER = "dataset-initializer"
MODEL_INITIALIZER = "model-initializer"
# By ancestor, the container that a TrainJob's settings are for.
MAIN_CONTAINERS = {
    TRAINER: "node",
    DATASET_INITIALIZER: DATASET_INITIALIZER,
    MODEL_INITIALIZER: MODEL_INITIALIZER,
}


@dataclass
class PodSet:
    """The pods of one replicated job. Changes to `template` go straight into the JobSet."""

    replicated_job: ReplicatedJob
    count: int
    """Pods in each of its Jobs."""
    endpoints: list[str] = field(default_factory=list)
    """Each pod's DNS name, from the network phase on."""

    @property
    def name(self) -> str:
        return self.replicated_job.name

    @property
    def ancestor(self) -> str | None:
        return self.replicated_job.template.metadata.labels.get(ANCESTOR_LABEL)

    @property
    def template(self) -> PodTemplateSpec:
        return self.replicated_job.template.spec.template

    @property
    def container(self) -> Container:
        """The container that its ancestor calls for."""
        name = MAIN_CONTAINERS[self.ancestor or ""]
        return next(each for each in self.template.spec.containers if each.name == name)


@dataclass
class Info:
    """One build's state. `jobset` starts as the runtime's template with the job's patches."""

    job: TrainJob
    jobset: JobSet
    ml_policy: MLPolicy
    pod_group_policy: PodGroupPolicy
    pod_sets: list[PodSet]

    @property
    def trainer(self) -> Trainer:
        """The job's `spec.trainer`, or an empty one."""
        return self.job.spec.trainer or Trainer()

    @property
    def policies(self) -> list[str]:
        """The policies that the runtime switches on, by their paths under its `spec`."""
        gangs = [name for name, policy in self.pod_group_policy if policy is not None]
        return [f"mlPolicy.{name}" for name in self.ml_policy.frameworks] + [
            f"podGroupPolicy.{name}" for name in gangs
        ]

    def pod_set(self, ancestor: str) -> PodSet | None:
        return next((each for each in self.pod_sets if each.ancestor == ancestor), None)
