"""Reads what a pod takes from ConfigMaps, Secrets and its own fields."""

import json
import math
import re

from trimtab.apis import Quantity
from trimtab.apis.core.v1 import ConfigMap, Container, Pod, ResourceFieldSelector, Secret
from trimtab.controller import Client
from trimtab.local.machine import CAPACITY

_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


class MissingInput(Exception):
    """Something that the pod needs is not there, or not yet."""


async def read_data(
    client: Client, kind: type[ConfigMap | Secret], name: str, pod: Pod, optional: bool | None
) -> dict[str, bytes]:
    found = await client.find(kind, name, namespace=pod.namespace)
    if isinstance(found, ConfigMap):
        return {key: text.encode() for key, text in found.data.items()} | found.binary_data
    if isinstance(found, Secret):
        return found.data
    if optional:
        return {}
    raise MissingInput(f'{kind.__name__} "{name}" not found')


def missing_key(kind: type[ConfigMap | Secret], name: str, key: str) -> MissingInput:
    return MissingInput(f'{kind.__name__} "{name}" has no key "{key}"')


def read_field(pod: Pod, path: str) -> str:
    maps = {"labels": pod.metadata.labels, "annotations": pod.metadata.annotations}
    if subscript := _SUBSCRIPT.fullmatch(path):
        return maps[subscript[1]].get(subscript[2], "")
    # The API server accepts no other paths.
    fields = {
        "metadata.name": pod.name,
        "metadata.namespace": pod.namespace,
        "metadata.uid": pod.metadata.uid,
        "metadata.labels": _as_lines(pod.metadata.labels),
        "metadata.annotations": _as_lines(pod.metadata.annotations),
        "spec.nodeName": pod.spec.node_name,
        "spec.serviceAccountName": pod.spec.service_account_name,
        "status.hostIP": pod.status.host_ip,
        "status.hostIPs": pod.status.host_ip,
        "status.podIP": pod.status.pod_ip,
        "status.podIPs": pod.status.pod_ip,
    }
    return fields.get(path) or ""


def read_resource(pod: Pod, selector: ResourceFieldSelector, own: str = "") -> str:
    """`own` is the container that is meant if the selector names none."""
    name = selector.container_name or own
    container = next((each for each in all_containers(pod) if each.name == name), None)
    if container is None:
        raise MissingInput(f'resourceFieldRef names the container "{name}", which the pod lacks')
    section, resource = selector.resource.split(".", 1)
    if section == "limits":
        amount = container.resources.limits.get(resource) or CAPACITY.get(resource)
    else:
        amount = container.resources.requests.get(resource)
    return str(math.ceil((amount or Quantity(0)).value / (selector.divisor or Quantity(1)).value))


def all_containers(pod: Pod) -> list[Container]:
    return [*pod.spec.init_containers, *pod.spec.containers]


def _as_lines(entries: dict[str, str]) -> str:
    quoted = {key: json.dumps(value, ensure_ascii=False) for key, value in entries.items()}
    return "\n".join(f"{key}={quoted[key]}" for key in sorted(quoted))
