"""Turns TrainJobs into JobSets or PyTorchJobs, and reports how they fare."""

from pydantic import BaseModel, Field

from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.apis.scheduling.v1 import PriorityClass
from trimtab.apis.trainer.v1alpha1 import GROUP, ClusterTrainingRuntime, TrainingRuntime, TrainJob
from trimtab.controller import Controller, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Shared, token_review
from trimtab.features.causes.failures import RULES
from trimtab.features.causes.refused_pods import JOBS_OF_JOBSETS, REFUSALS
from trimtab.features.children import component_watch
from trimtab.features.sharing import WORKERS
from trimtab.features.trainjob import progress, runtime_finalizer, stock
from trimtab.features.trainjob.admission import webhooks
from trimtab.features.trainjob.outputs import outputs
from trimtab.features.trainjob.reconciler import TrainJobReconciler
from trimtab.features.trainjob.render import render
from trimtab.features.trainjob.summary import summarize
from trimtab.features.trainjob.throttle import Throttle
from trimtab.features.trainjob.trainer_version import version_objects
from trimtab.runtimes import RuntimeRegistry
from trimtab.runtimes.stock import stock_runtimes


class Settings(BaseModel):
    stock_runtimes: bool = Field(
        default=False, description="Keep the stock runtimes in the cluster."
    )
    trainjob_progress: bool = Field(
        default=False, description="Let TrainJobs' pods report their progress."
    )


def _parts(shared: Shared) -> list[Part]:
    settings = shared.settings(Settings)
    registry, reports = RuntimeRegistry(), Throttle() if settings.trainjob_progress else None
    workloads = [Watch(each.kind, optional=True) for each in registry.framework.targets.values()]
    expiry = PolicyRule(api_groups=[GROUP], resources=["trainjobs"], verbs=["delete"])
    jobs = Controller(
        TrainJob,
        TrainJobReconciler(registry, reports).reconcile,
        owns=[*workloads, *map(component_watch, registry.framework.components)],
        **WORKERS,
        reads=[
            *(runtime.kind for runtime in registry.runtimes),
            PriorityClass,
            REFUSALS,
            JOBS_OF_JOBSETS,
            *([progress.WEBHOOKS] if reports else []),
        ],
        rules=[expiry, *RULES, *([token_review.RULE] if reports else [])],
    )
    return [
        jobs,
        *(runtime_finalizer.controller(runtime.kind) for runtime in registry.runtimes),
        *([stock.controller(shared.image)] if settings.stock_runtimes else []),
        *webhooks(registry),
        *([progress.route(reports)] if reports else []),
    ]


feature = Feature(
    factory=_parts,
    kinds=(TrainJob, TrainingRuntime, ClusterTrainingRuntime),
    render=render,
    outputs=outputs,
    summarize=summarize,
    settings=Settings,
    requires=["causes"],
    presets=lambda shared: {"stock-runtimes": True, "trainjob-progress": shared.is_local},
    manifests=lambda shared: version_objects(),
    keeps=lambda shared: stock_runtimes() if shared.settings(Settings).stock_runtimes else [],
    # These are public attributes of `Shared`, kept for compatibility.
    provides={
        "stock_runtimes": lambda shared: shared.settings(Settings).stock_runtimes,
        "trainjob_progress": lambda shared: shared.settings(Settings).trainjob_progress,
    },
)
