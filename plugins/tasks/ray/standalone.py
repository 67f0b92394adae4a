"""A Ray task as a JobSet."""

import json
from importlib.resources import files
from typing import Any

from trimtab.apis.core.v1 import PodTemplateSpec, ResourceRequirements
from trimtab.apis.flyte.ray import RayCluster, RayTask
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.scalars import literal
from trimtab.plugins.resources import cpus
from trimtab.plugins.tasks import jobsets
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.pods import primary, repurpose
from trimtab.plugins.tasks.ray import groups
from trimtab.runtimes.containers import set_env

# These options take `=true` or `=false`. Ray's other boolean options are bare flags.
_TAKE_A_BOOLEAN = ("include-dashboard", "include-log-monitor", "log-color")


def jobset(task: RayTask, runtime_env: dict[str, Any], attempt: Attempt) -> JobSet:
    cluster = task.ray_cluster or RayCluster()
    if cluster.enable_autoscaling:
        problem = "autoscaling needs KubeRay; each group keeps its replicas"
        attempt.warnings.append(f"{groups.CLUSTER}.enableAutoscaling: {problem}")
    head, workers = groups.head(attempt, cluster), groups.workers(attempt, cluster)
    host, port = jobsets.address(attempt, "head"), head.parameters.get("port", "6379")
    dashboard = int(head.parameters.get("dashboard-port", 8265))
    _start(head, {"head": "true", "port": port})
    for group in workers:
        _start(group, {"address": f"{host}:{port}"})
    made = jobsets.engine(
        attempt,
        server=head.pod,
        port=dashboard,
        workers=[(group.pod, group.replicas) for group in workers],
        client=_submitter(attempt, head, f"http://{host}:{dashboard}", runtime_env),
    )
    made.spec.ttl_seconds_after_finished = task.ttl_seconds_after_finished or None
    return made


def _start(group: groups.Group, place: dict[str, str]) -> None:
    main = primary(group.pod)
    # Ray would count the machine's CPUs where the pod has no limit.
    count = int(main.resources.limits.get("cpu", 0)) or cpus(main.resources)
    sized = {"num-cpus": str(count)} if count else {}
    main.command, main.args = ["ray", "start"], []
    for name, value in (sized | group.parameters | place | {"block": "true"}).items():
        if value.lower() not in ("true", "false") or name in _TAKE_A_BOOLEAN:
            text = "$(MY_POD_IP)" if value == groups.OWN_ADDRESS else literal(value)
            main.args.append(f"--{name}={text}")
        elif value.lower() == "true":
            main.args.append(f"--{name}")


def _submitter(
    attempt: Attempt, head: groups.Group, address: str, runtime_env: dict[str, Any]
) -> PodTemplateSpec:
    """The submitter keeps the Task's volumes, as it uploads a runtime env's local files."""
    pod, script = attempt.pod("submit"), (files(__package__) / "submit.py").read_text()
    words = [*primary(pod).command, *primary(pod).args]
    main = repurpose(pod, "ray-submit", ["python", "-c", literal(script)])
    main.image, main.args = primary(head.pod).image, words
    main.resources = ResourceRequirements.from_dict(groups.SUBMITTER_RESOURCES)
    set_env(main, {"RAY_ADDRESS": address, "JOB_RUNTIME_ENV": literal(json.dumps(runtime_env))})
    pod.spec.containers = [main]
    return pod
