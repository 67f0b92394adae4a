"""The JobSet and the Services that a job becomes.

Each pod is a replicated job of its own. That is the only way to give a pod its own labels and
variables, such as `replica-index` or a worker's `RANK`, which an Indexed Job cannot work out.
"""

from typing import Any

from trimtab.apis import ObjectMeta, Resource
from trimtab.apis.batch.v1 import JobSpec, JobTemplateSpec, PodFailurePolicy
from trimtab.apis.jobset.v1alpha2 import JobSet, JobSetSpec, Network, ReplicatedJob
from trimtab.apis.kubeflow.v1 import KubeflowJob
from trimtab.apis.scalars import INT32_MAX
from trimtab.controller.errors import TerminalError
from trimtab.plugins.evictions import on_eviction
from trimtab.plugins.kubeflow_jobs.mpi import MPIRoles
from trimtab.plugins.kubeflow_jobs.mpi_operator import MPIOperatorRoles
from trimtab.plugins.kubeflow_jobs.pytorch import PyTorchRoles
from trimtab.plugins.kubeflow_jobs.roles import Replica, Roles
from trimtab.plugins.kubeflow_jobs.tensorflow import TensorFlowRoles
from trimtab.runtimes.containers import use_cluster_dns
from trimtab.runtimes.errors import listed

_ROLES: dict[str, type[Roles[Any]]] = {
    "PyTorchJob": PyTorchRoles,
    "TFJob": TensorFlowRoles,
    "MPIJob": MPIRoles,
}


def follows_mpi_operator(job: KubeflowJob) -> bool:
    return job.written_as == "v2beta1"


def roles_of(job: KubeflowJob) -> Roles[Any]:
    roles: type[Roles[Any]] = MPIOperatorRoles if follows_mpi_operator(job) else _ROLES[job.kind]
    return roles(job)


def check(job: KubeflowJob) -> None:
    """Raises `TerminalError`, naming each wrong field."""
    if problems := listed(roles_of(job).problems()):
        raise TerminalError(problems)


def warnings(job: KubeflowJob) -> list[str]:
    """What a job that passes `check` sets in vain."""
    roles = roles_of(job)
    replaced = (f"{each}, so it is replaced" for each in roles.conflicts())
    return [*roles.ignored(), *replaced]


def new_objects(job: KubeflowJob) -> tuple[list[Resource], JobSet]:
    """Check the job. Return the objects that its pods need, and one JobSet for `parts.split`."""
    check(job)
    roles = roles_of(job.model_copy(deep=True))
    replicas = roles.replicas()
    components = roles.set_up(replicas)
    spec = JobSetSpec(
        network=Network(enable_dns_hostnames=False),
        replicated_jobs=[_replicated_job(roles, each) for each in replicas],
    )
    jobset = JobSet(metadata=ObjectMeta(name=job.name, namespace=job.metadata.namespace), spec=spec)
    return [*components, *roles.services(replicas)], jobset


def _replicated_job(roles: Roles[Any], replica: Replica) -> ReplicatedJob:
    pod, limit = replica.pod, roles.retries(replica)
    replica.template.metadata.labels.update(roles.pod_labels(replica))
    pod.hostname = pod.hostname or replica.host
    use_cluster_dns(pod)
    spec = JobSpec(
        template=replica.template,
        completion_mode="NonIndexed",
        backoff_limit=INT32_MAX if limit is None else limit,
        # Two pods must never answer to one name.
        pod_replacement_policy="Failed",
    )
    rules: list[dict[str, Any]] = [on_eviction("Ignore")]
    if replica.restart_policy == "ExitCode":
        main = replica.container(roles.container).name
        codes = {"containerName": main, "operator": "In", "values": list(range(1, 128))}
        rules.append({"action": "FailJob", "onExitCodes": codes})
    is_restarted_in_place = replica.restart_policy in ("OnFailure", "Always")
    spec.template.spec.restart_policy = "OnFailure" if is_restarted_in_place else "Never"
    if not is_restarted_in_place:
        spec.pod_failure_policy = PodFailurePolicy.from_dict({"rules": rules})
    return ReplicatedJob(name=replica.name, template=JobTemplateSpec(spec=spec))
