"""The objects that put a manager into a cluster."""

from collections.abc import Iterator, Sequence
from typing import Any

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Namespace, Service, ServiceAccount
from trimtab.apis.rbac import v1 as rbac
from trimtab.controller import renaming
from trimtab.controller.addresses import is_on, split_address
from trimtab.controller.checks import check_name
from trimtab.controller.manifests.crds import definitions
from trimtab.controller.manifests.rbac import CHANGE, READ, Grant, permissions
from trimtab.controller.manifests.settings import ManifestSettings
from trimtab.controller.webhooks.configuration import SERVICE_PORT, configurations
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.self_issued import SelfIssued

# Nothing deletes objects of these kinds when an installation is removed.
HOLD_USERS_DATA = ("Namespace", "CustomResourceDefinition", "PersistentVolumeClaim")


class Installation:
    """The manifests of a manager that runs in `namespace`."""

    def __init__(self, settings: ManifestSettings, namespace: str) -> None:
        self._settings, self.namespace = settings, check_name(namespace)
        self._labels = {"app.kubernetes.io/name": settings.name}
        self._ports = {
            "metrics": _port(settings.metrics_address, 8080),
            "health": _port(settings.health_address, 8081),
        }
        if settings.webhooks:
            self._ports["webhooks"] = _port(settings.webhook_address, 9443)

    def objects(self, image: str, command: Sequence[str]) -> list[Resource]:
        """All the objects, in an order in which they can be applied."""
        return [
            *definitions(self._settings, self.namespace),
            Namespace(metadata=ObjectMeta(name=self.namespace)),
            ServiceAccount(metadata=self._metadata(self.namespace)),
            *self._roles(),
            self._deployment(image, command),
            *([self._webhook_service()] if self._settings.webhooks else []),
            *configurations(self._settings, self.namespace),
        ]

    def _metadata(self, namespace: str, name: str = "") -> ObjectMeta:
        name = name or self._settings.name
        return ObjectMeta(name=name, namespace=namespace or None, labels=dict(self._labels))

    def _roles(self) -> Iterator[Resource]:
        own = self._settings
        account = rbac.Subject(kind="ServiceAccount", name=own.name, namespace=self.namespace)
        granted = permissions(own.controllers, own.namespaces, own.rules, self._own_grants())
        for namespace, rules in granted.items():
            yield from bound_role(self._metadata(namespace), rules, account)
        if own.metrics_secure:
            reading = rbac.PolicyRule(non_resource_urls=["/metrics"], verbs=["get"])
            metadata = self._metadata("", f"{own.name}-metrics-reader")
            yield rbac.ClusterRole(metadata=metadata, rules=[reading])

    def _own_grants(self) -> Iterator[Grant]:
        settings, namespace = self._settings, self.namespace
        lease = Grant(namespace, "coordination.k8s.io", "leases", ("create",))
        # RBAC cannot narrow a create to one name.
        yield from (lease, lease._replace(verbs=(*READ, *CHANGE), names=(settings.name,)))
        if settings.shards:
            # Each replica also keeps a Lease of its own, whose name is random.
            yield lease._replace(verbs=(*READ, *CHANGE, "delete"))
        if settings.metrics_secure:
            yield Grant("", "authentication.k8s.io", "tokenreviews", ("create",))
            yield Grant("", "authorization.k8s.io", "subjectaccessreviews", ("create",))
        if settings.webhooks and not settings.webhook_certificates:
            issued = SelfIssued(settings, namespace)
            yield Grant(namespace, "", "secrets", (*READ, *CHANGE, "create"), (issued.secret.name,))
            for kind, name in issued.trusting:
                own = kind.resource_type
                yield Grant("", own.group, own.plural, (*READ, *CHANGE), (name,))

    def _deployment(self, image: str, command: Sequence[str]) -> Deployment:
        own, container = self._settings, self._container(image, command)
        pod: dict[str, Any] = {
            "serviceAccountName": own.name,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
        }
        for volume, secret, flag, folder in (
            (
                "tls",
                own.webhook_secret,
                "webhook-cert-dir",
                own.webhooks and own.webhook_certificates,
            ),
            (
                "metrics-tls",
                f"{own.name}-metrics-tls",
                "metrics-cert-path",
                own.metrics_certificates,
            ),
        ):
            if folder:
                pod.setdefault("volumes", []).append(
                    {"name": volume, "secret": {"secretName": secret}}
                )
                mount = {"name": volume, "mountPath": str(folder), "readOnly": True}
                container.setdefault("volumeMounts", []).append(mount)
                container["args"].append(f"--{flag}={folder}")
        spec = {
            # While no replica answers, the API server refuses what the webhooks would see.
            "replicas": 2 if own.webhooks or own.shards else 1,
            "selector": {"matchLabels": self._labels},
            "template": {"metadata": {"labels": self._labels}, "spec": pod},
        }
        metadata = self._metadata(self.namespace).to_dict()
        return Deployment.from_dict({"metadata": metadata, "spec": spec})

    def _container(self, image: str, command: Sequence[str]) -> dict[str, Any]:
        arguments = [
            # One replica needs the election too: a rolling update runs the old pod beside the new.
            "--leader-elect",
            *([f"--shards={self._settings.shards}"] if self._settings.shards else []),
            f"--metrics-bind-address=:{self._ports['metrics']}",
            *["--metrics-secure"] * self._settings.metrics_secure,
            f"--health-probe-bind-address=:{self._ports['health']}",
            *(f"--namespace={namespace}" for namespace in self._settings.namespaces),
        ]
        if "webhooks" in self._ports:
            arguments.append(f"--webhook-bind-address=:{self._ports['webhooks']}")
        # A port that serves both metrics and probes gets one entry.
        names = {number: name for name, number in reversed(self._ports.items())}
        health = self._ports["health"]
        return {
            "name": "manager",
            "image": image,
            **({"command": list(command)} if command else {}),
            "args": arguments,
            "env": renaming.variables(),
            "ports": [{"name": names[number], "containerPort": number} for number in sorted(names)],
            "livenessProbe": {
                "httpGet": {"path": "/healthz", "port": health},
                "initialDelaySeconds": 15,
                "periodSeconds": 20,
                "timeoutSeconds": 5,
            },
            "readinessProbe": {"httpGet": {"path": "/readyz", "port": health}, "periodSeconds": 5},
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
        }

    def _webhook_service(self) -> Service:
        spec: dict[str, Any] = {
            "selector": self._labels,
            "ports": [{"port": SERVICE_PORT, "targetPort": self._ports["webhooks"]}],
        }
        if any(isinstance(hook, Converter) for hook in self._settings.webhooks):
            # A pod is ready once it has listed its kinds, and that may need its own conversion.
            spec["publishNotReadyAddresses"] = True
        metadata = self._metadata(self.namespace, self._settings.webhook_service).to_dict()
        return Service.from_dict({"metadata": metadata, "spec": spec})


def bound_role(
    metadata: ObjectMeta, rules: list[rbac.PolicyRule], subject: rbac.Subject
) -> list[Resource]:
    """A role and its binding, for the whole cluster if `metadata` has no namespace."""
    role = (rbac.Role if metadata.namespace else rbac.ClusterRole)(metadata=metadata, rules=rules)
    reference = rbac.RoleRef(api_group=role.resource_type.group, kind=role.kind, name=role.name)
    kind = rbac.RoleBinding if metadata.namespace else rbac.ClusterRoleBinding
    binding = kind(metadata=metadata.model_copy(deep=True), role_ref=reference, subjects=[subject])
    return [role, binding]


def _port(address: str | None, default: int) -> int:
    return split_address(address)[1] if address and is_on(address) else default
