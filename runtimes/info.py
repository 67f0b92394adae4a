"""What plugins work on while a TrainJob is turned into objects."""

from dataclasses import dataclass, field

from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import Container, PodTemplateSpec, ResourceRequirements
from trimtab.apis.jobset.v1alpha2 import JobSet, ReplicatedJob
from trimtab.apis.trainer.v1alpha1 import (
    ANCESTOR_LABEL,
    AnyRuntime,
    MLPolicy,
    PodGroupPolicy,
    Trainer,
    TrainJob,
)
from trimtab.runtimes.merging import merged_resources

TRAINER = "trainer"
DATASET_INITIALIZER = "dataset-initializer"
MODEL_INITIALIZER = "model-initializer"
NODE = "node"
# By ancestor, the container that a TrainJob's settings are for.
MAIN_CONTAINERS = {
    TRAINER: NODE,
    DATASET_INITIALIZER: DATASET_INITIALIZER,
    MODEL_INITIALIZER: MODEL_INITIALIZER,
}


@dataclass
class PodSet:
    """The pods of one replicated job. Changes to `template` go straight into the JobSet."""

    replicated_job: ReplicatedJob
    count: int
    """The number of pods in each Job of the replicated job."""
    least: int | None = None
    """How many pods are enough to start, if not all are needed."""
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
        """The container that its ancestor calls for, and with no ancestor the one named `node`."""
        name = MAIN_CONTAINERS.get(self.ancestor or "", NODE)
        return next(each for each in self.template.spec.containers if each.name == name)


@dataclass
class Info:
    """One build's state. `jobset` starts as the runtime's template with the job's patches."""

    job: TrainJob
    runtime: AnyRuntime
    trainer: Trainer
    """The job's `spec.trainer`, or an empty one. After the first phase it is laid over the
    trainer's container, so a plugin that wraps the command changes it here.
    """
    jobset: JobSet
    pod_sets: list[PodSet]
    has_first_rules: bool = False
    """Whether the job began under the first release, which replaced a runtime's resources and
    variables. Such a job resumes as it began.
    """

    @property
    def ml_policy(self) -> MLPolicy:
        return self.runtime.spec.ml_policy or MLPolicy()

    @property
    def pod_group_policy(self) -> PodGroupPolicy:
        return self.runtime.spec.pod_group_policy or PodGroupPolicy()

    @property
    def policies(self) -> list[str]:
        """The policies that the runtime switches on, by their paths under its `spec`."""
        frameworks = [f"mlPolicy.{name}" for name in self.ml_policy.frameworks]
        gangs = [name for name, policy in self.pod_group_policy if policy is not None]
        return frameworks + [f"podGroupPolicy.{name}" for name in gangs]

    def annotation(self, key: str) -> str | None:
        """The job's annotation, or else the runtime's."""
        return self.job.metadata.annotations.get(key, self.runtime.metadata.annotations.get(key))

    def pod_set(self, ancestor: str) -> PodSet | None:
        return next((each for each in self.pod_sets if each.ancestor == ancestor), None)

    def resources_of(self, nodes: PodSet) -> ResourceRequirements:
        """The job's `resourcesPerNode`, laid over what the runtime gives those pods."""
        asked, given = self.trainer.resources_per_node, nodes.container.resources
        if not (asked and (asked.requests or asked.limits or asked.claims)):
            return given
        return asked if self.has_first_rules else merged_resources(given, asked)

    def child_metadata(self, suffix: str = "") -> ObjectMeta:
        """Metadata for an object named `<job>-<suffix>`, or `<job>` if there is no suffix."""
        name = f"{self.job.name}-{suffix}" if suffix else self.job.name
        return ObjectMeta(name=name, namespace=self.job.metadata.namespace)
