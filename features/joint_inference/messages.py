"""Lets edge workers report, and sums their counts."""

from collections.abc import Iterable
from contextlib import suppress

from trimtab.apis.edge.v1alpha1 import InferenceCounts, JointInferenceService, WorkerCounts
from trimtab.controller import Context
from trimtab.edge.protocol import Assignment, Duty, Report
from trimtab.features.edge.blocked import Blocked
from trimtab.features.edge.history import as_pairs
from trimtab.features.edge.nodes.hub import Assignments
from trimtab.features.edge.references import References
from trimtab.features.edge.settings import EdgeSettings
from trimtab.features.edge.workers import hard_examples, observing
from trimtab.features.edge.workers.pods import node_of
from trimtab.features.edge.workers.tokens import Tokens
from trimtab.features.joint_inference.children import EDGE
from trimtab.plugins.history import extended

# With more workers than this, the process that has been silent longest is taken to have ended.
MOST_WORKERS = 200
# The curves of the history. Counts are kept, so that a share is exact however they are thinned.
ANSWERS, HARD = "inferenceNumber", "hardExampleNumber"


async def send(settings: EdgeSettings, service: JointInferenceService, ctx: Context) -> Assignments:
    if service.status is None or not (tokens := await Tokens.find(service, ctx)):
        return {}
    pods = observing.in_role(await observing.pods_of(service, ctx), EDGE)
    nodes = observing.nodes_of(pods, node_of(service.spec.edge_worker))
    mining, duties = service.spec.edge_worker.hard_example_mining, list[Duty]()
    # Workers that already run are still heard. The reconciler shows what is wrong with the folder.
    with suppress(Blocked):
        duties = hard_examples.duties("spec.edgeWorker", mining, References(service, [], settings))
    return {node: Assignment(duties=duties, workers={EDGE: tokens.hash_of(EDGE)}) for node in nodes}


async def receive(
    service: JointInferenceService, source: Duty | str, report: Report, ctx: Context
) -> None:
    status, counts = service.status, InferenceCounts.from_dict(report.details)
    assert status
    if (problem := hard_examples.problem_in(source, report)) is not None:
        status.keep_error = problem or None
        return
    # A container that restarts keeps its pod's name, and counts from zero.
    name = f"{report.worker} {report.details.get('startTime', '')}".strip()[:300]
    if is_sednas := "uploadCloudRatio" in report.details:
        # Sedna's library counts since it started, but its `startTime` is that of the last period.
        name, counts = report.worker, _counted_once(counts, service)
    entry = WorkerCounts.model_validate({"name": name} | _sum([counts]))
    last = next((each for each in status.workers if each.name == name), WorkerCounts(name=name))
    if is_sednas and entry.inference_number < last.inference_number:
        status.earlier_workers = InferenceCounts(**_sum([status.earlier_workers, last]))
    if entry.cloud_failure_number > last.cloud_failure_number:
        entry.cloud_error = str(report.details.get("cloudError") or "see the worker's log")[:300]
    elif entry.hard_example_number == last.hard_example_number and last.cloud_error:
        # Only a later call that succeeds shows that the cloud answers again.
        entry.cloud_error = last.cloud_error
    workers = [*(each for each in status.workers if each.name != name), entry]
    if ended := workers[:-MOST_WORKERS]:
        status.earlier_workers = InferenceCounts(**_sum([status.earlier_workers, *ended]))
    status.workers = workers[-MOST_WORKERS:]
    total = InferenceCounts(**_sum([status.earlier_workers, *status.workers]))
    ratio = total.hard_example_number / (total.inference_number or 1)
    metrics = as_pairs(total.to_dict() | {"uploadCloudRatio": round(ratio, 4)})
    if metrics != status.metrics:
        second = int((ctx.now() - (status.start_time or ctx.now())).total_seconds())
        new = {ANSWERS: total.inference_number, HARD: total.hard_example_number}
        status.history = extended(status.history, {k: [(second, v)] for k, v in new.items()})
    status.metrics = metrics


def _counted_once(counts: InferenceCounts, service: JointInferenceService) -> InferenceCounts:
    """Sedna's library counts a hard input at the edge and again for the cloud, if both run."""
    template = service.spec.edge_worker.template
    containers = template.spec.containers if template else []
    given = {(each.name, each.value) for container in containers for each in container.env}
    if ("MINING_MODE", "mining-then-inference") in given:
        return counts
    hard = counts.hard_example_number
    return counts.model_copy(update={"inference_number": max(counts.inference_number - hard, hard)})


def _sum(counts: Iterable[InferenceCounts | None]) -> dict[str, int]:
    known, fields = [each for each in counts if each], InferenceCounts.model_fields
    return {name: sum(getattr(each, name) for each in known) for name in fields}
