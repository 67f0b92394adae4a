"""trimtab.dev/v1alpha1."""

from typing import Any, Literal

from pydantic import Field

from trimtab.apis import Column, Condition, Resource, Schema, Time
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.markers import immutable
from trimtab.apis.scalars import Count

Phase = Literal["Queued", "Initializing", "Running", "Succeeded", "Failed"]


class TaskSpec(Schema):
    type: str = Field(description="Chooses the plugin, such as ray or clustered-task.")
    type_version: Count = 0
    custom: dict[str, Any] = Field(default={}, description="The plugin's spec, as protobuf JSON.")
    template: PodTemplateSpec | None = None
    retries: Count = Field(default=0, description="Further attempts after the user's failures.")
    timeout_seconds: Count | None = Field(
        default=None,
        description="For all attempts, from the start or the last resume, less the time in a queue."
        " 0 is none.",
    )
    suspend: bool = False


class Failure(Schema):
    """Why an attempt failed. One that is `permanent` is not retried."""

    kind: Literal["User", "System"]
    reason: str
    message: str
    permanent: bool = False


class Interruption(Schema):
    """A pod was taken away. Its peers fail for that, often after it is gone."""

    reason: str
    message: str
    time: Time
    restart: int = Field(description="The count of the JobSet's restarts at that time.")


class DatabricksRun(Schema):
    host: str
    id: int | None = None
    url: str | None = None


class Workload(Schema):
    """What runs an attempt: an object in the Task's namespace, or a Databricks run."""

    name: str
    api_version: str | None = None
    kind: str | None = None
    databricks: DatabricksRun | None = None
    stopping: bool = False
    interruption: Interruption | None = None
    excused: list[str] = Field(default=[], description="Reasons of failure that spend no retry.")


class TaskStatus(Schema):
    phase: Phase | None = None
    message: str | None = None
    attempts: int | None = Field(default=None, description="How many have been started.")
    user_failures: int | None = None
    system_failures: int | None = None
    failure: Failure | None = None
    workload: Workload | None = None
    start_time: Time | None = None
    held_since: Time | None = Field(default=None, description="Set while a queue holds the Task.")
    held_seconds: int | None = Field(default=None, description="Of earlier waits since startTime.")
    completion_time: Time | None = None
    conditions: list[Condition] = []


_RULES = [immutable(f"spec.{field}") for field in ("type", "typeVersion", "custom")]
_COLUMNS = [
    Column("Type", ".spec.type"),
    Column("Phase", ".status.phase"),
    Column("Attempts", ".status.attempts", type="integer"),
    Column("Reason", ".status.failure.reason"),
    Column("Message", ".status.message", wide=True),
]


class Task(Resource, group="trimtab.dev", version="v1alpha1", rules=_RULES, columns=_COLUMNS):
    """Runs one of Flyte's plugin specs."""

    spec: TaskSpec
    status: TaskStatus | None = None

    @property
    def end(self) -> Condition | None:
        """The condition `Succeeded` or `Failed`, once one is true."""
        return first_true(self, "Succeeded", "Failed")
