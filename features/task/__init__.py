"""Runs Tasks: Flyte's plugin specs, with retries and a timeout."""

import json
from collections.abc import Iterator
from contextlib import suppress

from trimtab.apis import Resource
from trimtab.apis.core.v1 import ConfigMap, Pod, Secret
from trimtab.apis.task.v1alpha1 import Task
from trimtab.controller import Client, ConfigError, Controller, Key, Uncached, Watch
from trimtab.controller.manager.settings import Part
from trimtab.features import Feature, Location, Rendering, Shared, Summary
from trimtab.features.causes.failures import RULES
from trimtab.features.causes.refused_children import BLOCKED
from trimtab.features.causes.refused_pods import JOBS_OF_JOBSETS, REFUSALS
from trimtab.features.children import component_watch
from trimtab.features.ownership import DEFINITION_METADATA
from trimtab.features.registry import outputs_of
from trimtab.features.sharing import MORE_WORKERS
from trimtab.features.summary import trouble
from trimtab.features.task.in_cluster import FINALIZER
from trimtab.features.task.reconciler import TaskReconciler
from trimtab.features.task.settings import Settings
from trimtab.plugins.tasks.attempt import TASK, UID, Attempt
from trimtab.plugins.tasks.plugin import Submission, plan
from trimtab.plugins.tasks.settings import TaskSettings, workspace
from trimtab.plugins.tasks.states import KINDS


def _parts(shared: Shared) -> list[Part]:
    reconciler = TaskReconciler(shared.tasks)
    workloads = [Watch(k, labels=UID, optional=not k.resource_type.built_in) for k in KINDS]
    controller = Controller(
        Task,
        reconciler.reconcile,
        finalize=reconciler.finalize,
        finalizer=FINALIZER,
        owns=[*workloads, component_watch(ConfigMap)],
        reads=[DEFINITION_METADATA, Uncached(Secret), REFUSALS, JOBS_OF_JOBSETS],
        watches=[Watch(Pod, labels=UID, keys=_task_of)],
        rules=RULES,
        **MORE_WORKERS,
    )
    return [controller]


def _task_of(pod: Pod) -> Iterator[Key]:
    if name := pod.metadata.annotations.get(TASK):
        yield Key(pod.namespace, name)


def _render(task: Resource, rendering: Rendering) -> list[Resource]:
    assert isinstance(task, Task)
    attempt = Attempt(task=task, settings=_any_settings(task), operators=rendering.operators)
    planned = plan(attempt)
    rendering.notes.extend(attempt.warnings)
    if isinstance(run := planned.workload, Submission):
        rendering.notes.append(f"becomes this run on {run.host}: {json.dumps(run.body, indent=2)}")
        return []
    return [*planned.components, run]


def _any_settings(task: Task) -> TaskSettings:
    """With no manager to ask, whatever the Task names is taken to be there."""
    custom, host = task.spec.custom, "https://databricks.invalid"
    with suppress(ConfigError):
        host = workspace(str(custom.get("databricksInstance") or host))
    label = str(custom.get("clusterLabel") or custom.get("cluster_label") or "")
    hive = dict.fromkeys(("", label), "hive://hive.invalid:10000")
    return TaskSettings(presto={"": "https://presto.invalid"}, hive=hive, databricks=[host])


def _summarize(task: Resource) -> Summary:
    assert isinstance(task, Task)
    if (status := task.status) is None:
        return Summary(state="Pending", why=trouble(task))
    state: str = "Suspended" if task.spec.suspend and not task.end else status.phase or "Queued"
    state = BLOCKED if task.has_condition(BLOCKED) else state
    progress = f"attempt {status.attempts}" if status.attempts else ""
    why, done = status.message or trouble(task), 1 if state == "Succeeded" else None
    return Summary(state=state, progress=progress, why=why, done=done)


async def _outputs(task: Resource, client: Client) -> list[Location]:
    return [each for made in _render(task, Rendering()) for each in await outputs_of(made, client)]


feature = Feature(
    factory=_parts,
    kinds=[Task],
    render=_render,
    outputs=_outputs,
    summarize=_summarize,
    settings=Settings,
    provides={"tasks": lambda shared: shared.settings(Settings).for_plugins(shared.image)},
)
