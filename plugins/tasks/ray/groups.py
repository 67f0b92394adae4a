"""A Ray cluster's groups of pods, from which both a RayJob and a JobSet are built."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from trimtab.apis.core.v1 import PodTemplateSpec
from trimtab.apis.flyte.ray import HeadGroupSpec, RayCluster, WorkerGroupSpec
from trimtab.apis.scalars import INT32_MAX
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.pods import extend, lay_over, primary, repurpose
from trimtab.runtimes.containers import pod_field, set_missing_env

CLUSTER = "spec.custom.rayCluster"
SUBMITTER_RESOURCES = {
    "requests": {"cpu": "100m", "memory": "256Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}
OWN_ADDRESS = "$MY_POD_IP"
_PARAMETERS = {"node-ip-address": OWN_ADDRESS, "disable-usage-stats": "true"}
_OF_THE_HEAD = {"include-dashboard": "true", "dashboard-host": "0.0.0.0"}
_MOST_GROUPS, _LONGEST_PARAMETERS = 100, 2**17


@dataclass(frozen=True)
class Group:
    pod: PodTemplateSpec
    parameters: dict[str, str]
    """The options of `ray start`, with no shell quoting."""
    name: str = ""
    replicas: int = 1
    least: int = 1
    most: int = 1


def problems(cluster: RayCluster) -> Iterator[str]:
    specs = [cluster.head_group_spec or HeadGroupSpec(), *cluster.worker_group_spec]
    if len(cluster.worker_group_spec) > _MOST_GROUPS:
        yield f"{CLUSTER}.workerGroupSpec: a cluster may have at most {_MOST_GROUPS} groups"
    if sum(len(e) for spec in specs for e in spec.ray_start_params.values()) > _LONGEST_PARAMETERS:
        yield f"{CLUSTER}: all rayStartParams have at most {_LONGEST_PARAMETERS:,} characters"


def head(attempt: Attempt, cluster: RayCluster) -> Group:
    spec = cluster.head_group_spec or HeadGroupSpec()
    pod = _pod(attempt, attempt.pod("head"), "ray-head", spec, f"{CLUSTER}.headGroupSpec")
    return Group(pod, _PARAMETERS | _OF_THE_HEAD | _parameters(spec))


def workers(attempt: Attempt, cluster: RayCluster) -> list[Group]:
    attempt.check_room(len(attempt.pods) + len(cluster.worker_group_spec))
    return [_workers(attempt, spec, index) for index, spec in enumerate(cluster.worker_group_spec)]


def _workers(attempt: Attempt, spec: WorkerGroupSpec, index: int) -> Group:
    pod = attempt.pod(f"group{index}", expendable=True)
    _pod(attempt, pod, "ray-worker", spec, f"{CLUSTER}.workerGroupSpec[{index}]")
    # Flyte's IDL defaults both counts to 1. Protobuf omits a 0, so only an explicit 0 means zero.
    replicas = spec.replicas if "replicas" in spec.model_fields_set else 1
    least = spec.min_replicas if "min_replicas" in spec.model_fields_set else 1
    bounds = min(least, replicas), max(spec.max_replicas or INT32_MAX, replicas)
    return Group(pod, _PARAMETERS | _parameters(spec), spec.group_name, replicas, *bounds)


def _pod(
    attempt: Attempt, pod: PodTemplateSpec, container: str, spec: HeadGroupSpec, path: str
) -> PodTemplateSpec:
    repurpose(pod, container, [])
    lay_over(attempt, pod, spec.k8s_pod, f"{path}.k8sPod")
    extend(attempt, pod, spec.extended_resources, f"{path}.extendedResources")
    set_missing_env(primary(pod), {"MY_POD_IP": pod_field("status.podIP")})
    set_missing_env(primary(pod), {"RAY_COLOR_PREFIX": 0, "RAY_DATA_DISABLE_PROGRESS_BARS": 1})
    return pod


def _parameters(spec: HeadGroupSpec) -> dict[str, str]:
    return {name: _unquoted(value) for name, value in spec.ray_start_params.items()}


def _unquoted(value: str) -> str:
    """KubeRay puts values into a shell command as they are, so its users quote their JSON."""
    with suppress(ValueError):
        if value[:1] in ("'", '"') and len(words := shlex.split(value)) == 1:
            return words[0]
    return value
