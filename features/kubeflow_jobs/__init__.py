"""Runs PyTorchJobs, TFJobs and MPIJobs as JobSets where their operators are absent."""

from trimtab.apis import Resource
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import GROUP, KubeflowJob
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Controller, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Rendering, Shared, Summary
from trimtab.features.causes.failures import RULES
from trimtab.features.causes.refused_pods import JOBS_OF_JOBSETS, REFUSALS
from trimtab.features.children import component_watch
from trimtab.features.kubeflow_jobs.reconciler import COMPONENTS, JobReconciler, is_in_own_version
from trimtab.features.ownership import DEFINITION_METADATA, StandIn, stand_in_validator
from trimtab.features.sharing import WORKERS
from trimtab.features.summary import from_conditions
from trimtab.plugins.kubeflow_jobs.objects import check, new_objects, roles_of, warnings
from trimtab.plugins.kubeflow_jobs.parts import split


def _parts(_: Shared) -> list[Part]:
    # The server also sends a webhook the requests that are made in its kind's other versions.
    stored = [kind for kind in COMPONENTS if kind.resource_type.version == "v1"]
    validators = [stand_in_validator(kind, check, warnings) for kind in stored]
    return [*map(_controller, COMPONENTS), *validators]


def _controller(kind: type[KubeflowJob]) -> Part:
    """Each version has a controller, so that children name their owner as Kueue knows it."""
    own = kind.resource_type
    return Controller(
        # The counts follow from the JobSets alone, so storing them is no reason for another run.
        Watch(kind, when=lambda old, new: _all_but_counts(old) != _all_but_counts(new)),
        StandIn(JobReconciler().reconcile),
        name=f"{own.kind.lower()}-{own.version}".removesuffix("-v1"),
        owns=[Watch(JobSet, optional=True), *map(component_watch, COMPONENTS[kind])],
        reads=[DEFINITION_METADATA, REFUSALS, JOBS_OF_JOBSETS],
        rules=[PolicyRule(api_groups=[GROUP], resources=[own.plural], verbs=["delete"]), *RULES],
        **WORKERS,
    )


def _all_but_counts(job: KubeflowJob) -> object:
    rest = job.status.model_copy(update={"replica_statuses": {}}) if job.status else None
    return job.metadata.model_copy(update={"resource_version": None}), rest


def _render(job: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(job, KubeflowJob)
    components, jobset = new_objects(job)
    rendering.notes.extend(warnings(job))
    if not (held := roles_of(job).held_back(())):
        return [*components, *split(jobset)]
    rendering.notes.append("the last JobSet is made once the pods of the others are ready")
    first = [each.name for each in jobset.spec.replicated_jobs if each.name not in held]
    return [*components, *split(jobset, but=held), *split(jobset, but=first)]


def _summarize(job: Resource) -> Summary | None:
    assert isinstance(job, KubeflowJob)
    return from_conditions(job) if is_in_own_version(job) else None


feature = Feature(
    factory=_parts,
    kinds=list(COMPONENTS),
    render=_render,
    summarize=_summarize,
    requires=["causes"],
)
