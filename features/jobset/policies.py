"""Decides from an attempt whether its JobSet goes on, restarts or ends."""

from dataclasses import dataclass
from typing import Literal

from trimtab.apis.conditions import first_true
from trimtab.apis.jobset.v1alpha2 import (
    FailurePolicy,
    FailurePolicyRule,
    JobSet,
    JobSetStatus,
    SuccessPolicy,
)
from trimtab.apis.jobset.validation import matcher
from trimtab.features.jobset.attempt import Attempt, Failure
from trimtab.features.jobset.live_jobs import LiveJob


@dataclass(frozen=True)
class End:
    state: Literal["Completed", "Failed"]
    reason: str
    message: str
    culprit: LiveJob | None = None


@dataclass(frozen=True)
class Restart:
    counts_towards_max: bool
    reason: str
    message: str
    culprit: LiveJob
    is_alone: bool
    """Only the culprit restarts."""


def verdict(jobset: JobSet, attempt: Attempt) -> End | Restart | None:
    """A failure beats a success that is seen at the same time."""
    if attempt.failures and jobset.spec.suspend:
        # Jobs are suspended one after another, so a pod may fail for the loss of its peers.
        return None
    if attempt.failures and first_true(jobset, "Suspended"):
        first = attempt.failures[0]
        message = _blame("restarting every Job, as one failed during the suspension", first)
        return Restart(False, "FailedWhileSuspended", message, first.job, is_alone=False)
    if attempt.failures:
        return _after_failure(jobset, attempt.failures)
    if attempt.succeeded and _has_succeeded(jobset, attempt):
        return End("Completed", "AllJobsCompleted", "every required Job succeeded")
    return None


def _has_succeeded(jobset: JobSet, attempt: Attempt) -> bool:
    policy = jobset.spec.success_policy or SuccessPolicy(operator="All")
    targets = policy.target_replicated_jobs or list(attempt.counts)
    if policy.operator == "Any":
        return any(attempt.counts[name].succeeded for name in targets)
    return all(attempt.has_reached(name, "Complete") for name in targets)


def _after_failure(jobset: JobSet, failures: list[Failure]) -> End | Restart:
    policy = jobset.spec.failure_policy
    if policy is None:
        return End("Failed", "FailedJobs", _blame("a Job failed", failures[0]), failures[0].job)
    rule, failure = _first_match(policy, failures)
    reason = f"{rule.action}FailurePolicyAction"
    if rule.action == "FailJobSet":
        message = _blame("a rule of the failure policy ends it", failure)
        return End("Failed", reason, message, failure.job)
    counts, allowed = not rule.action.endswith("IgnoreMaxRestarts"), policy.max_restarts or 0
    if counts and _restarts_spent(jobset) >= allowed:
        message = _blame(f"a Job failed, and maxRestarts ({allowed}) is used up", failure)
        return End("Failed", "ReachedMaxRestarts", message, failure.job)
    message = _blame(f"restarting {'one' if rule.restarts_one_job else 'every'} Job", failure)
    return Restart(counts, reason, message, failure.job, rule.restarts_one_job)


def _restarts_spent(jobset: JobSet) -> int:
    status = jobset.status or JobSetStatus()
    alone = (sum(each.job_restarts_count_towards_max) for each in status.replicated_jobs_status)
    return (status.restarts_count_towards_max or 0) + sum(alone)


def _first_match(
    policy: FailurePolicy, failures: list[Failure]
) -> tuple[FailurePolicyRule, Failure]:
    for rule in policy.rules:
        reasons, targets = set(rule.on_job_failure_reasons), set(rule.target_replicated_jobs)
        patterns = list(map(matcher, rule.on_job_failure_message_patterns))
        for failure in failures:
            condition = failure.condition
            if (
                (not reasons or condition.reason in reasons)
                and (not targets or failure.job.replicated_job in targets)
                and (not patterns or any(matches(condition.message) for matches in patterns))
            ):
                return rule, failure
    return FailurePolicyRule(action="RestartJobSet"), failures[0]


def _blame(text: str, failure: Failure) -> str:
    return f"{text} (first failed job: {failure.job.name})"
