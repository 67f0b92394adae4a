"""Keeps a joint inference service's children, and tells its state from what is available now."""

from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.autoscaling.v2 import HorizontalPodAutoscaler
from trimtab.apis.edge import v1alpha1 as edge
from trimtab.apis.edge.v1alpha1 import JointInferenceService, JointInferenceServiceStatus
from trimtab.controller import Context
from trimtab.features.edge.blocked import BLOCKED, DEGRADED, shortened, show
from trimtab.features.edge.references import gather
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers import hard_examples, observing
from trimtab.features.edge.workers.hindrances import unmounted
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import offer, run_server
from trimtab.features.joint_inference.children import CLOUD, EDGE, children, edge_service


async def reconcile(settings: EdgeSettings, service: JointInferenceService, ctx: Context) -> None:
    status = service.status = service.status or JointInferenceServiceStatus()
    status.start_time = status.start_time or ctx.now()
    # Observe first, to keep the state true while the spec is blocked. A new child causes a new run.
    await _observe(service, status, ctx)
    spec = service.spec
    models = [spec.edge_worker.model, spec.cloud_worker.model]
    secret = hard_examples.secret_of(spec.edge_worker.hard_example_mining)
    objects = await gather(service, ctx, models=models, secrets=[secret])
    tokens = await Tokens.issue(service, [EDGE, CLOUD], ctx, with_tls=True)
    for child in (made := children(service, objects, settings, tokens)):
        await (run_server(child, ctx) if isinstance(child, Deployment) else ctx.apply(child))
    await offer(edge_service(service, made), ctx)
    await ctx.prune(HorizontalPodAutoscaler)


async def _observe(
    service: JointInferenceService, status: JointInferenceServiceStatus, ctx: Context
) -> None:
    deployments = {observing.role_of(each): each for each in await ctx.children(Deployment)}
    pods = await observing.pods_of(service, ctx)
    available = [role for role, each in deployments.items() if each.status.available_replicas]
    troubles = {
        role: observing.deployment_trouble(each, pods)
        or await unmounted(observing.in_role(pods, role), ctx)
        for role, each in deployments.items()
    }
    missing = [role for role in (EDGE, CLOUD) if role not in available]
    status.active, status.failed = len(available), sum(bool(troubles.get(each)) for each in missing)
    if missing:
        status.phase = "Failed" if status.failed else "Pending"
        whys = (f"the {role} worker: {troubles.get(role) or 'no pod is ready'}" for role in missing)
        reason, message = f"{missing[0].title()}Unavailable", shortened("; ".join(whys))
    else:
        status.phase, reason, message = "Running", "Available", "both workers are available"
    # Only the current state is listed, so that `kubectl wait` never finds a state that has passed.
    last = next((each for each in status.conditions if each.type == status.phase), None)
    if last is None or (last.reason, last.message) != (reason, message):
        entry = edge.EdgeCondition(
            type=status.phase,
            status="True",
            reason=reason,
            message=message,
            last_heartbeat_time=ctx.now(),
            last_transition_time=last.last_transition_time if last else ctx.now(),
        )
        standing = [each for each in status.conditions if each.type in (BLOCKED, DEGRADED)]
        status.conditions = [*standing, entry]
    # A pod's latest process speaks for it, and a pod that is gone no longer does.
    latest = {each.name.partition(" ")[0]: each.cloud_error for each in status.workers}
    error = next(filter(None, (latest.get(pod.name) for pod in pods)), None)
    problem = error and f"hard inputs get the edge's answer, as the cloud worker fails: {error}"
    mining = service.spec.edge_worker.hard_example_mining
    if not problem and (not_kept := hard_examples.degradation(mining, status.keep_error)):
        show(service, DEGRADED, *not_kept, ctx)
    else:
        show(service, DEGRADED, "CloudFailing", problem, ctx)
