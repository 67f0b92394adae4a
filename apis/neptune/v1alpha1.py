"""neptune.io/v1alpha1. The parts of these kinds are in `trimtab.apis.edge`."""

from trimtab.apis.edge import v1alpha1 as edge

# `il` and `fl` are left to sedna.io, or kubectl would have to guess the group.
GROUP = "neptune.io"


class Dataset(
    edge.Dataset, group=GROUP, version="v1alpha1", categories=["edge"], columns=edge.DATASET_COLUMNS
):
    __doc__ = edge.Dataset.__doc__


class Model(
    edge.Model, group=GROUP, version="v1alpha1", categories=["edge"], columns=edge.MODEL_COLUMNS
):
    __doc__ = edge.Model.__doc__


class IncrementalLearningJob(
    edge.IncrementalLearningJob,
    group=GROUP,
    version="v1alpha1",
    categories=["edge"],
    columns=edge.INCREMENTAL_COLUMNS,
):
    __doc__ = edge.IncrementalLearningJob.__doc__


class FederatedLearningJob(
    edge.FederatedLearningJob,
    group=GROUP,
    version="v1alpha1",
    categories=["edge"],
    columns=edge.FEDERATED_COLUMNS,
):
    __doc__ = edge.FederatedLearningJob.__doc__


class JointInferenceService(
    edge.JointInferenceService,
    group=GROUP,
    version="v1alpha1",
    short_names=["jis"],
    categories=["edge"],
    columns=edge.JOINT_INFERENCE_COLUMNS,
):
    __doc__ = edge.JointInferenceService.__doc__
