"""What a JointInferenceService becomes."""

from collections.abc import Sequence

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.autoscaling import v2 as autoscaling
from trimtab.apis.core.v1 import Service
from trimtab.apis.edge.v1alpha1 import Autoscaling, CloudWorker, JointInferenceService
from trimtab.features.edge.names import child_name
from trimtab.features.edge.references import References
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers import hard_examples
from trimtab.features.edge.workers.observing import role_of
from trimtab.features.edge.workers.pods import WorkerPod
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.edge.workers.workloads import (
    SERVING_PORT,
    address_of,
    new_deployment,
    new_service,
    service_for,
)

EDGE, CLOUD = "edge", "cloud"


def children(
    owner: JointInferenceService,
    objects: Sequence[Resource],
    settings: EdgeSettings,
    tokens: Tokens,
) -> list[Resource]:
    """The cloud's Service, the Deployments and autoscalers. Raises `Blocked` for a bad spec."""
    references = References(owner, objects, settings)
    service = new_service(owner, CLOUD, SERVING_PORT)
    workers: dict[str, CloudWorker] = {CLOUD: owner.spec.cloud_worker, EDGE: owner.spec.edge_worker}
    made: list[Resource] = [service]
    for role, worker in workers.items():
        field = f"spec.{role}Worker"
        pod = WorkerPod(field, worker, references, settings)
        model, source = references.model(f"{field}.model", worker.model)
        pod.set(MODEL_URL=pod.read(source))
        pod.give_certificate(tokens, is_server=role == CLOUD)
        if role == CLOUD:
            pod.set(BIG_MODEL_BIND_PORT=SERVING_PORT)
            pod.await_readiness(SERVING_PORT)
        else:
            pod.set(BIG_MODEL_IP=address_of(service), BIG_MODEL_PORT=SERVING_PORT)
            pod.set_miner(mining := owner.spec.edge_worker.hard_example_mining)
            hard_examples.give_folder(pod, field, mining, references)
            pod.await_readiness()
        template = pod.finish(role, role, tokens)
        # Users of Sedna select this label in Services of their own.
        app = child_name(owner, f"{role}-svc").replace(f"-{role}-svc", f"-{role.title()}-svc")
        template.metadata.labels["app.sedna.io"] = app
        if model.status and model.status.revision:
            # A job has deployed a new file to the Model, which new pods are to load.
            template.metadata.annotations["trimtab.dev/model-revision"] = model.status.revision
        replicas = None if worker.hpa else 1
        deployment = new_deployment(owner, f"deployment-{role}", template, replicas=replicas)
        made.append(deployment)
        if worker.hpa:
            made.append(_autoscaler(deployment, worker.hpa))
    return made


def edge_service(owner: JointInferenceService, made: Sequence[Resource]) -> Service:
    """The Service through which clients reach the edge worker, one of the children `made`."""
    [edge] = (each for each in made if isinstance(each, Deployment) and role_of(each) == EDGE)
    return service_for(owner, edge)


def _autoscaler(deployment: Deployment, wish: Autoscaling) -> Resource:
    own = deployment.metadata
    target = {"apiVersion": deployment.api_version, "kind": deployment.kind, "name": own.name}
    fields = wish.to_dict() | {"scaleTargetRef": target}
    spec = autoscaling.HorizontalPodAutoscalerSpec.from_dict(fields)
    metadata = ObjectMeta(name=f"hpa-{own.name}", namespace=own.namespace, labels=own.labels)
    return autoscaling.HorizontalPodAutoscaler(metadata=metadata, spec=spec)
