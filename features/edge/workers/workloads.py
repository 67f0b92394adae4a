"""The Jobs, Deployments and Services that run workers."""

from collections.abc import Callable
from copy import copy
from typing import Self, TypeVar

from trimtab.apis import LabelSelector, ObjectMeta, Resource
from trimtab.apis.apps import v1 as apps
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job, JobSpec
from trimtab.apis.core import v1 as core
from trimtab.apis.core.v1 import Pod, PodTemplateSpec, Secret, Service
from trimtab.controller import Context, Watch
from trimtab.controller.errors import TrimtabError
from trimtab.features.causes.refused_children import is_refused
from trimtab.features.edge import names
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers import observing
from trimtab.features.edge.workers.pods import FETCH, join_workers_group
from trimtab.features.template_hash import TEMPLATE_HASH, template_hash
from trimtab.plugins.pod_problems import first_problem

JOBS, DEPLOYMENTS = Watch(Job, labels=names.MANAGED), Watch(Deployment, labels=names.MANAGED)
SERVICES, SECRETS = Watch(Service, labels=names.MANAGED), Watch(Secret, labels=names.MANAGED)
PODS = Watch(Pod, labels=names.MANAGED)
# Where `worker.serve` listens.
SERVING_PORT = 5000
_UNBUFFERED = "PYTHONUNBUFFERED"


class Planner:
    """The base of the plans that build the Jobs of an edge job."""

    job: Resource
    settings: EdgeSettings

    def with_image(self, image: str) -> Self:
        """A copy that plans as a manager would whose `--image` is `image`."""
        other = copy(self)
        other.settings = self.settings.model_copy(update={"image": image})
        return other


P = TypeVar("P", bound=Planner)
W = TypeVar("W", Job, Deployment)


def new_job(
    owner: Resource, template: PodTemplateSpec, *, retries: int, seconds: int | None = None
) -> Job:
    """The Job is named after its worker's role. A deadline in the template replaces `seconds`."""
    # With Never, a failed pod stays, and so do its log and its termination message.
    policy = template.spec.restart_policy
    template.spec.restart_policy = "OnFailure" if policy == "OnFailure" else "Never"
    spec = JobSpec(
        template=template,
        backoff_limit=retries,
        active_deadline_seconds=template.spec.active_deadline_seconds or seconds,
        # Otherwise a pod that is being stopped could write at the same time as its successor.
        pod_replacement_policy="Failed",
    )
    metadata = _metadata(owner, template.metadata.labels[names.ROLE], template)
    metadata.annotations[TEMPLATE_HASH] = template_hash(spec.to_dict())
    # What follows is not hashed, so that Jobs which an older release made without it are kept.
    if any(volume.host_path for volume in template.spec.volumes):
        join_workers_group(template.spec)
    return unbuffered(Job(metadata=metadata, spec=spec))


def unbuffered(workload: W) -> W:
    """With buffering, a running worker's log is empty, and a crashed worker's is out of order."""
    for container in workload.spec.template.spec.containers:
        if not _is_unbuffered(container):
            container.env.insert(0, core.EnvVar(name=_UNBUFFERED, value="1"))
    return workload


async def run_job(plan: P, build: Callable[[P], Job], ctx: Context) -> Job | None:
    """Keep the Job that `build` makes. Returns `None` while an outdated Job is being replaced."""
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
    """Apply `wanted`, but leave out changes from an upgrade that would needlessly restart it."""
    live = await ctx.client.find(Deployment, wanted.name)
    pod = wanted.spec.template.spec
    if live and live.status.available_replicas and _needs_nodes_port(pod):
        # Keep the fetch images: the serving pod would have to stop before the next could start.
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
    ports = [core.ServicePort(name="tcp-0", port=port, protocol="TCP")]
    spec = core.ServiceSpec(selector=names.selector(owner, worker_type), ports=ports)
    metadata = ObjectMeta(name=name, namespace=owner.metadata.namespace, labels=labels)
    return Service(metadata=metadata, spec=spec)


def service_for(owner: Resource, server: Deployment) -> Service:
    """It leads to the ports that the worker's containers declare, or else to the library's."""
    template = server.spec.template
    worker_type = template.metadata.labels[names.label(owner, "worker-type")]
    service = new_service(owner, worker_type, SERVING_PORT)
    declared = (port for each in template.spec.containers for port in each.ports)
    ports = dict.fromkeys((each.container_port, each.protocol or "TCP") for each in declared)
    service.spec.ports = [
        core.ServicePort(name=f"{protocol.lower()}-{index}", port=port, protocol=protocol)
        for index, (port, protocol) in enumerate(ports)
    ] or service.spec.ports
    return service


async def offer(service: Service, ctx: Context) -> None:
    """The job needs no such Service, so it goes on if the user has one of that name, or a quota."""
    try:
        await ctx.apply(service)
    except TrimtabError as error:
        if not is_refused(error):
            raise
        ctx.event("NoService", str(error), warning=True)


def address_of(service: Service) -> str:
    return f"{service.name}.{service.namespace}" if service.namespace else service.name


def _needs_nodes_port(pod: core.PodSpec) -> bool:
    return bool(pod.host_network) or any(p.host_port for e in pod.containers for p in e.ports)


def _is_unbuffered(container: core.Container) -> bool:
    return any(each.name == _UNBUFFERED for each in container.env)


def _hash(job: Job) -> str | None:
    return job.metadata.annotations.get(TEMPLATE_HASH)


def _metadata(owner: Resource, suffix: str, template: PodTemplateSpec) -> ObjectMeta:
    name, of_pods = names.child_name(owner, suffix), template.metadata.labels
    labels = names.labels(owner, of_pods[names.label(owner, "worker-type")])
    labels[names.ROLE] = of_pods[names.ROLE]
    return ObjectMeta(name=name, namespace=owner.metadata.namespace, labels=labels)
