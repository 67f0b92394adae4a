"""The objects that put a manager into a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.apiextensions.v1 import CustomResourceDefinition
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Namespace, Service, ServiceAccount
from trimtab.apis.rbac.v1 import (
    ClusterRole,
    ClusterRoleBinding,
    PolicyRule,
    Role,
    RoleBinding,
    RoleRef,
    Subject,
)
from trimtab.controller.addresses import is_on, split_address
from trimtab.controller.checks import check_name
from trimtab.controller.manifests.crds import definitions, own_kinds
from trimtab.controller.manifests.rbac import CHANGE, READ, Grant, permissions
from trimtab.controller.reconcile.controller import Controller
from trimtab.controller.webhooks.configuration import SERVICE_PORT, configurations
from trimtab.controller.webhooks.conversion import Converter
from trimtab.controller.webhooks.self_issued import SelfIssued
from trimtab.controller.webhooks.settings import WebhookSettings


@dataclass(frozen=True, kw_only=True)
class Installation:
    """A manager that runs in `namespace`. The other fields are the arguments of `Manager`."""

    namespace: str
    name: str
    controllers: Sequence[Controller[Any]]
    webhooks: WebhookSettings
    namespaces: Sequence[str]
    shards: int
    metrics_address: str | None
    health_address: str | None
    crds: Sequence[type[Resource] | Resource] | None
    rules: Sequence[PolicyRule]

    def __post_init__(self) -> None:
        check_name(self.namespace)

    @property
    def _labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name}

    @property
    def _ports(self) -> dict[str, int]:
        metrics, health = _port(self.metrics_address, 8080), _port(self.health_address, 8081)
        webhooks = {"webhooks": _port(self.webhooks.address, 9443)} if self.webhooks.hooks else {}
        return {"metrics": metrics, "health": health} | webhooks

    def definitions(self) -> list[CustomResourceDefinition]:
        wanted = (
            own_kinds(self.controllers, self.webhooks.hooks) if self.crds is None else self.crds
        )
        return definitions(wanted, self.webhooks, self.namespace)

    def objects(self, image: str, command: Sequence[str]) -> list[Resource]:
        """In an order in which they can be applied."""
        return [
            *self.definitions(),
            Namespace(metadata=ObjectMeta(name=self.namespace)),
            ServiceAccount(metadata=self._metadata(self.namespace)),
            *self._roles(),
            self._deployment(image, command),
            *([self._webhook_service()] if self.webhooks.hooks else []),
            *configurations(self.webhooks, self.namespace),
        ]

    def _metadata(self, namespace: str, name: str = "") -> ObjectMeta:
        name = name or self.name
        return ObjectMeta(name=name, namespace=namespace or None, labels=dict(self._labels))

    def _roles(self) -> Iterator[Resource]:
        account = Subject(kind="ServiceAccount", name=self.name, namespace=self.namespace)
        granted = permissions(self.controllers, self.namespaces, self.rules, self._own_grants())
        for namespace, rules in granted.items():
            yield from bound_role(self._metadata(namespace), rules, account)

    def _own_grants(self) -> Iterator[Grant]:
        lease = Grant(self.namespace, "coordination.k8s.io", "leases", ("create",))
        # RBAC cannot narrow a create to one name.
        yield from (lease, lease._replace(verbs=(*READ, *CHANGE), names=(self.name,)))
        if self.shards:
            # Each replica has one too, under a name of its own making.
            yield lease._replace(verbs=(*READ, *CHANGE, "delete"))
        if self.webhooks.hooks and not self.webhooks.certificates:
            issued = SelfIssued(self.webhooks, self.namespace)
            yield Grant(
                self.namespace, "", "secrets", (*READ, *CHANGE, "create"), (issued.secret.name,)
            )
            for kind, name in issued.trusting:
                own = kind.resource_type
                yield Grant("", own.group, own.plural, (*READ, *CHANGE), (name,))

    def _deployment(self, image: str, command: Sequence[str]) -> Deployment:
        container = self._container(image, command)
        pod: dict[str, Any] = {
            "serviceAccountName": self.name,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
        }
        if self.webhooks.hooks and self.webhooks.certificates:
            pod["volumes"] = [{"name": "tls", "secret": {"secretName": self.webhooks.secret}}]
            mount = {"name": "tls", "mountPath": str(self.webhooks.certificates), "readOnly": True}
            container["volumeMounts"] = [mount]
            container["args"].append(f"--webhook-cert-dir={self.webhooks.certificates}")
        spec = {
            # While no replica answers, the API server refuses what the webhooks would see.
            "replicas": 2 if self.webhooks.hooks or self.shards else 1,
            "selector": {"matchLabels": self._labels},
            "template": {"metadata": {"labels": self._labels}, "spec": pod},
        }
        metadata = self._metadata(self.namespace).to_dict()
        return Deployment.from_dict({"metadata": metadata, "spec": spec})

    def _container(self, image: str, command: Sequence[str]) -> dict[str, Any]:
        arguments = [
            # Even for one replica: a rolling update runs the old pod beside the new.
            "--leader-elect",
            *([f"--shards={self.shards}"] if self.shards else []),
            f"--metrics-bind-address=:{self._ports['metrics']}",
            f"--health-probe-bind-address=:{self._ports['health']}",
            *(f"--namespace={namespace}" for namespace in self.namespaces),
        ]
        if "webhooks" in self._ports:
            arguments.append(f"--webhook-bind-address=:{self._ports['webhooks']}")
        # A port that serves both has one entry.
        names = {number: name for name, number in reversed(self._ports.items())}
        health = self._ports["health"]
        return {
            "name": "manager",
            "image": image,
            **({"command": list(command)} if command else {}),
            "args": arguments,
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
        if any(isinstance(hook, Converter) for hook in self.webhooks.hooks):
            # A pod is ready once it has listed its kinds, and that may need its own conversion.
            spec["publishNotReadyAddresses"] = True
        metadata = self._metadata(self.namespace, self.webhooks.service).to_dict()
        return Service.from_dict({"metadata": metadata, "spec": spec})


def bound_role(metadata: ObjectMeta, rules: list[PolicyRule], subject: Subject) -> list[Resource]:
    """A role and its binding: in the namespace of `metadata`, or with none for the cluster."""
    role = (Role if metadata.namespace else ClusterRole)(metadata=metadata, rules=rules)
    reference = RoleRef(api_group=role.resource_type.group, kind=role.kind, name=role.name)
    binding = RoleBinding if metadata.namespace else ClusterRoleBinding
    return [
        role,
        binding(metadata=metadata.model_copy(deep=True), role_ref=reference, subjects=[subject]),
    ]


def _port(address: str | None, default: int) -> int:
    return split_address(address)[1] if address and is_on(address) else default
