"""Lays a TrainJob's `trainer` and `initializer` over its runtime's containers."""

import re
from collections.abc import Iterator

from trimtab.apis.core.v1 import Container, EnvFromSource, SecretEnvSource
from trimtab.apis.trainer.v1alpha1 import (
    ANCESTOR_LABEL,
    URI,
    URI_RULE,
    Initializer,
    InitializerSource,
)
from trimtab.runtimes.containers import set_env, upsert_env
from trimtab.runtimes.errors import in_runtime
from trimtab.runtimes.info import (
    DATASET_INITIALIZER,
    MODEL_INITIALIZER,
    NODE,
    TRAINER,
    Info,
    PodSet,
)
from trimtab.runtimes.security import allow_root

# Kubernetes' limit for an Indexed Job.
MOST_PODS = 100_000
# As many as a TrainJob's status can count.
_MOST_REPLICATED_JOBS = 100
_LONGEST_ADDRESS = 253


def problems(info: Info) -> Iterator[str]:
    needed = [(f"initializer.{field}", ancestor) for field, ancestor, _ in _initializers(info)]
    if info.job.spec.trainer:
        needed.append(("trainer", TRAINER))
    elif not info.pod_set(TRAINER):
        for field in _needing_a_trainer(info):
            problem = f"needs a job that is labelled {ANCESTOR_LABEL}: {TRAINER}"
            yield in_runtime(info.job, f"spec.mlPolicy.{field}: {problem}")
    for field, ancestor in needed:
        if not info.pod_set(ancestor):
            yield f"spec.{field}: the runtime has no job labelled {ANCESTOR_LABEL}: {ancestor}"
    for field, _, source in _initializers(info):
        if not (re.match(URI, source.storage_uri or "") or info.has_first_rules):
            yield f"spec.initializer.{field}.storageUri: {URI_RULE.message}"
    yield from size_problems(info)


def _needing_a_trainer(info: Info) -> Iterator[str]:
    """The fields of `mlPolicy` that would be lost with no trainer. MPI finds its jobs by name."""
    policy = info.ml_policy
    yield from (each for each in policy.frameworks if each != "mpi")
    sizes = [each.count * each.replicated_job.replicas for each in info.pod_sets]
    is_met = policy.num_nodes in (None, 1, sum(sizes), *sizes) or info.has_first_rules
    is_left_to_mpi = policy.mpi is not None and any(each.name == NODE for each in info.pod_sets)
    if not (is_met or is_left_to_mpi):
        yield "numNodes"


def size_problems(info: Info) -> Iterator[str]:
    """Check the limits on size. This runs both before and after plugins size the pod sets."""
    if any(len(info.jobset.pod_address(e.name, 0, 0)) > _LONGEST_ADDRESS for e in info.pod_sets):
        yield f"spec.runtimeRef: a pod's DNS name has at most {_LONGEST_ADDRESS} characters"
    if (info.trainer.num_nodes or info.ml_policy.num_nodes or 1) > MOST_PODS:
        yield f"spec.trainer.numNodes: a Job has at most {MOST_PODS} pods"
    elif sum(each.count * each.replicated_job.replicas for each in info.pod_sets) > MOST_PODS:
        yield f"spec.runtimeRef: a runtime may have at most {MOST_PODS} pods"
    if len(info.pod_sets) > _MOST_REPLICATED_JOBS:
        yield f"spec.runtimeRef: a runtime may have at most {_MOST_REPLICATED_JOBS} replicated jobs"


def apply(info: Info) -> None:
    for _, ancestor, source in _initializers(info):
        if initializer := info.pod_set(ancestor):
            _set_up_initializer(initializer.container, source)
    for initializer in filter(None, map(info.pod_set, (DATASET_INITIALIZER, MODEL_INITIALIZER))):
        allow_root(initializer.template.spec, initializer.container)
    if trainer := info.pod_set(TRAINER):
        _set_up_trainer(info, trainer)


def _initializers(info: Info) -> Iterator[tuple[str, str, InitializerSource]]:
    initializer = info.job.spec.initializer or Initializer()
    if initializer.dataset:
        yield "dataset", DATASET_INITIALIZER, initializer.dataset
    if initializer.model:
        yield "model", MODEL_INITIALIZER, initializer.model


def _set_up_initializer(container: Container, source: InitializerSource) -> None:
    if source.storage_uri:
        set_env(container, {"STORAGE_URI": source.storage_uri})
    upsert_env(container, source.env)
    if source.secret_ref:
        secret = SecretEnvSource(name=source.secret_ref.name)
        container.env_from.append(EnvFromSource(secret_ref=secret))


def _set_up_trainer(info: Info, pods: PodSet) -> None:
    trainer, container = info.trainer, pods.container
    if trainer.image:
        container.image = trainer.image
    if trainer.command:
        container.command = trainer.command
    if "args" in trainer.model_fields_set:  # An empty list removes the runtime's args.
        container.args = trainer.args
    if trainer.resources_per_node:
        container.resources = info.resources_of(pods)
    upsert_env(container, trainer.env)
