"""Warns of a TrainJob that Kueue would not count as it runs."""

from collections.abc import Iterator

from trimtab.apis.kueue.v1beta2 import QUEUE_LABEL
from trimtab.apis.trainer.v1alpha1 import ANCESTOR_LABEL, AnyRuntime, TrainJob
from trimtab.runtimes.info import NODE, TRAINER


def queue_warnings(job: TrainJob, runtime: AnyRuntime) -> Iterator[str]:
    template, asked = (
        runtime.spec.template,
        job.spec.trainer and job.spec.trainer.resources_per_node,
    )
    if QUEUE_LABEL not in job.metadata.labels:
        if QUEUE_LABEL in template.metadata.labels:
            yield f"metadata.labels: {QUEUE_LABEL} belongs on the TrainJob, not on its runtime"
        return
    if not (asked and (asked.requests or asked.limits)):
        return
    # Kueue replaces the runtime's resources with the job's, where trimtab merges the two.
    given = {
        name
        for each in template.spec.replicated_jobs
        if each.template.metadata.labels.get(ANCESTOR_LABEL) == TRAINER
        for container in each.template.spec.template.spec.containers
        if container.name == NODE
        for name in (*container.resources.requests, *container.resources.limits)
    }
    if uncounted := ", ".join(sorted(given - {*asked.requests, *asked.limits})):
        problem = f"Kueue does not count the runtime's {uncounted} unless it is repeated here"
        yield f"spec.trainer.resourcesPerNode: {problem}"
