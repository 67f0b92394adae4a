"""The target for clusters that run training-operator v1: a PyTorchJob."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from trimtab.apis.core.v1 import Container, PodTemplateSpec, SecurityContext
from trimtab.apis.kubeflow import v1 as kubeflow
from trimtab.apis.trainer.v1alpha1 import JobStatus, TrainJob, TrainJobStatus
from trimtab.plugins.kubeflow_jobs import pytorch, roles
from trimtab.plugins.training import elastic, torch, torchtune
from trimtab.plugins.training.nodes import RENDEZVOUS_PORT
from trimtab.runtimes import Info, PodSet
from trimtab.runtimes.annotations import number
from trimtab.runtimes.containers import env_value, rename, use_cluster_dns
from trimtab.runtimes.errors import in_runtime, refuse
from trimtab.runtimes.framework import target_name
from trimtab.runtimes.info import MAIN_CONTAINERS, NODE, TRAINER
from trimtab.runtimes.security import allow_root, effective

# training-operator sets these variables itself, from the PyTorchJob's spec.
_OPERATORS_ENV = {*torch.RESERVED, *elastic.RESERVED}
_JOB_BACKOFF_LIMIT = 6


class PyTorchJobTarget:
    kind = kubeflow.PyTorchJob

    def validate(self, info: Info) -> Iterator[str]:
        if target_name(info.runtime) != "PyTorchJob":
            return
        yield from (in_runtime(info.job, each) for each in _inexpressible(info))
        if torchtune.is_asked_for(info):
            yield "spec.trainer.command: for a PyTorchJob, give the whole torchtune command"

    def identify_pod_network(self, info: Info) -> None:
        if target_name(info.runtime) == "PyTorchJob" and (trainer := info.pod_set(TRAINER)):
            trainer.endpoints = [
                f"{info.job.name}-{role.lower()}-{index}"
                for role, count in _counts(trainer).items()
                for index in range(count)
            ]

    def build_workload(self, info: Info) -> kubeflow.PyTorchJob:
        trainer = info.pod_set(TRAINER)
        assert trainer
        template, retries = _template(info, trainer), _retries(info, trainer)
        replicas = {
            role: kubeflow.ReplicaSpec(
                replicas=count,
                restart_policy="OnFailure" if retries else "Never",
                template=template.model_copy(deep=True),
            )
            for role, count in _counts(trainer).items()
        }
        spec = kubeflow.PyTorchJobSpec(
            pytorch_replica_specs=replicas,
            nproc_per_node=env_value(trainer.container, "PET_NPROC_PER_NODE"),
            run_policy=kubeflow.RunPolicy(
                suspend=info.job.spec.suspend,
                backoff_limit=retries or None,
                active_deadline_seconds=trainer.replicated_job.template.spec.active_deadline_seconds,
            ),
        )
        if trainer.least:
            least, most = elastic.bounds(info)
            spec.elastic_policy = kubeflow.ElasticPolicy(
                min_replicas=least,
                max_replicas=most,
                rdzv_backend="c10d",
                rdzv_id=info.job.name,
                max_restarts=number(env_value(trainer.container, elastic.MAX_RESTARTS)),
            )
        built = kubeflow.PyTorchJob(metadata=info.jobset.metadata, spec=spec)
        refuse(roles.name_problems(built))
        return built

    def is_suspended(self, workload: kubeflow.PyTorchJob) -> bool:
        return workload.spec.run_policy.suspend

    def suspending_patch(self) -> dict[str, Any]:
        return {"spec": {"runPolicy": {"suspend": True}}}

    def update_status(self, job: TrainJob, workload: kubeflow.PyTorchJob, now: datetime) -> None:
        """All the PyTorchJob's pods count as the one Job of a replicated job `node`."""
        counts = workload.status.replica_statuses.values() if workload.status else ()
        end, running = workload.end, workload.condition("Running")
        job.status = job.status or TrainJobStatus()
        job.status.jobs_status = [
            JobStatus(
                name=NODE,
                active=int(not end and any(each.active for each in counts)),
                ready=int(not end and running is not None and running.status == "True"),
                succeeded=int(end is not None and end.type == "Succeeded"),
                failed=int(end is not None and end.type == "Failed"),
                suspended=int(not end and self.is_suspended(workload)),
            )
        ]
        if end:
            ours = "Complete" if end.type == "Succeeded" else "Failed"
            job.set_condition(ours, True, end.reason or end.type, end.message, now=now)


def _inexpressible(info: Info) -> Iterator[str]:
    spec, path = info.jobset.spec, "spec.template.spec"
    if info.ml_policy.torch is None:
        yield "spec.mlPolicy.torch: a PyTorchJob needs it"
    for index, pods in enumerate(info.pod_sets):
        if pods.ancestor not in MAIN_CONTAINERS:
            yield f"{path}.replicatedJobs[{index}]: a PyTorchJob has only trainer and initializers"
    given = {
        "volumeClaimPolicies": spec.volume_claim_policies,
        "coordinator": spec.coordinator,
        "failurePolicy.rules": spec.failure_policy and spec.failure_policy.rules,
    }
    yield from (f"{path}.{key}: a PyTorchJob has no such thing" for key in given if given[key])


def _counts(trainer: PodSet) -> dict[str, int]:
    if trainer.least:
        return {"Worker": trainer.count}
    return {"Master": 1} | ({"Worker": trainer.count - 1} if trainer.count > 1 else {})


def _template(info: Info, trainer: PodSet) -> PodTemplateSpec:
    """A PyTorchJob has no steps, so each pod runs the initializers first."""
    template = trainer.template.model_copy(deep=True)
    pod = template.spec
    main = next(each for each in pod.containers if each.name == NODE)
    rename(template, main, pytorch.CONTAINER)
    use_cluster_dns(pod)
    pod.restart_policy = None
    main.env = [each for each in main.env if each.name not in _OPERATORS_ENV]
    # The operator puts all ports into a Service, which the server refuses if a port has no name.
    is_free = all(each.name != pytorch.PORT_NAME for each in main.ports)
    for port in (each for each in main.ports if not each.name):
        if is_free and port.container_port == RENDEZVOUS_PORT:
            port.name, is_free = pytorch.PORT_NAME, False
        else:
            port.name = f"port-{port.container_port}"
    for initializer in (each for each in info.pod_sets if each is not trainer):
        pod.init_containers.append(moved := _with_pods_identity(initializer))
        allow_root(pod, moved)
        known = {volume.name for volume in pod.volumes}
        pod.volumes += [e for e in initializer.template.spec.volumes if e.name not in known]
    return template


def _with_pods_identity(initializer: PodSet) -> Container:
    """The initializer's container, with the security settings of the pod that it leaves."""
    container, pod = initializer.container, initializer.template.spec.security_context
    for field in ("run_as_non_root", "run_as_user", "run_as_group", "seccomp_profile"):
        if (value := effective(pod, container.security_context, field)) is not None:
            container.security_context = container.security_context or SecurityContext()
            setattr(container.security_context, field, value)
    return container


def _retries(info: Info, trainer: PodSet) -> int:
    """The operator can only restart containers, so each JobSet restart becomes one more retry."""
    limit = trainer.replicated_job.template.spec.backoff_limit
    policy = info.jobset.spec.failure_policy
    own = _JOB_BACKOFF_LIMIT if limit is None else limit
    return own + ((policy and policy.max_restarts) or 0)
