"""The Jobs, Service and claims that a JobSet becomes."""

import hashlib
from collections.abc import Iterator
from typing import Any

from trimtab.apis import ObjectMeta
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core import v1 as core
from trimtab.apis.core.v1 import PersistentVolumeClaim, PodSpec, Service
from trimtab.apis.jobset.v1alpha2 import (
    LABEL_PREFIX,
    NAME_LABEL,
    JobSet,
    Network,
    ReplicatedJob,
)
from trimtab.features.template_hash import TEMPLATE_HASH, template_hash
from trimtab.plugins.exclusive_placement import place_exclusively
from trimtab.runtimes.containers import use_cluster_dns

# The server lets a suspended Job change only these fields, and its pods' labels and annotations.
_PLACEMENT = ("node_selector", "tolerations", "scheduling_gates", "affinity")


def restarts(jobset: JobSet) -> int:
    return (jobset.status and jobset.status.restarts) or 0


def job_restarts(jobset: JobSet, replicated_job: str, index: int) -> int:
    """How often that one Job has been restarted alone."""
    counted = jobset.status.replicated_jobs_status if jobset.status else []
    counts = next((each for each in counted if each.name == replicated_job), None)
    return counts.job_restarts[index] if counts and index < len(counts.job_restarts) else 0


def job(jobset: JobSet, replicated: ReplicatedJob, index: int) -> Job:
    template = replicated.template.model_copy(deep=True)
    metadata = _metadata(jobset, jobset.job_name(replicated.name, index), template.metadata)
    spec, pod = template.spec, template.spec.template
    identity = _identity(jobset, replicated, index)
    for each in (metadata, pod.metadata):
        each.labels.update(identity)
        each.annotations.update(identity)
    spec.suspend = bool(jobset.spec.suspend)
    # The JobSet operator sets these two defaults in a webhook, which need not have run.
    spec.completion_mode = spec.completion_mode or "Indexed"
    if spec.completion_mode == "Indexed" and spec.completions is None and spec.parallelism:
        # The server refuses an Indexed Job that has only `parallelism`.
        spec.completions = spec.parallelism
    pod.spec.restart_policy = pod.spec.restart_policy or "OnFailure"
    if _network(jobset).enable_dns_hostnames is not False:
        pod.spec.subdomain = jobset.subdomain
        use_cluster_dns(pod.spec)
    _add_claimed_volumes(jobset, pod.spec)
    built = Job(metadata=metadata, spec=spec)
    place_exclusively(jobset.metadata, built)
    built.metadata.annotations[TEMPLATE_HASH] = _hash_of_fixed_part(built)
    return built


def service(jobset: JobSet) -> Service | None:
    network = _network(jobset)
    if network.enable_dns_hostnames is False:
        return None
    spec = core.ServiceSpec(
        cluster_ip="None",
        selector={NAME_LABEL: jobset.name},
        publish_not_ready_addresses=network.publish_not_ready_addresses is not False,
    )
    return Service(metadata=_metadata(jobset, jobset.subdomain, ObjectMeta()), spec=spec)


def claims(jobset: JobSet) -> Iterator[tuple[PersistentVolumeClaim, bool]]:
    """Each claim, and whether it outlives the JobSet."""
    for policy in jobset.spec.volume_claim_policies:
        retention = policy.retention_policy
        retained = retention is not None and retention.when_deleted == "Retain"
        for template in policy.templates:
            metadata = _metadata(jobset, f"{template.name}-{jobset.name}", template.metadata)
            yield PersistentVolumeClaim(metadata=metadata, spec=template.spec), retained


def unmet_fields(wanted: PersistentVolumeClaim, live: PersistentVolumeClaim) -> list[str]:
    """The fields in which a retained claim differs from its template. More storage is allowed."""
    asked, got = wanted.spec.to_dict(), live.spec.to_dict()
    unmet = [f"spec.{key}" for key in asked if key != "resources" and asked[key] != got.get(key)]
    room = live.spec.resources.requests
    for name, amount in wanted.spec.resources.requests.items():
        if name not in room or room[name] < amount:
            unmet.append(f"spec.resources.requests.{name}")
    return unmet


def resume_patch(live: Job, wanted: Job) -> list[dict[str, Any]]:
    """A JSON Patch that starts a suspended Job where its JobSet now wants it.

    Scheduling fields are replaced, not merged: a selector left over from an earlier admission
    would make the pods unschedulable. Labels are merged, as Kubernetes adds some of its own.
    """
    old, new = live.spec.template, wanted.spec.template
    pod = old.model_copy(deep=True)
    pod.metadata.labels.update(new.metadata.labels)
    pod.metadata.annotations.update(new.metadata.annotations)
    for field in _PLACEMENT:
        setattr(pod.spec, field, getattr(new.spec, field))
    return [
        {"op": "add", "path": "/metadata/resourceVersion", "value": live.metadata.resource_version},
        {"op": "add", "path": "/spec/template", "value": pod.to_dict()},
        {"op": "add", "path": "/spec/suspend", "value": False},
    ]


def _hash_of_fixed_part(built: Job) -> str:
    body = built.to_dict()
    del body["spec"]["suspend"], body["spec"]["template"]["metadata"]
    for field in _PLACEMENT:
        body["spec"]["template"]["spec"].pop(PodSpec.model_fields[field].alias, None)
    return template_hash(body)


def _network(jobset: JobSet) -> Network:
    return jobset.spec.network or Network()


def _metadata(jobset: JobSet, name: str, template: ObjectMeta) -> ObjectMeta:
    labels = template.labels | {NAME_LABEL: jobset.name}
    metadata = ObjectMeta(name=name, namespace=jobset.metadata.namespace, labels=labels)
    metadata.annotations.update(template.annotations)
    return metadata


def _identity(jobset: JobSet, replicated: ReplicatedJob, index: int) -> dict[str, str]:
    everyone = jobset.spec.replicated_jobs
    earlier = everyone[: [each.name for each in everyone].index(replicated.name)]
    group = replicated.group_name
    key = f"{jobset.namespace}/{jobset.job_name(replicated.name, index)}"
    values = {
        "jobset-name": jobset.name,
        "jobset-uid": jobset.metadata.uid,
        "replicatedjob-name": replicated.name,
        "replicatedjob-replicas": replicated.replicas,
        "job-index": index,
        "global-replicas": sum(each.replicas for each in everyone),
        "job-global-index": index + sum(each.replicas for each in earlier),
        "group-name": group,
        "group-replicas": sum(each.replicas for each in everyone if each.group_name == group),
        "job-group-index": index + sum(e.replicas for e in earlier if e.group_name == group),
        "job-key": hashlib.sha1(key.encode(), usedforsecurity=False).hexdigest(),
        "restart-attempt": restarts(jobset),
        "coordinator": jobset.coordinator_address,
    }
    if jobset.may_restart_one_job:
        values["job-restart-attempt"] = job_restarts(jobset, replicated.name, index)
    return {LABEL_PREFIX + name: str(value) for name, value in values.items() if value is not None}


def _add_claimed_volumes(jobset: JobSet, pod: PodSpec) -> None:
    containers = [*pod.init_containers, *pod.containers]
    mounted = {mount.name for container in containers for mount in container.volume_mounts}
    for policy in jobset.spec.volume_claim_policies:
        for name in (template.name for template in policy.templates if template.name in mounted):
            source = core.PersistentVolumeClaimVolumeSource(claim_name=f"{name}-{jobset.name}")
            pod.volumes.append(core.Volume(name=name, persistent_volume_claim=source))
