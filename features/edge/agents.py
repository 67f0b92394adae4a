"""The objects that put the edge agents into a cluster, and let the manager hear them."""

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apps.v1 import DaemonSet
from trimtab.apis.core.v1 import Service, ServiceAccount, ServicePort, ServiceSpec
from trimtab.apis.rbac import v1 as rbac
from trimtab.controller.manifests.installation import bound_role
from trimtab.edge import protocol
from trimtab.features import token_review
from trimtab.features.edge.settings import AGENT, GATEWAY, EdgeSettings

PORT = 9000
_HOST, _CREDENTIALS = "/rootfs", "/var/run/trimtab"


def agent_objects(settings: EdgeSettings) -> tuple[ServiceAccount, DaemonSet]:
    """The account has no rights: its token only proves the node to the manager."""
    metadata = ObjectMeta(name=AGENT, namespace=settings.namespace)
    account = ServiceAccount(metadata=metadata, automount_service_account_token=False)
    return account, _daemon_set(settings)


def gateway_service(namespace: str, selector: dict[str, str]) -> Service:
    spec = ServiceSpec(selector=selector, ports=[ServicePort(name="agents", port=PORT)])
    return Service(metadata=ObjectMeta(name=GATEWAY, namespace=namespace), spec=spec)


def gateway_rights(namespace: str, manager_account: str) -> list[Resource]:
    certificate = rbac.PolicyRule(
        api_groups=[""],
        resources=["configmaps", "secrets"],
        resource_names=[GATEWAY],
        verbs=["create", "get", "patch", "update"],
    )
    manager = rbac.Subject(kind="ServiceAccount", name=manager_account, namespace=namespace)
    return [
        *bound_role(ObjectMeta(name=GATEWAY), [token_review.RULE], manager),
        *bound_role(ObjectMeta(name=GATEWAY, namespace=namespace), [certificate], manager),
    ]


def _daemon_set(settings: EdgeSettings) -> DaemonSet:
    token = {"audience": protocol.AUDIENCE, "expirationSeconds": 3600, "path": "token"}
    sources = [{"serviceAccountToken": token}, {"configMap": {"name": GATEWAY}}]
    volumes = [
        {"name": "credentials", "projected": {"sources": sources}},
        # Not each root by itself: a pod cannot start with a host path that is absent and that the
        # node cannot make, as where its root is read-only.
        {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
    ]
    mounts = [
        {"name": "credentials", "mountPath": _CREDENTIALS},
        # Unless it follows the node's mounts, it keeps other pods' volumes from being detached.
        {"name": "host", "mountPath": _HOST, "mountPropagation": "HostToContainer"},
    ]
    port = protocol.WORKER_PORT
    container = {
        "name": "agent",
        "image": settings.image,
        "command": ["trimtab", "agent"],
        "args": [
            f"--manager={GATEWAY}.{settings.namespace}.svc:{PORT}",
            f"--token-file={_CREDENTIALS}/token",
            f"--ca-file={_CREDENTIALS}/ca.crt",
            f"--host-mount={_HOST}",
            *(f"--allowed-root={root}" for root in settings.roots),
        ],
        "ports": [{"name": "workers", "containerPort": port, "hostPort": port}],
        "startupProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 300},
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": port}, "timeoutSeconds": 10},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": port}, "periodSeconds": 2},
        "resources": {"requests": {"cpu": "20m", "memory": "96Mi"}},
        # It reads and replaces files of any owner, and opens directories to workers.
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    }
    labels = {"app.kubernetes.io/name": AGENT}
    pod = {
        "serviceAccountName": AGENT,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": volumes,
    }
    metadata = {"name": AGENT, "namespace": settings.namespace, "labels": labels}
    template = {"metadata": {"labels": labels}, "spec": pod}
    # Or one node that is away would keep all others from being upgraded. Workers outlast a restart.
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    spec = {"selector": {"matchLabels": labels}, "template": template, "updateStrategy": strategy}
    return DaemonSet.from_dict({"metadata": metadata, "spec": spec})
