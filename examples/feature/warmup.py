"""A feature of the manager: a Warmup has some nodes pull an image before a job needs it."""

from pydantic import BaseModel, Field

from trimtab.apis import Condition, ObjectMeta, Resource, Schema
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.scheduling.v1 import PriorityClass
from trimtab.controller import Context, Controller
from trimtab.features import Feature, Shared

PRIORITY = "warmup"


class Settings(BaseModel):
    warmup_pods: int = Field(default=1, ge=1, description="How many pods pull each image.")


class WarmupSpec(Schema):
    image: str


class WarmupStatus(Schema):
    conditions: list[Condition] = []


class Warmup(Resource, group="example.com", version="v1"):
    spec: WarmupSpec
    status: WarmupStatus | None = None


def pulling(warmup: Warmup, pods: int) -> JobSet:
    container = {"name": "pull", "image": warmup.spec.image, "command": ["true"]}
    pod = {"priorityClassName": PRIORITY, "restartPolicy": "Never", "containers": [container]}
    jobs = {"name": "pull", "replicas": pods, "template": {"spec": {"template": {"spec": pod}}}}
    return JobSet.from_dict({"metadata": {"name": warmup.name}, "spec": {"replicatedJobs": [jobs]}})


def controllers(shared: Shared) -> list[Controller[Warmup]]:
    settings = shared.settings(Settings)

    async def reconcile(warmup: Warmup, ctx: Context) -> None:
        jobset = await ctx.apply(pulling(warmup, settings.warmup_pods), create_only=True)
        for end in ("Completed", "Failed"):
            if (found := jobset.condition(end)) and found.status == "True":
                warmup.set_condition(end, True, found.reason, found.message)

    return [Controller(Warmup, reconcile, owns=[JobSet])]


def manifests(shared: Shared) -> list[Resource]:
    """A warm-up gives way to any real work."""
    return [PriorityClass(metadata=ObjectMeta(name=PRIORITY), value=-100)]


feature = Feature(
    kinds=[Warmup],
    factory=controllers,
    settings=Settings,
    requires=["jobset"],
    manifests=manifests,
)
