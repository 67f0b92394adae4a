"""The JobSet that stands in for an engine's operator: a server, its workers, and a client."""

from collections.abc import Sequence

from trimtab.apis.batch.v1 import JobSpec, JobTemplateSpec, PodFailurePolicy
from trimtab.apis.core.v1 import PodTemplateSpec, Probe, TCPSocketAction
from trimtab.apis.jobset.v1alpha2 import (
    DependsOn,
    JobSet,
    JobSetSpec,
    Network,
    ReplicatedJob,
    SuccessPolicy,
)
from trimtab.plugins.evictions import on_eviction
from trimtab.plugins.tasks.attempt import ROLE, Attempt
from trimtab.plugins.tasks.pods import primary
from trimtab.runtimes.containers import open_port

_CRASHES_OF_EACH_WORKER = 3


def replicated_job(pod: PodTemplateSpec, count: int = 1) -> ReplicatedJob:
    """A job named after the pod's role. It fails as soon as one of its `count` pods fails."""
    pod.spec.restart_policy = "Never"
    spec = JobSpec(
        template=pod,
        completion_mode="Indexed",
        parallelism=count,
        completions=count,
        backoff_limit=0,
    )
    name = pod.metadata.labels[ROLE]
    return ReplicatedJob(name=name, replicas=1, template=JobTemplateSpec(spec=spec))


def new_jobset(attempt: Attempt, jobs: Sequence[ReplicatedJob]) -> JobSet:
    spec = JobSetSpec(
        replicated_jobs=list(jobs),
        network=Network(enable_dns_hostnames=True),
        success_policy=SuccessPolicy(operator="All"),
    )
    return JobSet(metadata=attempt.metadata(), spec=spec)


def address(attempt: Attempt, role: str) -> str:
    """The DNS name of the role's first pod."""
    return new_jobset(attempt, []).pod_address(role, 0, 0)


def engine(
    attempt: Attempt,
    *,
    server: PodTemplateSpec,
    port: int,
    workers: Sequence[tuple[PodTemplateSpec, int]],
    client: PodTemplateSpec,
) -> JobSet:
    """Workers and client start once the server's `port` is open. The set ends with the client.

    A new server would know nothing of the job, so its loss fails the set. Workers are replaced.
    """
    open_port(primary(server), port)
    primary(server).readiness_probe = Probe(tcp_socket=TCPSocketAction(port=port), period_seconds=2)
    first, last = replicated_job(server), replicated_job(client)
    between = [replicated_job(pod, count) for pod, count in workers if count]
    for job in (each.template.spec for each in between):
        job.backoff_limit = _CRASHES_OF_EACH_WORKER * (job.completions or 1)
        job.pod_failure_policy = PodFailurePolicy.from_dict({"rules": [on_eviction("Ignore")]})
    for each in (*between, last):
        each.depends_on = [DependsOn(name=first.name, status="Ready")]
    jobset = new_jobset(attempt, [first, *between, last])
    jobset.spec.success_policy = SuccessPolicy(operator="All", target_replicated_jobs=[last.name])
    return jobset
