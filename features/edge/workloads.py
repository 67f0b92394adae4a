"""The Jobs, Deployments and Services that run workers."""

from collections.abc import Callable
from copy import copy
from typing import Self, TypeVar

from trimtab.apis import LabelSelector, ObjectMeta, Resource
from trimtab.apis.apps import v1 as apps
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job, JobSpec
from trimtab.apis.core.v1 import (
    Container,
    EnvVar,
    Pod,
    PodSecurityContext,
    PodSpec,
    PodTemplateSpec,
    Secret,
    Service,
    ServicePort,
    ServiceSpec,
)
from trimtab.controller import Context, Watch
from trimtab.edge.protocol import WORKER_ID
from trimtab.features.edge import names, observing
from trimtab.features.edge.pods import FETCH
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.template_hash import TEMPLATE_HASH, template_hash
from trimtab.plugins.pod_problems import first_problem

JOBS, DEPLOYMENTS = Watch(Job, labels=names.MANAGED), Watch(Deployment, labels=names.MANAGED)
SERVICES, SECRETS = Watch(Service, labels=names.MANAGED), Watch(Secret, labels=names.MANAGED)
PODS = Watch(Pod, labels=names.MANAGED)
_UNBUFFERED = "PYTHONUNBUFFERED"


class Planner:
    """What makes the Jobs of `job`."""

    job: Resource
    settings: EdgeSettings

    def with_image(self, image: str) -> Self:
        """As a manager with that `--image` would plan."""
        other = copy(self)
        other.settings = self.settings.model_copy(update={"image": image})
        return other


P = TypeVar("P", bound=Planner)
W = TypeVar("W", Job, Deployment)


def new_job(
    owner: Resource, template: PodTemplateSpec, *, retries: int, seconds: int | None = None
) -> Job:
    """It is named after its role. A deadline in the template replaces `seconds`."""
    # With Never, a failed pod stays, and so do its log and its last words.
    policy = template.spec.restart_policy
    template.spec.restart_policy = "OnFailure" if policy == "OnFailure" else "Never"
    spec = JobSpec(
        template=template,
        backoff_limit=retries,
        active_deadline_seconds=template.spec.active_deadline_seconds or seconds,
        # Or a pod that is being stopped could write beside its successor.
        pod_replacement_policy="Failed",
    )
    metadata = _metadata(owner, template.metadata.labels[names.ROLE], template)
    metadata.annotations[TEMPLATE_HASH] = template_hash(spec.to_dict())
    # The rest is outside the hash, so that the Jobs of a release that lacked it are not replaced.
    if any(volume.host_path for volume in template.spec.volumes):
        context = template.spec.security_context or PodSecurityContext()
        context.supplemental_groups = sorted({*context.supplemental_groups, WORKER_ID})
        template.spec.security_context = context
    return unbuffered(Job(metadata=metadata, spec=spec))


def unbuffered(workload: W) -> W:
    """Or a running worker's log would be empty, and a crashed one's would be out of order."""
    for container in workload.spec.template.spec.containers:
        if not _is_unbuffered(container):
            container.env.insert(0, EnvVar(name=_UNBUFFERED, value="1"))
    return workload


async def run_job(plan: P, build: Callable[[P], Job], ctx: Context) -> Job | None:
    """`None` while one that was made from another spec is being replaced."""
    wanted = build(plan)
    live = await ctx.apply(wanted, create_only=True)
    if live.metadata.deletion_timestamp:
        return None
    if _hash(live) == _hash(wanted) or live.has_condition("Complete"):
        return live
    # An upgrade brings another image of ours, which is no reason to stop a worker that is well.
    pod = live.spec.template.spec
    images = {each.image or "" for each in (*pod.init_containers, *pod.containers)}
    if any(_hash(live) == _hash(build(plan.with_image(each))) for each in images):
        pods = observing.in_role(await observing.pods_of(plan.job, ctx), observing.role_of(live))
        if not first_problem(pods[:1]):
            return live
    await ctx.client.delete(live, propagation="Foreground", missing_ok=True)
    return None


async def run_server(wanted: Deployment, ctx: Context) -> Deployment:
    """Apply it, without those changes of an upgrade for which a server need not be disturbed."""
    live = await ctx.client.find(Deployment, wanted.name)
    pod = wanted.spec.template.spec
    if live and live.status.available_replicas and _needs_nodes_port(pod):
        # Its pod would have to stop before the next could start.
        images = {each.name: each.image for each in live.spec.template.spec.init_containers}
        for container in (each for each in pod.init_containers if each.command == FETCH):
            container.image = images.get(container.name, container.image)
    if not live or all(map(_is_unbuffered, live.spec.template.spec.containers)):
        wanted = unbuffered(wanted)
    return await ctx.apply(wanted)


def new_deployment(
    owner: Resource, suffix: str, template: PodTemplateSpec, *, replicas: int | None = 1
) -> Deployment:
    pod = template.spec
    pod.restart_policy = "Always"
    # An old pod goes only once the new one is ready, unless both would need the node's port.
    surge = apps.RollingUpdateDeployment(max_surge=1, max_unavailable=0)
    strategy = apps.DeploymentStrategy(type="RollingUpdate", rolling_update=surge)
    if _needs_nodes_port(pod):
        surge.max_surge, surge.max_unavailable = 0, 1
    worker_type = template.metadata.labels[names.label(owner, "worker-type")]
    spec = apps.DeploymentSpec(
        replicas=replicas,
        selector=LabelSelector(match_labels=names.selector(owner, worker_type)),
        template=template,
        strategy=strategy,
        revision_history_limit=2,
    )
    return Deployment(metadata=_metadata(owner, suffix, template), spec=spec)


def new_service(owner: Resource, worker_type: str, port: int) -> Service:
    name, labels = names.child_name(owner, worker_type), names.labels(owner, worker_type)
    spec = ServiceSpec(
        selector=names.selector(owner, worker_type),
        ports=[ServicePort(name="tcp-0", port=port, protocol="TCP")],
    )
    metadata = ObjectMeta(name=name, namespace=owner.metadata.namespace, labels=labels)
    return Service(metadata=metadata, spec=spec)


def address_of(service: Service) -> str:
    return f"{service.name}.{service.namespace}" if service.namespace else service.name


def _needs_nodes_port(pod: PodSpec) -> bool:
    return bool(pod.host_network) or any(p.host_port for e in pod.containers for p in e.ports)


def _is_unbuffered(container: Container) -> bool:
    return any(each.name == _UNBUFFERED for each in container.env)


def _hash(job: Job) -> str | None:
    return job.metadata.annotations.get(TEMPLATE_HASH)


def _metadata(owner: Resource, suffix: str, template: PodTemplateSpec) -> ObjectMeta:
    labels = template.metadata.labels
    ours = names.labels(owner, labels[names.label(owner, "worker-type")])
    return ObjectMeta(
        name=names.child_name(owner, suffix),
        namespace=owner.metadata.namespace,
        labels=ours | {names.ROLE: labels[names.ROLE]},
    )
