"""The two API groups, which are served alike and kept apart."""

from dataclasses import dataclass

from trimtab.apis import Resource
from trimtab.apis.edge import v1alpha1 as edge
from trimtab.apis.neptune import v1alpha1 as neptune
from trimtab.apis.sedna import v1alpha1 as sedna


@dataclass(frozen=True)
class Group:
    name: str
    dataset: type[edge.Dataset]
    model: type[edge.Model]
    incremental: type[edge.IncrementalLearningJob]
    federated: type[edge.FederatedLearningJob]
    joint_inference: type[edge.JointInferenceService]


GROUPS = [
    Group(
        kinds.GROUP.removesuffix(".io"),
        kinds.Dataset,
        kinds.Model,
        kinds.IncrementalLearningJob,
        kinds.FederatedLearningJob,
        kinds.JointInferenceService,
    )
    for kinds in (sedna, neptune)
]


def group_of(obj: Resource) -> Group:
    return next(each for each in GROUPS if obj.resource_type.group == f"{each.name}.io")
