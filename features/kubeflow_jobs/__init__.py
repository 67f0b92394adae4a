"""Runs PyTorchJobs, TFJobs and MPIJobs as JobSets where training-operator is absent."""

from trimtab.apis import Resource
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import GROUP, KubeflowJob
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Controller, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Rendering, Shared
from trimtab.features.children import component_watch
from trimtab.features.kubeflow_jobs.reconciler import COMPONENTS, reconcile
from trimtab.features.ownership import DEFINITION_METADATA, StandIn, stand_in_validator
from trimtab.features.refused_pods import JOBS_OF_JOBSETS, REFUSALS
from trimtab.features.sharing import WORKERS
from trimtab.plugins.kubeflow_jobs.objects import check, new_objects
from trimtab.plugins.kubeflow_jobs.parts import split


def _parts(_: Shared) -> list[Part]:
    validators = [stand_in_validator(kind, check) for kind in COMPONENTS]
    return [*map(_controller, COMPONENTS), *validators]


def _controller(kind: type[KubeflowJob]) -> Part:
    plural = kind.resource_type.plural
    return Controller(
        kind,
        StandIn(reconcile),
        owns=[Watch(JobSet, optional=True), *map(component_watch, COMPONENTS[kind])],
        reads=[DEFINITION_METADATA, REFUSALS, JOBS_OF_JOBSETS],
        rules=[PolicyRule(api_groups=[GROUP], resources=[plural], verbs=["delete"])],
        **WORKERS,
    )


def _render(job: Resource, _: Rendering) -> list[Resource]:
    assert isinstance(job, KubeflowJob)
    components, jobset = new_objects(job)
    return [*components, *split(jobset)]


feature = Feature(factory=_parts, kinds=list(COMPONENTS), render=_render)
