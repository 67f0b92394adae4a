"""Makes, follows and removes an attempt's workload in the cluster."""

from contextlib import suppress
from dataclasses import replace

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.batch.v1 import Job, JobSpec
from trimtab.apis.core.v1 import ConfigMap, Pod, PodTemplateSpec
from trimtab.apis.jobset.v1alpha2 import RESTART_LABEL, JobSet
from trimtab.apis.kubeflow.v1 import KubeflowJob
from trimtab.apis.task.v1alpha1 import Task, Workload
from trimtab.controller import Context
from trimtab.controller.errors import ApiError, Forbidden, Invalid, KindNotServed, TerminalError
from trimtab.features.causes.failures import failure_in, failure_of, keep_first_failure
from trimtab.features.causes.refused_children import is_refused_for_good
from trimtab.features.causes.refused_pods import refusal
from trimtab.features.causes.telling_pods import TellingPods
from trimtab.features.children import apply_components, remove, seconds_left
from trimtab.features.finalizers import set_finalizer
from trimtab.features.ownership import DEFINITION_METADATA
from trimtab.features.task.status import status_of
from trimtab.plugins.evictions import DISRUPTED, EXPENDABLE
from trimtab.plugins.pod_problems import crashed
from trimtab.plugins.tasks import Attempt, Plan, diagnosis, states
from trimtab.plugins.tasks.attempt import NUMBER, ROLE, UID
from trimtab.plugins.tasks.states import State, state_of, systems_fault, users_fault

# A workload has this finalizer too until its outcome is stored. Otherwise a TTL could delete the
# workload first, and the attempt would run again.
FINALIZER = "trimtab.dev/task"
_KINDS = {(kind.resource_type.api_version, kind.resource_type.kind): kind for kind in states.KINDS}
_OPERATOR_SECONDS = 60
# How long a failure is still put down to a pod that was taken away.
_AFTERMATH_SECONDS = 300
# Long enough for workers and evaluators to exit by themselves.
_WIND_DOWN_SECONDS = 30


async def operators(ctx: Context) -> list[str]:
    crds = {name: kind.resource_type.crd_name for name, kind in states.OPERATORS.items()}
    return [name for name, crd in crds.items() if await ctx.client.find(DEFINITION_METADATA, crd)]


async def find(task: Task, workload: Workload, ctx: Context) -> Resource | None:
    """Recognize the live workload by its label, which stays even if the workload is orphaned."""
    with suppress(KindNotServed):
        kind = _KINDS[workload.api_version or "", workload.kind or ""]
        live = await ctx.client.find(kind, workload.name)
        return live if live and live.metadata.labels.get(UID) == task.metadata.uid else None
    return None


async def create(attempt: Attempt, plan: Plan, ctx: Context) -> None:
    """Raises `TerminalError` for what the server will never take."""
    assert isinstance(plan.workload, Resource)
    try:
        for pod in attempt.pods:
            await _try_out(pod, ctx)
        await apply_components(plan.components, ctx)
        await ctx.prune(ConfigMap)
        plan.workload.metadata.finalizers = [FINALIZER]
        await ctx.apply(plan.workload, create_only=True)
    except ApiError as error:
        if not is_refused_for_good(error):
            raise
        await ctx.prune(ConfigMap)
        raise TerminalError(str(error)) from None


async def _try_out(pod: PodTemplateSpec, ctx: Context) -> None:
    """Dry-run the pod. An operator would meet a refusal only once the workload exists, if ever."""
    role, pod = pod.metadata.labels[ROLE], pod.model_copy(deep=True)
    pod.spec.restart_policy = "Never"
    job = Job(metadata=ObjectMeta(generate_name=f"{role}-"), spec=JobSpec(template=pod))
    try:
        with suppress(Forbidden):
            await ctx.client.create(job, dry_run=True)
    except Invalid as error:
        causes = error.details.get("causes", ())
        found = "; ".join(f"{each.get('field')}: {each.get('message')}" for each in causes)
        raise TerminalError(f"{found or error} (in the pod of the role {role})") from None


