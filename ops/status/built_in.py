"""How the kinds that no feature brings fare: Kubernetes' own, and Kueue's Workload."""

from trimtab.apis import Resource
from trimtab.apis.apps.v1 import Deployment, ReplicaSet
from trimtab.apis.batch.v1 import Job
from trimtab.apis.conditions import first_true
from trimtab.apis.core.v1 import PersistentVolumeClaim, Pod
from trimtab.apis.kueue.v1beta2 import Workload
from trimtab.features.summary import Summary, trouble
from trimtab.plugins.pod_problems import pod_problems

KINDS: list[type[Resource]] = [Job, Deployment, ReplicaSet, PersistentVolumeClaim, Pod, Workload]


def summarize(obj: Resource) -> Summary | None:
    if isinstance(obj, Pod):
        return _pod(obj)
    if isinstance(obj, Job):
        return _job(obj)
    if isinstance(obj, Workload):
        return _workload(obj)
    if isinstance(obj, Deployment | ReplicaSet):
        ready, wanted = obj.status.ready_replicas or 0, obj.spec.replicas or 0
        if isinstance(obj, ReplicaSet) and not (wanted or obj.status.replicas):
            return None
        state, why = "Running" if ready >= wanted else "Pending", trouble(obj, ["ReplicaFailure"])
        progress = f"{ready} of {wanted} ready"
        return Summary(state=state, progress=progress, why=why, is_ready=ready >= wanted)
    assert isinstance(obj, PersistentVolumeClaim)
    return Summary(state=obj.status.phase or "Pending", is_ready=obj.status.phase == "Bound")


def _job(job: Job) -> Summary:
    status, wanted = job.status, job.spec.completions or 1
    end = first_true(job, "Failed", "Complete", "Suspended")
    state = end.type if end else "Running" if status.ready else "Pending"
    progress = f"{status.succeeded or 0} of {wanted} done"
    return Summary(state=state, progress=progress, why=trouble(job))


def _workload(workload: Workload) -> Summary:
    """It has no `why`, because the reason for a wait is told on its job."""
    state, spec = first_true(workload, "Finished", "Evicted", "Admitted"), workload.spec
    progress = f"queue {spec.queue_name}, priority {spec.priority or 0}"
    return Summary(state=state.type if state else "Queued", progress=progress)


def _pod(pod: Pod) -> Summary:
    restarts = sum(each.restart_count or 0 for each in pod.status.container_statuses)
    facts = [f"on {pod.spec.node_name}"] * bool(pod.spec.node_name)
    facts += [f"{restarts} restarts"] * bool(restarts)
    is_going = pod.metadata.deletion_timestamp is not None
    is_well = is_going or pod.status.phase == "Succeeded" or pod.has_condition("Ready")
    why = "" if is_well else "; ".join(pod_problems(pod))
    state = "Terminating" if is_going else pod.status.phase or "Pending"
    if state == "Running" and any(each.state.waiting for each in pod.status.container_statuses):
        state = "Restarting"
    return Summary(state=state, progress=", ".join(facts), why=why)
