"""What a JointInferenceService becomes."""

from collections.abc import Sequence

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.autoscaling import v2 as autoscaling
from trimtab.apis.edge.v1alpha1 import Autoscaling, CloudWorker, JointInferenceService
from trimtab.features.edge.names import child_name
from trimtab.features.edge.pods import WorkerPod
from trimtab.features.edge.references import References
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.tokens import Tokens
from trimtab.features.edge.workloads import address_of, new_deployment, new_service

EDGE, CLOUD = "edge", "cloud"
_PORT = 5000


def children(
    owner: JointInferenceService,
    objects: Sequence[Resource],
    settings: EdgeSettings,
    tokens: Tokens,
) -> list[Resource]:
    """The Service, Deployments and autoscalers. Raises `Blocked` for a spec that cannot run."""
    references, service = References(owner, objects, settings), new_service(owner, CLOUD, _PORT)
    workers: dict[str, CloudWorker] = {CLOUD: owner.spec.cloud_worker, EDGE: owner.spec.edge_worker}
    made: list[Resource] = [service]
    for role, worker in workers.items():
        field = f"spec.{role}Worker"
        pod = WorkerPod(field, worker, references, settings)
        pod.set(MODEL_URL=pod.read(references.model(f"{field}.model", worker.model)[1]))
        pod.give_certificate(tokens, is_server=role == CLOUD)
        if role == CLOUD:
            pod.set(BIG_MODEL_BIND_PORT=_PORT)
            pod.await_readiness(_PORT)
        else:
            pod.set(BIG_MODEL_IP=address_of(service), BIG_MODEL_PORT=_PORT)
            pod.set_miner(owner.spec.edge_worker.hard_example_mining)
            pod.await_readiness()
        template = pod.finish(role, role, tokens)
        # Users of Sedna select this label in Services of their own.
        app = child_name(owner, f"{role}-svc").replace(f"-{role}-svc", f"-{role.title()}-svc")
        template.metadata.labels["app.sedna.io"] = app
        replicas = None if worker.hpa else 1
        deployment = new_deployment(owner, f"deployment-{role}", template, replicas=replicas)
        made.append(deployment)
        if worker.hpa:
            made.append(_autoscaler(deployment, worker.hpa))
    return made


def _autoscaler(deployment: Deployment, wish: Autoscaling) -> Resource:
    own = deployment.metadata
    target = {"apiVersion": deployment.api_version, "kind": deployment.kind, "name": own.name}
    fields = wish.to_dict() | {"scaleTargetRef": target}
    spec = autoscaling.HorizontalPodAutoscalerSpec.from_dict(fields)
    metadata = ObjectMeta(name=f"hpa-{own.name}", namespace=own.namespace, labels=own.labels)
    return autoscaling.HorizontalPodAutoscaler(metadata=metadata, spec=spec)