async def observe(
    workload: Workload, live: Resource, telling: TellingPods, ctx: Context
) -> tuple[State, float | None]:
    """The workload's state, and the seconds after which time alone would change that state."""
    state = state_of(live)
    if state.phase == "Succeeded" or state.is_held:
        workload.interruption = None
        return state, None
    restart = ((live.status and live.status.restarts) or 0) if isinstance(live, JobSet) else 0
    labels = {key: live.metadata.labels.get(key, "") for key in (UID, NUMBER)}
    if state.failure:
        pods = _of_restart(await ctx.client.list(Pod, labels=labels), restart)
        return await _explained(state, workload, live, pods, restart, ctx), None
    if live.metadata.deletion_timestamp:
        return systems_fault("WorkloadDeleted", f"{live.kind} {live.name} was deleted"), None
    pods = _of_restart(await telling.of(live, labels, ctx), restart)
    _note_interruption(workload, pods, restart, ctx)
    vital = [pod for pod in pods if EXPENDABLE not in pod.metadata.labels]
    await keep_first_failure(live, vital, ctx.client)
    left, later = diagnosis.stuck(pods, ctx.now()) or (None, None)
    if state is states.UNNOTICED and isinstance(live, KubeflowJob):
        left = seconds_left(live.metadata.creation_timestamp, _OPERATOR_SECONDS, ctx)
        problem = f"nothing serves {live.kind}s: install training-operator, or run `kubeflow-jobs`"
        later = systems_fault("OperatorMissing", problem)
    if later and left is not None and left <= 0:
        return later, None
    waiting = diagnosis.not_started(pods)
    if refused := await refusal(live, ctx):
        return State((waiting or state).phase if pods else "Queued", refused, is_refused=True), left
    return waiting or replace(state, message=state.message or diagnosis.why_waiting(pods)), left


def _of_restart(pods: list[Pod], restart: int) -> list[Pod]:
    return [pod for pod in pods if pod.metadata.labels.get(RESTART_LABEL, "0") == str(restart)]


def _note_interruption(workload: Workload, pods: list[Pod], restart: int, ctx: Context) -> None:
    known = workload.interruption
    age = (ctx.now() - known.time).total_seconds() if known else 0
    if not known or known.restart != restart or age > _AFTERMATH_SECONDS:
        workload.interruption = diagnosis.interruption(pods, restart, ctx.now())


async def _explained(
    state: State, workload: Workload, live: Resource, pods: list[Pod], restart: int, ctx: Context
) -> State:
    assert state.failure
    if state.failure.permanent:
        return state
    # A failed workload deletes its own pods, so a deletion alone is no sign of an interruption.
    telling = [p for p in pods if not p.metadata.deletion_timestamp or p.condition(DISRUPTED)]
    _note_interruption(workload, telling, restart, ctx)
    if known := workload.interruption:
        return systems_fault(known.reason, known.message)
    if story := failure_in(state.message) or await failure_of(live, pods, ctx.client):
        if state.failure.kind == "System":
            return systems_fault(state.failure.reason, story)
        return users_fault(next(map(diagnosis.reason_of, crashed(pods)), "Error"), story)
    return state


async def release(live: Resource, ctx: Context) -> None:
    await set_finalizer(ctx.client, live, FINALIZER, present=False)


async def stop(task: Task, workload: Workload, ctx: Context) -> bool:
    """Delete the workload, and return whether it is gone, and with it its pods."""
    if live := await find(task, workload, ctx):
        await release(live, ctx)
        await remove(live, ctx)
    return await find(task, workload, ctx) is None


async def wind_down(task: Task, live: Resource, ctx: Context) -> float | None:
    """Stop the parameter servers, MPI workers and stragglers of a job with no `cleanPodPolicy`."""
    if not isinstance(live, KubeflowJob) or live.spec.run_policy.clean_pod_policy:
        return None
    if live.metadata.deletion_timestamp:
        return None
    left = seconds_left(status_of(task).completion_time, _WIND_DOWN_SECONDS, ctx)
    if left is not None and left > 0:
        return left
    await ctx.client.patch(live, {"spec": {"runPolicy": {"cleanPodPolicy": "Running"}}})
    return None
