"""What a Trial needs to know about a kind of job. Jobs are in their wire form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeAlias

from trimtab.apis import Resource
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.plugins.metrics.collectors import Source, add_sidecar

Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class JobState:
    type: Literal["Running", "Succeeded", "Failed"]
    reason: str = ""
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Additions:
    """What the Trial needs in its job's pods."""

    labels: Mapping[str, str]
    env: Mapping[str, str]
    """Variables for the container that trains."""
    source: Source
    """If the source has a `path`, the container that trains needs a sidecar that runs `image`."""
    image: str

    def add_to(self, template: Json, main: Json | None) -> None:
        """Change a pod template, in which `main` is the container that trains, if one does."""
        metadata = template["metadata"] = template.get("metadata") or {}
        metadata["labels"] = {**(metadata.get("labels") or {}), **self.labels}
        if main is not None:
            self.set_env(main)
            if self.source.path:
                add_sidecar(template["spec"], main, self.source, self.image)

    def set_env(self, holder: Json) -> None:
        """Add the variables that the holder lacks, first, so that its own can refer to them."""
        own = holder.get("env") or ()
        names = {each.get("name") for each in own}
        added = [{"name": k, "value": v} for k, v in self.env.items() if k not in names]
        holder["env"] = [*added, *own]


class Provider(Protocol):
    @property
    def kind(self) -> type[Resource]: ...

    @property
    def role_labels(self) -> Sequence[Mapping[str, str]]:
        """A master pod matches one of these sets of labels. With no sets, every pod is a master."""

    @property
    def suspension(self) -> Json | None:
        """A merge patch that stops the job's pods. If `None`, a job is stopped by deleting it."""

    def status(self, job: Json) -> JobState | None:
        """`None` while the job has no status. Raises `ValueError` for a malformed status."""

    def training_container(self, trial: Trial, containers: Sequence[Json]) -> Json | None:
        """Pick the container that trains from the containers of a pod or of a pod template."""

    def mutate(self, trial: Trial, job: Json, additions: Additions) -> None:
        """Change the job before it is made. Raises `ValueError`, starting with a field's name."""


@dataclass(frozen=True)
class JobProvider:
    """A provider for any kind that has conditions, and pod templates anywhere in its spec."""

    kind: type[Resource]
    succeeded: str = field(default="Succeeded", kw_only=True)
    """The type of the condition that means success. The type that means failure is `Failed`."""
    container: str | None = field(default=None, kw_only=True)
    """The container that trains, unless the Trial names another. The default is the first."""
    role_labels: Sequence[Mapping[str, str]] = field(default=(), kw_only=True)
    suspension: Json | None = field(default=None, kw_only=True)

    def status(self, job: Json) -> JobState | None:
        if not (status := job.get("status")):
            return None
        conditions = status.get("conditions") or [] if isinstance(status, dict) else None
        if not isinstance(conditions, list) or not all(isinstance(e, dict) for e in conditions):
            raise ValueError("status.conditions is no list of conditions")
        true = {each.get("type"): each for each in conditions if each.get("status") == "True"}
        if "Failed" in true:
            return state("Failed", true["Failed"])
        return state("Succeeded", true[self.succeeded]) if self.succeeded in true else RUNNING

    def training_container(self, trial: Trial, containers: Sequence[Json]) -> Json | None:
        name = trial.spec.primary_container_name or self.container
        return next((each for each in containers if name in (None, each.get("name"))), None)

    def mutate(self, trial: Trial, job: Json, additions: Additions) -> None:
        if not (templates := list(pod_templates(job.get("spec")))):
            raise ValueError("runSpec: has no pod template, so its kind needs a provider")
        mains = [self.training_container(trial, each["spec"]["containers"]) for each in templates]
        if not any(mains):
            name = trial.spec.primary_container_name or self.container
            raise ValueError(f"primaryContainerName: the job has no container {name!r}")
        for template, main in zip(templates, mains, strict=True):
            additions.add_to(template, main)


RUNNING = JobState("Running")


def state(type: Literal["Succeeded", "Failed"], condition: Json) -> JobState:
    return JobState(type, str(condition.get("reason") or ""), str(condition.get("message") or ""))


def pod_templates(value: Any) -> Iterator[Json]:
    spec = value.get("spec") if isinstance(value, dict) else None
    containers = spec.get("containers") if isinstance(spec, dict) else None
    if isinstance(containers, list) and all(isinstance(each, dict) for each in containers):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from pod_templates(inner)
