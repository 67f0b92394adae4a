"""The Jobs, Deployments and Services that run workers."""

from trimtab.apis import LabelSelector, ObjectMeta, Resource
from trimtab.apis.apps import v1 as apps
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job, JobSpec
from trimtab.apis.core.v1 import Pod, PodTemplateSpec, Secret, Service, ServicePort, ServiceSpec
from trimtab.controller import Context, Watch
from trimtab.features.edge import names
from trimtab.features.template_hash import TEMPLATE_HASH, template_hash

JOBS, DEPLOYMENTS = Watch(Job, labels=names.MANAGED), Watch(Deployment, labels=names.MANAGED)
SERVICES, SECRETS = Watch(Service, labels=names.MANAGED), Watch(Secret, labels=names.MANAGED)
PODS = Watch(Pod, labels=names.MANAGED)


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
    return Job(metadata=metadata, spec=spec)


async def run_job(wanted: Job, ctx: Context) -> Job | None:
    """`None` while one that was made from another spec is being replaced."""
    live = await ctx.apply(wanted, create_only=True)
    hashes = {each.metadata.annotations.get(TEMPLATE_HASH) for each in (wanted, live)}
    if live.metadata.deletion_timestamp:
        return None
    if len(hashes) > 1 and not live.has_condition("Complete"):
        await ctx.client.delete(live, propagation="Foreground", missing_ok=True)
        return None
    return live


def new_deployment(
    owner: Resource, suffix: str, template: PodTemplateSpec, *, replicas: int | None = 1
) -> Deployment:
    pod = template.spec
    pod.restart_policy = "Always"
    # An old pod goes only once the new one is ready, unless both would need the node's port.
    surge = apps.RollingUpdateDeployment(max_surge=1, max_unavailable=0)
    strategy = apps.DeploymentStrategy(type="RollingUpdate", rolling_update=surge)
    if pod.host_network or any(port.host_port for each in pod.containers for port in each.ports):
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


def _metadata(owner: Resource, suffix: str, template: PodTemplateSpec) -> ObjectMeta:
    labels = template.metadata.labels
    ours = names.labels(owner, labels[names.label(owner, "worker-type")])
    return ObjectMeta(
        name=names.child_name(owner, suffix),
        namespace=owner.metadata.namespace,
        labels=ours | {names.ROLE: labels[names.ROLE]},
    )
