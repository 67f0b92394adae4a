"""Runs PyTorchJobs, TFJobs and MPIJobs as JobSets where training-operator is absent."""

from collections.abc import Sequence

from trimtab.apis import Resource
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscaler
from trimtab.apis.core.v1 import ConfigMap, Secret, Service
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.kubeflow.v1 import GROUP, KubeflowJob, MPIJob, PyTorchJob, TFJob
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Controller, Watch
from trimtab.controller.settings import Part
from trimtab.features import Feature, Rendering, Shared
from trimtab.features.children import component_watch
from trimtab.features.kubeflow_jobs.reconciler import reconcile
from trimtab.features.ownership import DEFINITION_METADATA, stand_in_validator, standing_in
from trimtab.features.refused_pods import JOBS_OF_JOBSETS, REFUSALS
from trimtab.plugins.kubeflow_jobs.objects import new_objects

_COMPONENTS: dict[type[KubeflowJob], Sequence[type[Resource]]] = {
    PyTorchJob: [Service, HorizontalPodAutoscaler],
    TFJob: [Service],
    MPIJob: [Service, Secret, ConfigMap],
}


def _parts(_: Shared) -> list[Part]:
    validators = [stand_in_validator(kind, new_objects) for kind in _COMPONENTS]
    return [*map(_controller, _COMPONENTS), *validators]


def _controller(kind: type[KubeflowJob]) -> Part:
    plural = kind.resource_type.plural
    return Controller(
        kind,
        standing_in(reconcile),
        owns=[Watch(JobSet, optional=True), *map(component_watch, _COMPONENTS[kind])],
        reads=[DEFINITION_METADATA, REFUSALS, JOBS_OF_JOBSETS],
        rules=[PolicyRule(api_groups=[GROUP], resources=[plural], verbs=["delete"])],
    )


def _render(job: Resource, _: Rendering) -> list[Resource]:
    assert isinstance(job, KubeflowJob)
    components, jobset = new_objects(job)
    return [*components, jobset]


feature = Feature(factory=_parts, kinds=list(_COMPONENTS), render=_render)
