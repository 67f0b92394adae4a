"""Finishes the JobSet, and reads a TrainJob's status from it."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from trimtab.apis import Resource
from trimtab.apis.core.v1 import Container, EnvFromSource, SecretEnvSource
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import (
    ANCESTOR_LABEL,
    Initializer,
    InitializerSource,
    JobStatus,
    TrainJob,
    TrainJobStatus,
)
from trimtab.plugins.training import nodes
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.info import DATASET_INITIALIZER, MODEL_INITIALIZER, TRAINER

_COUNTS = ("ready", "succeeded", "failed", "active", "suspended")
# Kubernetes' limit for an Indexed Job.
_MAX_PODS = 100_000


class JobSetBuilder:
    owns = (JobSet,)

    def validate(self, info: Info) -> Iterator[str]:
        needed = [(f"initializer.{field}", ancestor) for field, ancestor, _ in _initializers(info)]
        if info.job.spec.trainer or info.ml_policy.frameworks:
            needed.append(("trainer", TRAINER))
        for field, ancestor in needed:
            if not info.pod_set(ancestor):
                yield f"spec.{field}: the runtime has no job labelled {ANCESTOR_LABEL}: {ancestor}"
        if (info.trainer.num_nodes or info.ml_policy.num_nodes or 1) > _MAX_PODS:
            yield f"spec.trainer.numNodes: a Job has at most {_MAX_PODS} pods"

    def identify_pod_network(self, info: Info) -> None:
        for pods in info.pod_sets:
            pods.endpoints = [
                info.jobset.pod_address(pods.name, job_index, pod_index)
                for job_index in range(pods.replicated_job.replicas)
                for pod_index in range(pods.count)
            ]

    def build(self, info: Info) -> list[Resource]:
        for pods in info.pod_sets:
            job = pods.replicated_job.template.spec
            job.parallelism = job.completions = pods.count
        for _, ancestor, source in _initializers(info):
            if initializer := info.pod_set(ancestor):
                _set_up_initializer(initializer.container, source)
        if trainer := info.pod_set(TRAINER):
            _set_up_trainer(info, trainer)
        info.jobset.spec.suspend = info.job.spec.suspend
        return [info.jobset]

    def update_status(self, job: TrainJob, children: Sequence[Resource], now: datetime) -> None:
        jobset = next((child for child in children if isinstance(child, JobSet)), None)
        if jobset is None:
            return
        counted = jobset.status.replicated_jobs_status if jobset.status else []
        by_name = {each.name: each.to_dict() for each in counted}
        job.status = job.status or TrainJobStatus()
        # Zeros until the JobSet has counted, so that its first status changes nothing here.
        job.status.jobs_status = [
            JobStatus(name=each.name, **{c: by_name.get(each.name, {}).get(c, 0) for c in _COUNTS})
            for each in jobset.spec.replicated_jobs
        ]
        for theirs, ours in (("Completed", "Complete"), ("Failed", "Failed")):
            if (end := jobset.condition(theirs)) and end.status == "True":
                job.set_condition(ours, True, end.reason, end.message, now=now)


def _initializers(info: Info) -> Iterator[tuple[str, str, InitializerSource]]:
    initializer = info.job.spec.initializer or Initializer()
    if initializer.dataset:
        yield "dataset", DATASET_INITIALIZER, initializer.dataset
    if initializer.model:
        yield "model", MODEL_INITIALIZER, initializer.model


def _set_up_initializer(container: Container, source: InitializerSource) -> None:
    if source.storage_uri:
        nodes.set_env(container, {"STORAGE_URI": source.storage_uri})
    nodes.upsert_env(container, source.env)
    if source.secret_ref:
        secret = SecretEnvSource(name=source.secret_ref.name)
        container.env_from.append(EnvFromSource(secret_ref=secret))


def _set_up_trainer(info: Info, pods: PodSet) -> None:
    trainer, container = info.trainer, pods.container
    if trainer.image:
        container.image = trainer.image
    if trainer.command:
        container.command = trainer.command
    if "args" in trainer.model_fields_set:  # an empty list takes the runtime's away
        container.args = trainer.args
    if trainer.resources_per_node:
        container.resources = nodes.node_resources(info, pods)
    nodes.upsert_env(container, trainer.env)
