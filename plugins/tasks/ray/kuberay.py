"""A Ray task as KubeRay's RayJob."""

import json
import re
import shlex
from typing import Any

from trimtab.apis import yaml_text
from trimtab.apis.core.v1 import (
    Container,
    EnvVar,
    ExecAction,
    Lifecycle,
    LifecycleHandler,
    PodSpec,
    PodTemplateSpec,
    ResourceRequirements,
)
from trimtab.apis.flyte import ray as flyte
from trimtab.apis.ray import v1 as ray
from trimtab.plugins.tasks.attempt import Attempt
from trimtab.plugins.tasks.pods import primary, requirements
from trimtab.plugins.tasks.ray import groups
from trimtab.runtimes.containers import open_port

_PORTS = {
    "port": ("gcs-server", 6379),
    "ray-client-server-port": ("client", 10001),
    "dashboard-port": ("dashboard", 8265),
}
# The settings of the head's pod that say where, and as whom, the submitter may run.
_SHARED = (
    "serviceAccountName",
    "automountServiceAccountToken",
    "securityContext",
    "imagePullSecrets",
    "nodeSelector",
    "tolerations",
    "priorityClassName",
    "runtimeClassName",
    "dnsConfig",
    "hostAliases",
)
# A word that no shell changes, either bare or in the double quotes that a word with spaces gets.
_PLAIN = re.compile(r"[\w@%+=:,./-]+|[^$`\\\" ]* [^$`\\\"]*", re.ASCII)


def ray_job(task: flyte.RayTask, runtime_env: dict[str, Any], attempt: Attempt) -> ray.RayJob:
    cluster = task.ray_cluster or flyte.RayCluster()
    words = [*attempt.primary.command, *attempt.arguments()]
    is_plain = all(map(_PLAIN.fullmatch, words)) and not re.search("[$`]", json.dumps(runtime_env))
    own_text = task.runtime_env_yaml if task.runtime_env_yaml.strip() else None
    # KubeRay refuses a TTL without shutdownAfterJobFinishes.
    shuts_down = task.shutdown_after_job_finishes or bool(task.ttl_seconds_after_finished)
    spec = ray.RayJobSpec(
        entrypoint=shlex.join(words),
        # K8sJobMode's submitter shows the log, but passes everything through a second shell.
        submission_mode="K8sJobMode" if is_plain else "HTTPMode",
        runtime_env_yaml=own_text or (yaml_text.dump([runtime_env]) if runtime_env else None),
        shutdown_after_job_finishes=shuts_down,
        ttl_seconds_after_finished=task.ttl_seconds_after_finished,
        ray_cluster_spec=ray.RayClusterSpec(
            head_group_spec=_head(groups.head(attempt, cluster)),
            worker_group_specs=[_workers(each) for each in groups.workers(attempt, cluster)],
            enable_in_tree_autoscaling=cluster.enable_autoscaling,
            autoscaler_options=_options(cluster.autoscaler_options),
        ),
    )
    _share_settings(spec)
    return ray.RayJob(metadata=attempt.metadata(), spec=spec)


def _share_settings(spec: ray.RayJobSpec) -> None:
    """KubeRay's submitter and autoscaler run the head's image, but with none of its settings."""
    cluster = spec.ray_cluster_spec
    assert cluster
    head = cluster.head_group_spec.template.model_copy(deep=True)
    security = primary(head).security_context
    if security and cluster.enable_in_tree_autoscaling:
        cluster.autoscaler_options = cluster.autoscaler_options or ray.AutoscalerOptions()
        cluster.autoscaler_options.security_context = security
    if spec.submission_mode == "K8sJobMode":
        # KubeRay fills in the command.
        submitter = Container(
            name="ray-job-submitter",
            image=primary(head).image,
            image_pull_policy=primary(head).image_pull_policy,
            resources=ResourceRequirements.from_dict(groups.SUBMITTER_RESOURCES),
            security_context=security,
        )
        shared = {key: value for key, value in head.spec.to_dict().items() if key in _SHARED}
        pod = PodSpec.from_dict(shared | {"restartPolicy": "Never", "containers": []})
        pod.containers = [submitter]
        # With trimtab's own labels, the submitter would be taken for the head.
        for own in (head.metadata.labels, head.metadata.annotations):
            for key in [each for each in own if each.startswith("trimtab.dev/")]:
                del own[key]
        spec.submitter_pod_template = PodTemplateSpec(metadata=head.metadata, spec=pod)


def _head(group: groups.Group) -> ray.HeadGroupSpec:
    for parameter, (name, default) in _PORTS.items():
        open_port(primary(group.pod), int(group.parameters.get(parameter, default)), name)
    return ray.HeadGroupSpec(template=group.pod, ray_start_params=_quoted(group.parameters))


def _workers(group: groups.Group) -> ray.WorkerGroupSpec:
    main, stop = primary(group.pod), LifecycleHandler(exec=ExecAction(command=["ray", "stop"]))
    main.lifecycle = main.lifecycle or Lifecycle(pre_stop=stop)
    return ray.WorkerGroupSpec(
        group_name=group.name,
        template=group.pod,
        ray_start_params=_quoted(group.parameters),
        replicas=group.replicas,
        min_replicas=group.least,
        max_replicas=group.most,
    )


def _quoted(parameters: dict[str, str]) -> dict[str, str]:
    return {k: v if v == groups.OWN_ADDRESS else shlex.quote(v) for k, v in parameters.items()}


def _options(given: flyte.AutoscalerOptions | None) -> ray.AutoscalerOptions | None:
    if given is None:
        return None
    mode = given.upscaling_mode.removeprefix("UPSCALING_MODE_").title()
    return ray.AutoscalerOptions(
        upscaling_mode=None if mode == "Unspecified" else mode,
        idle_timeout_seconds=given.idle_timeout_seconds or None,
        image=given.image or None,
        env=[EnvVar(name=each.key, value=each.value) for each in given.env],
        resources=requirements(given.resources),
    )
