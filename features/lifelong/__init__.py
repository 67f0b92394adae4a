"""Runs LifelongLearningJobs, which keep a model for each task and add tasks round after round."""

from trimtab.apis import Resource
from trimtab.apis.edge.lifelong import LifelongLearningJobStatus
from trimtab.apis.sedna.v1alpha1 import Dataset, LifelongLearningJob
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Rendering, Shared
from trimtab.features.edge.outputs import outputs
from trimtab.features.edge.rounds.controllers import round_controllers
from trimtab.features.edge.rounds.summary import summarize
from trimtab.features.edge.settings import ANYWHERE
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.lifelong import messages
from trimtab.features.lifelong.plan import Plan


def _parts(shared: Shared) -> list[Part]:
    return round_controllers(
        shared,
        LifelongLearningJob,
        "sedna-lifelong",
        status=LifelongLearningJobStatus,
        refers_to=[Dataset],
        read_plan=Plan.read,
        send=messages.send,
        receive=messages.receive,
    )


def _render(job: Resource, rendering: Rendering) -> list[Resource]:
    """A new job has no server, as it has nothing to serve until its first round ends."""
    assert isinstance(job, LifelongLearningJob)
    plan = Plan(job, rendering.objects, ANYWHERE)
    plan.check_workers()
    return [plan.train_job(Tokens(job))]


feature = Feature(
    factory=_parts,
    kinds=[LifelongLearningJob],
    requires=["agents"],
    render=_render,
    outputs=outputs,
    summarize=summarize,
)
