"""Defines a Task plugin, and runs a Task through the plugin for its type."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from trimtab.apis import Resource
from trimtab.apis.dask.v1 import DaskJob
from trimtab.apis.flyte.message import Message
from trimtab.apis.kueue.v1beta2 import QUEUE_LABEL
from trimtab.controller.errors import TerminalError
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.runtimes.errors import listed

S = TypeVar("S", bound=Message)

_ENTRY_POINTS = "trimtab.plugins.tasks"
PRIMARY = "spec.template.spec.containers[0]"


@dataclass(frozen=True)
class Submission:
    """A run for the Databricks workspace at `host`."""

    host: str
    body: dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """What runs one attempt."""

    workload: Resource | Submission
    """A Job, JobSet, PyTorchJob, TFJob, MPIJob, RayJob, DaskJob or SparkApplication."""
    components: Sequence[Resource] = field(default=(), kw_only=True)
    """The ConfigMaps that the workload needs."""
    excused: Sequence[str] = field(default=(), kw_only=True)
    """Reasons of failure that spend no retry."""


def needs_a_container(_: Message, attempt: Attempt) -> Iterator[str]:
    template = attempt.task.spec.template
    if template is None:
        yield "spec.template: Field required"
    elif not template.spec.containers:
        yield "spec.template.spec.containers: must not be empty"
    for index, container in enumerate(template.spec.containers if template else ()):
        if not container.image:
            yield f"spec.template.spec.containers[{index}].image: Field required"


@dataclass(frozen=True)
class TaskPlugin(Generic[S]):
    """Serves the type of Task that its entry point is named after."""

    spec: type[S] | Mapping[int, type[S]]
    """The model of `custom`, or one for each `typeVersion`."""
    build: Callable[[S, Attempt], Plan]
    check: Callable[[S, Attempt], Iterable[str]] = needs_a_container
    """Finds problems that the model does not. Each problem starts with the path of a field."""


def plan(attempt: Attempt) -> Plan:
    """Check the Task and build the attempt's plan. Raises `TerminalError`, naming wrong fields."""
    given = attempt.task.spec
    plugin = _plugin(given.type)
    models = plugin.spec if isinstance(plugin.spec, Mapping) else {given.type_version: plugin.spec}
    if given.type_version not in models:
        raise TerminalError(f"spec.typeVersion: must be {' or '.join(map(str, models))}")
    spec, problems = models[given.type_version].read(given.custom)
    unknown = [f"spec.custom.{each}: unknown field, and ignored" for each in spec.unknown_fields()]
    problems = [*(f"spec.custom.{each}" for each in problems), *plugin.check(spec, attempt)]
    if problems:
        raise TerminalError(listed([*problems, *unknown]))
    attempt.warnings += unknown
    if given.template and len(given.template.spec.containers) > 1:
        attempt.warnings.append(
            "spec.template.spec.containers: a pod ends only once all have; make a helper that"
            " never exits an init container with restartPolicy Always"
        )
    made = plugin.build(spec, attempt)
    attempt.warnings += _unqueued(attempt, made)
    attempt.warnings = list(dict.fromkeys(attempt.warnings))
    return made


def _unqueued(attempt: Attempt, made: Plan) -> Iterator[str]:
    labels, template = attempt.task.metadata.labels, attempt.task.spec.template
    if QUEUE_LABEL in labels and isinstance(made.workload, DaskJob | Submission):
        what = "a DaskJob" if isinstance(made.workload, DaskJob) else "a Databricks run"
        yield f"metadata.labels[{QUEUE_LABEL}]: Kueue cannot queue {what}, so it starts at once"
    elif QUEUE_LABEL not in labels and template and QUEUE_LABEL in template.metadata.labels:
        problem = "the pods do not wait as a whole; put the label on the Task"
        yield f"spec.template.metadata.labels[{QUEUE_LABEL}]: {problem}"


@cache
def _plugin(type: str) -> TaskPlugin[Any]:
    installed = entry_points(group=_ENTRY_POINTS)
    if type not in installed.names:
        raise TerminalError(f"spec.type: {type!r} is none of {', '.join(sorted(installed.names))}")
    plugin: TaskPlugin[Any] = installed[type].load()
    return plugin
