"""sedna.io/v1alpha1. The parts of these kinds are in `trimtab.apis.edge`."""

from typing import Any

from trimtab.apis.edge import lifelong
from trimtab.apis.edge import v1alpha1 as edge

GROUP = "sedna.io"
_SHARED: dict[str, Any] = {"group": GROUP, "version": "v1alpha1", "categories": ["edge"]}


class Dataset(edge.Dataset, columns=edge.DATASET_COLUMNS, **_SHARED):
    __doc__ = edge.Dataset.__doc__


class Model(edge.Model, columns=edge.MODEL_COLUMNS, **_SHARED):
    __doc__ = edge.Model.__doc__


class IncrementalLearningJob(
    edge.IncrementalLearningJob, short_names=["il"], columns=edge.INCREMENTAL_COLUMNS, **_SHARED
):
    __doc__ = edge.IncrementalLearningJob.__doc__


class FederatedLearningJob(
    edge.FederatedLearningJob, short_names=["fl"], columns=edge.FEDERATED_COLUMNS, **_SHARED
):
    __doc__ = edge.FederatedLearningJob.__doc__


class JointInferenceService(
    edge.JointInferenceService, short_names=["ji"], columns=edge.JOINT_INFERENCE_COLUMNS, **_SHARED
):
    __doc__ = edge.JointInferenceService.__doc__


class LifelongLearningJob(
    lifelong.LifelongLearningJob, short_names=["ll"], columns=lifelong.LIFELONG_COLUMNS, **_SHARED
):
    __doc__ = lifelong.LifelongLearningJob.__doc__
