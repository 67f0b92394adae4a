"""A FederatedLearningJob for `trimtab status` and `trimtab ui`."""

from trimtab.apis import Resource
from trimtab.apis.conditions import first_true
from trimtab.apis.edge.v1alpha1 import FederatedLearningJob, SiteStatus
from trimtab.features.edge.blocked import BLOCKED
from trimtab.features.edge.workers.pods import node_of
from trimtab.features.federated.messages import history_of
from trimtab.features.federated.plan import trainer_roles
from trimtab.features.federated.reconciler import sites_in_trouble
from trimtab.features.federated.trainer_reports import AWAITING, NO_QUORUM
from trimtab.features.summary import Cell, Summary, Table, from_conditions, trouble, with_columns
from trimtab.plugins.history import curves_of
from trimtab.runtimes.annotations import number


def summarize(job: Resource) -> Summary | None:
    if not (isinstance(job, FederatedLearningJob) and job.status):
        return from_conditions(job)
    status, why = job.status, trouble(job)
    last = status.conditions[-1] if status.conditions else None
    if not why and last and (status.phase == "Pending" or last.reason in (NO_QUORUM, AWAITING)):
        why = last.message or ""
    if not (why or job.is_finished):
        why = sites_in_trouble(status)
    # A job with fewer than two active workers has at most its aggregator, and cannot progress.
    state = BLOCKED if first_true(job, BLOCKED) and (status.active or 0) < 2 else status.phase
    rounds = _last_round(job)
    nodes = dict(zip(trainer_roles(job), map(node_of, job.spec.training_workers), strict=True))
    rows = [_row(each, nodes.get(each.name)) for each in status.sites]
    return Summary(
        state=state,
        progress=f"round {status.round}" if status.round else "",
        why=why,
        metrics=status.metric_history,
        done=1 if state == "Succeeded" else min(status.round / rounds, 1) if rounds else None,
        history=curves_of(history_of(status)),
        axis="round",
        tables=[Table(title="Sites", rows=rows)] if rows else [],
    )


def _last_round(job: FederatedLearningJob) -> int | None:
    """The aggregator's parameter `exit_round`, if the spec gives it."""
    worker, given = job.spec.aggregation_worker, dict[str, str | None]()
    if worker.worker_spec:
        given |= {each.key: each.value for each in worker.worker_spec.parameters}
    for container in worker.template.spec.containers if worker.template else ():
        given |= {each.name: each.value for each in container.env}
    return number(given.get("exit_round"))


def _row(site: SiteStatus, named_node: str | None) -> dict[str, Cell]:
    cells: dict[str, Cell] = {
        "Site": site.name,
        "Node": site.node or named_node,
        "Dataset": site.dataset,
        "Samples": site.samples,
        "Rounds": site.rounds,
        "State": ": ".join(filter(None, [site.state, site.message])),
    }
    return with_columns(cells, site.metrics.items())
