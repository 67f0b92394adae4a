"""Turns TrainJobs into JobSets, and reports how they fare."""

from collections.abc import Sequence

from trimtab.apis import Resource
from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller import Controller
from trimtab.features import Feature, Shared
from trimtab.features.trainjob.reconciler import TrainJobReconciler
from trimtab.features.trainjob.render import render
from trimtab.runtimes import RuntimeRegistry


def _controllers(_: Shared) -> list[Controller[TrainJob]]:
    runtimes = RuntimeRegistry()
    reconcile = TrainJobReconciler(runtimes).reconcile
    return [Controller(TrainJob, reconcile, owns=runtimes.owns, reads=runtimes.reads, workers=4)]


_KINDS: Sequence[type[Resource]] = (TrainJob, TrainingRuntime, ClusterTrainingRuntime)
feature = Feature(factory=_controllers, kinds=_KINDS, render=render)
