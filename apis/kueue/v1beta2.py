"""kueue.x-k8s.io/v1beta2: the labels that put a job in a queue, and Kueue's record of the job."""

from collections.abc import Mapping

from trimtab.apis import Condition, Resource, Schema

GROUP = "kueue.x-k8s.io"
QUEUE_LABEL, PRIORITY_LABEL = f"{GROUP}/queue-name", f"{GROUP}/priority-class"
# Kueue labels a Workload with the UID of its job.
JOB_UID_LABEL = f"{GROUP}/job-uid"


def queue_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """The labels that speak to Kueue, which belong on the object that waits as a whole."""
    return {key: value for key, value in labels.items() if key.startswith(f"{GROUP}/")}


def without_queue_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """The labels to hand down to pods. Kueue may admit a pod that names a queue on its own."""
    return {key: value for key, value in labels.items() if not key.startswith(f"{GROUP}/")}


class WorkloadSpec(Schema):
    queue_name: str = ""
    priority: int | None = None
    active: bool = True


class AdmissionCheckState(Schema):
    name: str
    state: str
    message: str = ""


class WorkloadStatus(Schema):
    conditions: list[Condition] = []
    admission_checks: list[AdmissionCheckState] = []


class Workload(Resource, group=GROUP, version="v1beta2"):
    """A job's place in a queue. The job owns it."""

    spec: WorkloadSpec
    status: WorkloadStatus | None = None
