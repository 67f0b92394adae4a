"""The default target: a JobSet."""

from datetime import datetime
from typing import Any

from trimtab.apis.jobset import validation
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.trainer.v1alpha1 import JobStatus, TrainJob, TrainJobStatus
from trimtab.runtimes import Info
from trimtab.runtimes.containers import use_cluster_dns
from trimtab.runtimes.errors import in_runtime, refuse
from trimtab.runtimes.framework import target_name

_COUNTS = ("ready", "succeeded", "failed", "active", "suspended")


class JobSetTarget:
    kind = JobSet

    def identify_pod_network(self, info: Info) -> None:
        for pods in info.pod_sets if target_name(info.runtime) == "JobSet" else ():
            pods.endpoints = [
                info.jobset.pod_address(pods.name, job_index, pod_index)
                for job_index in range(pods.replicated_job.replicas)
                for pod_index in range(pods.count)
            ]

    def build_workload(self, info: Info) -> JobSet:
        for pods in info.pod_sets:
            job = pods.replicated_job.template.spec
            job.parallelism = job.completions = pods.count
            use_cluster_dns(job.template.spec)
        info.jobset.spec.suspend = info.job.spec.suspend
        # The JobSet has the job's name, and the rest from the runtime.
        refuse(
            each
            if each.startswith("metadata.name")
            else in_runtime(info.job, f"spec.template.{each}")
            for each in validation.problems(info.jobset)
        )
        return info.jobset

    def is_suspended(self, workload: JobSet) -> bool:
        return bool(workload.spec.suspend)

    def suspending_patch(self) -> dict[str, Any]:
        return {"spec": {"suspend": True}}

    def update_status(self, job: TrainJob, workload: JobSet, now: datetime) -> None:
        counted = workload.status.replicated_jobs_status if workload.status else []
        by_name = {each.name: each.to_dict() for each in counted}
        job.status = job.status or TrainJobStatus()
        # Zeros until the JobSet has counted, so that its first status changes nothing here.
        job.status.jobs_status = [
            JobStatus(name=each.name, **{c: by_name.get(each.name, {}).get(c, 0) for c in _COUNTS})
            for each in workload.spec.replicated_jobs
        ]
        for theirs, ours in (("Completed", "Complete"), ("Failed", "Failed")):
            if (end := workload.condition(theirs)) and end.status == "True":
                job.set_condition(ours, True, end.reason, end.message, now=now)
