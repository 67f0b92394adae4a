"""The objects that put the edge agents into a cluster, and let the manager hear them."""

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apps.v1 import DaemonSet
from trimtab.apis.core.v1 import Namespace, Service, ServiceAccount, ServicePort, ServiceSpec
from trimtab.apis.rbac import v1 as rbac
from trimtab.controller import ConfigError, renaming
from trimtab.controller.addresses import split_address
from trimtab.controller.manifests.installation import bound_role
from trimtab.edge import protocol
from trimtab.edge.protocol import AGENT
from trimtab.features import token_review
from trimtab.features.edge.nodes.roster import ROSTER
from trimtab.features.edge.settings import GATEWAY, EdgeSettings
from trimtab.features.shared import MANAGER, MANAGER_PODS, Shared

PORT = 9000
_HOST, _CREDENTIALS = "/rootfs", "/var/run/trimtab"


def agent_objects(shared: Shared) -> list[Resource]:
    settings: EdgeSettings = shared.edge
    if (namespace := settings.namespace) != shared.install_namespace:
        raise ConfigError("--agent-namespace: an installed manager has its agents beside it")
    # The agents need host paths and a host port.
    privileged = {"pod-security.kubernetes.io/enforce": "privileged"}
    port = ServicePort(name="agents", port=PORT)
    if (listening := split_address(settings.agent_address)[1]) != PORT:
        port.target_port = listening
    spec = ServiceSpec(selector=MANAGER_PODS, ports=[port])
    return [
        Namespace(metadata=ObjectMeta(name=namespace, labels=privileged)),
        *_gateway_rights(namespace),
        Service(metadata=ObjectMeta(name=GATEWAY, namespace=namespace), spec=spec),
        # The account has no rights: its token only proves the agent's node to the manager.
        ServiceAccount(
            metadata=ObjectMeta(name=AGENT, namespace=namespace),
            automount_service_account_token=False,
        ),
        _daemon_set(settings, is_same_user=shared.is_local),
    ]


def _gateway_rights(namespace: str) -> list[Resource]:
    certificate = rbac.PolicyRule(
        api_groups=[""],
        resources=["configmaps", "secrets"],
        resource_names=[GATEWAY],
        verbs=["create", "get", "patch", "update"],
    )
    roster = rbac.PolicyRule(
        api_groups=[""],
        resources=["configmaps"],
        resource_names=[ROSTER],
        verbs=["create", "patch"],
    )
    manager = rbac.Subject(kind="ServiceAccount", name=MANAGER, namespace=namespace)
    return [
        *bound_role(ObjectMeta(name=GATEWAY), [token_review.RULE], manager),
        *bound_role(ObjectMeta(name=GATEWAY, namespace=namespace), [certificate, roster], manager),
    ]


def _daemon_set(settings: EdgeSettings, *, is_same_user: bool) -> DaemonSet:
    token = {"audience": protocol.AUDIENCE, "expirationSeconds": 3600, "path": "token"}
    sources = [{"serviceAccountToken": token}, {"configMap": {"name": GATEWAY}}]
    volumes = [
        {"name": "credentials", "projected": {"sources": sources}},
        # The whole host is mounted, and not each allowed root: a pod cannot start with a host path
        # that is absent and that the node cannot make, as on a read-only root file system.
        {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
    ]
    mounts = [
        {"name": "credentials", "mountPath": _CREDENTIALS},
        # Without propagation, this mount would keep other pods' volumes from being detached.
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
            *["--same-user"] * is_same_user,
        ],
        "env": renaming.variables(),
        "ports": [{"name": "workers", "containerPort": port, "hostPort": port}],
        "startupProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 300},
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": port}, "timeoutSeconds": 10},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": port}, "periodSeconds": 2},
        "resources": {"requests": {"cpu": "20m", "memory": "96Mi"}},
        # The agent reads and replaces files of any owner, and opens directories to workers.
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
    # All agents restart at once, so that an absent node holds up no upgrade. Workers keep running.
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    spec = {"selector": {"matchLabels": labels}, "template": template, "updateStrategy": strategy}
    return DaemonSet.from_dict({"metadata": metadata, "spec": spec})
