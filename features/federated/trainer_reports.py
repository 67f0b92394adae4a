"""Follows a job whose aggregator never reports, as Sedna's does not, by what its trainers report.

Sedna's trainers count the rounds, and each saves the model on its own node. Their reports count
only until the aggregator's first, which undoes them. So the job succeeds on their word only if the
aggregator has ended in silence, a quorum has finished, and an agent has found the model.
"""

from collections.abc import Iterator, Mapping, Sequence

from trimtab.apis.batch.v1 import Job
from trimtab.apis.edge.v1alpha1 import FederatedLearningJob, FederatedLearningJobStatus, SiteStatus
from trimtab.edge.protocol import Duty, Expire, FindFile, Report
from trimtab.features.edge.blocked import shortened
from trimtab.features.federated.plan import Plan, quorum, trainer_roles
from trimtab.jobtools.storage import urls

# The states of a site that speaks for itself. No aggregator gives a site one of them.
REPORTING, FINISHED, UNSAVED = _STATES = ("Reporting", "Finished", "Unsaved")
# The reasons of the conditions that an aggregator's report can cause before its first round.
AGGREGATOR_FAILED, NO_QUORUM = "AggregatorFailed", "NoQuorum"
AWAITING = "AwaitingReport"


def have_spoken(status: FederatedLearningJobStatus) -> bool:
    return any(each.state in _STATES for each in status.sites)


def may_speak(status: FederatedLearningJobStatus) -> bool:
    """Whether the aggregator has never reported."""
    has_complained = any(e.reason in (AGGREGATOR_FAILED, NO_QUORUM) for e in status.conditions)
    is_blank = status.saved is False and not (status.round or status.sites or has_complained)
    return is_blank or have_spoken(status)


def undo(status: FederatedLearningJobStatus) -> None:
    if have_spoken(status):
        status.round, status.sites, status.metric_history = 0, [], {}
        status.history = None


def note(plan: Plan, role: str, round: int, report: Report) -> int:
    """Note a trainer's report, and return the round that a quorum has reached."""
    status, state, why = plan.job.status, REPORTING, None
    assert status
    if report.outcome == "completed" and round:
        state, why = FINISHED, _why_unsaved(plan, report)
    _set(plan.job, role, UNSAVED if why else state, why).rounds = round
    rounds = sorted((each.rounds for each in status.sites), reverse=True)
    return rounds[quorum(plan.job) - 1] if len(rounds) >= quorum(plan.job) else 0


def awaited(job: FederatedLearningJob, jobs: Mapping[str, Job]) -> list[str]:
    """The trainers whose last report may still come, now that the aggregator has ended."""
    assert job.status
    if not may_speak(job.status):
        return []
    known = {each.name for each in job.status.sites if each.state != REPORTING}
    left = {role: jobs[role] for role in trainer_roles(job) if role in jobs and role not in known}
    if have_spoken(job.status):
        return [role for role, each in left.items() if not each.has_condition("Failed")]
    return [role for role, each in left.items() if each.has_condition("Complete")]


def finished(job: FederatedLearningJob) -> list[str]:
    """The trainers that have reported the final model, if they are a quorum."""
    assert job.status
    roles = [each.name for each in job.status.sites if each.state == FINISHED]
    return roles if len(roles) >= quorum(job) else []


def last_duties(
    plan: Plan, jobs: Mapping[str, Job], places: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, Duty]]:
    """Once the aggregator has ended: flush the trainers' reports, and look for the model."""

    def node_of(role: str) -> str:
        if role in places:
            return places[role][0]
        return plan.trainer_node(trainer_roles(plan.job).index(role)) or plan.checking_node

    ended = [role for role in awaited(plan.job, jobs) if jobs[role].has_condition("Complete")]
    # A node gets one at a time, as the report of a duty replaces that of another of its type.
    for node, role in {node_of(role): role for role in ended}.items():
        yield node, Expire(about=role)
    if plan.job.status and not plan.job.status.saved:
        for role in finished(plan.job)[:1]:
            yield node_of(role), FindFile(file=plan.target.location)


def note_duty(job: FederatedLearningJob, duty: Expire | FindFile, report: Report) -> None:
    assert job.status
    if isinstance(duty, Expire):
        _set(job, duty.about, UNSAVED, "it ended, and reported no final model")
    elif report.outcome == "completed":
        job.status.saved = True
    else:
        for role in finished(job):
            _set(job, role, UNSAVED, report.message)


def _why_unsaved(plan: Plan, report: Report) -> str | None:
    if not plan.target.is_on_host:
        return "Sedna's library uploads no federated model, so give the Model a host path"
    if not any(urls.is_within(each.url, [plan.target.url]) for each in report.models):
        return f"it reported no model in {plan.target.url}; does its spec name its node?"
    return None


def _set(job: FederatedLearningJob, role: str, state: str, why: str | None) -> SiteStatus:
    assert job.status
    roles, sites = trainer_roles(job), {each.name: each for each in job.status.sites}
    dataset = job.spec.training_workers[roles.index(role)].dataset.name
    site = sites.setdefault(role, SiteStatus(name=role, dataset=dataset, state=state))
    site.state, site.message = state, why and shortened(why)
    job.status.sites = [sites[each] for each in roles if each in sites]
    return site
