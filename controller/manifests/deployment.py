"""What the user of `manifests` chooses about the manager's Deployment."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from trimtab.apis import Quantity, Resource
from trimtab.apis.apps.v1 import DaemonSet, Deployment, StatefulSet
from trimtab.apis.core import v1 as core
from trimtab.apis.scalars import literal
from trimtab.controller.errors import ConfigError
from trimtab.controller.flags import flag_field

_TOLERATION = re.compile(
    r"(?P<key>[\w./-]+)(=(?P<value>[\w.-]+))?(:(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?"
)


def _checked_toleration(text: str) -> str:
    if not _TOLERATION.fullmatch(text):
        raise ValueError(
            "write KEY[=VALUE][:EFFECT], with NoSchedule, PreferNoSchedule or NoExecute"
        )
    return text


class DeploymentFlags(BaseModel, defer_build=True):
    replicas: Annotated[int, Field(ge=0)] | None = flag_field(
        None, "--replicas N", "How many pods the manager has."
    )
    requests: dict[str, Quantity] = flag_field(
        {}, "--request RESOURCE=AMOUNT", "What each pod asks for, such as cpu=200m."
    )
    limits: dict[str, Quantity] = flag_field(
        {}, "--limit RESOURCE=AMOUNT", "The most that each pod may use, such as memory=1Gi."
    )
    env: dict[str, str] = flag_field({}, "--env NAME=VALUE", "A variable of the manager.")
    env_from_secrets: list[str] = flag_field(
        [], "--env-from-secret NAME", "A Secret whose keys become variables of the manager."
    )
    pull_secrets: list[str] = flag_field(
        [], "--image-pull-secret NAME", "A Secret with which the image is pulled."
    )
    node_selector: dict[str, str] = flag_field(
        {}, "--node-selector LABEL=VALUE", "A label that the manager's nodes must have."
    )
    tolerations: list[Annotated[str, AfterValidator(_checked_toleration)]] = flag_field(
        [], "--toleration KEY[=VALUE][:EFFECT]", "A taint that the manager tolerates."
    )
    priority_class: str | None = flag_field(
        None, "--priority-class NAME", "The priority class of the manager's pods."
    )

    def apply(self, manager: Deployment) -> None:
        if self.replicas is not None:
            manager.spec.replicas = self.replicas
        self.add_pull_secrets(pod := manager.spec.template.spec)
        [container] = pod.containers
        self._set_resources(container.resources)
        container.env[:] = [each for each in container.env if each.name not in self.env]
        container.env.extend(core.EnvVar(name=k, value=literal(v)) for k, v in self.env.items())
        for name in self.env_from_secrets:
            container.env_from.append(core.EnvFromSource.from_dict({"secretRef": {"name": name}}))
        pod.node_selector.update(self.node_selector)
        for found in filter(None, map(_TOLERATION.fullmatch, self.tolerations)):
            operator = "Equal" if found["value"] else "Exists"
            pod.tolerations.append(
                core.Toleration.from_dict(found.groupdict() | {"operator": operator})
            )
        pod.priority_class_name = self.priority_class or pod.priority_class_name

    def add_pull_secrets(self, pod: core.PodSpec) -> None:
        pod.image_pull_secrets.extend(core.LocalObjectReference(name=e) for e in self.pull_secrets)

    def _set_resources(self, resources: core.ResourceRequirements) -> None:
        resources.requests.update(self.requests)
        resources.limits.update(self.limits)
        for name, limit in self.limits.items():
            if resources.requests.get(name, limit).value > limit.value:
                if name in self.requests:
                    raise ConfigError(f"--request: {name} is above its --limit")
                resources.requests[name] = limit


def pod_of(obj: Resource) -> core.PodSpec | None:
    """The pod template of a workload that an installation may have."""
    return obj.spec.template.spec if isinstance(obj, DaemonSet | Deployment | StatefulSet) else None
