"""What a JobSet must satisfy beyond its schema."""

import re
import time
from collections.abc import Callable, Iterator

from pydantic_core import SchemaError, SchemaValidator, core_schema

from trimtab.apis.jobset.v1alpha2 import MOST_RESTARTED_ALONE, JobSet, ReplicatedJob

LABEL_RULE = (
    "must be at most 63 lower-case letters, digits and hyphens, start with a letter "
    "and not end with a hyphen"
)
_LABEL = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
_LABEL_LENGTH = 63
_DOMAIN_AND_PATH = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?/[-A-Za-z0-9/._~%!$&'()*+,;=:]+")
_RULE_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]{0,126}[A-Za-z0-9_])?")
_POD_SUFFIX = "-xxxxx"
_MOST_RULES = _MOST_PATTERNS = _MOST_CLAIMS = 100
_LONGEST_PATTERN = 1024
# The CPU time for compiling all patterns. An ordinary pattern takes a thousandth of this.
_COMPILING_SECONDS = 0.5
_FAILURE_REASONS = (
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
    "PodFailurePolicy",
)


def problems(jobset: JobSet) -> Iterator[str]:
    """Why the JobSet cannot run. Each problem starts with the path of a field."""
    spec = jobset.spec
    if not spec.replicated_jobs:
        yield "spec.replicatedJobs: must not be empty"
    if spec.network and spec.network.subdomain and not is_label(spec.network.subdomain):
        yield "spec.network.subdomain: must be a DNS label"
    if not is_label(jobset.name):
        yield f"metadata.name: {LABEL_RULE}"
    else:
        yield from _name_problems(jobset)
    if spec.managed_by is not None and not _is_controller_name(spec.managed_by):
        yield "spec.managedBy: must be like example.com/controller, in at most 63 characters"
    if jobset.starts_in_order and any(each.depends_on for each in spec.replicated_jobs):
        yield "spec.startupPolicy: InOrder cannot be combined with dependsOn"
    earlier: set[str] = set()
    for index, replicated in enumerate(spec.replicated_jobs):
        for problem in _replicated_job_problems(replicated, earlier):
            yield f"spec.replicatedJobs[{index}].{problem}"
        earlier.add(replicated.name)
    if spec.success_policy:
        for target in spec.success_policy.target_replicated_jobs:
            if target not in earlier:
                yield f"spec.successPolicy.targetReplicatedJobs: no replicated job {target!r}"
    yield from _failure_policy_problems(jobset, earlier)
    yield from _coordinator_problems(jobset)
    yield from _claim_problems(jobset)


def is_label(name: str) -> bool:
    return len(name) <= _LABEL_LENGTH and bool(_LABEL.fullmatch(name))


def _is_controller_name(name: str) -> bool:
    return len(name) <= _LABEL_LENGTH and bool(_DOMAIN_AND_PATH.fullmatch(name))


def matcher(pattern: str) -> Callable[[str], bool]:
    """A search for `pattern` by pydantic's engine, which like RE2 takes linear time. Python's `re`
    would let one user's pattern stall the manager. Raises `SchemaError` for a bad pattern.
    """
    matching = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
    return SchemaValidator(matching).isinstance_python


def _name_problems(jobset: JobSet) -> Iterator[str]:
    names = [""]
    for replicated in jobset.spec.replicated_jobs:
        name = jobset.job_name(replicated.name, max(replicated.replicas - 1, 0))
        job = replicated.template.spec
        if (pods := job.completions or job.parallelism) and job.completion_mode != "NonIndexed":
            name += f"-{pods - 1}{_POD_SUFFIX}"
        names.append(name)
    longest = max(names, key=len)
    if (excess := len(longest) - _LABEL_LENGTH) > 0:
        yield f"metadata.name: is {excess} too long, as {longest} must fit 63 characters"


def _replicated_job_problems(replicated: ReplicatedJob, earlier: set[str]) -> Iterator[str]:
    if replicated.name in earlier:
        yield f"name: {replicated.name!r} is used twice"
    if not re.fullmatch("[-a-z0-9]+", replicated.name):
        yield "name: must be lower-case letters, digits and hyphens"
    if not is_label(replicated.group_name):
        yield f"groupName: {LABEL_RULE}"
    for dependency in replicated.depends_on:
        if dependency.name not in earlier:
            yield f"dependsOn: {dependency.name!r} is no earlier replicated job"
    if replicated.replicas * (replicated.template.spec.parallelism or 1) >= 2**31:
        yield "replicas: times parallelism, it must be below 2147483648"
    pod = replicated.template.spec.template.spec
    if not pod.containers:
        yield "template.spec.template.spec.containers: must not be empty"
    if pod.restart_policy not in (None, "OnFailure", "Never"):
        yield "template.spec.template.spec.restartPolicy: must be OnFailure or Never"


def _failure_policy_problems(jobset: JobSet, names: set[str]) -> Iterator[str]:
    policy = jobset.spec.failure_policy
    rules, taken = policy.rules if policy else [], set()
    patterns = sum(len(each.on_job_failure_message_patterns) for each in rules)
    if len(rules) > _MOST_RULES or patterns > _MOST_PATTERNS:
        yield f"spec.failurePolicy.rules: at most {_MOST_RULES}, with {_MOST_PATTERNS} patterns"
        return
    largest = max((each.replicas for each in jobset.spec.replicated_jobs), default=0)
    if jobset.may_restart_one_job and largest > MOST_RESTARTED_ALONE:
        yield f"spec.failurePolicy.rules: RestartJob takes at most {MOST_RESTARTED_ALONE} replicas"
    deadline = time.thread_time() + _COMPILING_SECONDS
    for index, rule in enumerate(rules):
        path, name = f"spec.failurePolicy.rules[{index}]", rule.name or f"failurePolicyRule{index}"
        if not _RULE_NAME.fullmatch(name):
            yield f"{path}.name: must be a letter, then up to 127 letters, digits and _ , :"
        elif name in taken:
            yield f"{path}.name: {name!r} is used twice"
        taken.add(name)
        for target in rule.target_replicated_jobs:
            if target not in names:
                yield f"{path}.targetReplicatedJobs: no replicated job {target!r}"
        for reason in rule.on_job_failure_reasons:
            if reason not in _FAILURE_REASONS:
                known = ", ".join(_FAILURE_REASONS)
                yield f"{path}.onJobFailureReasons: {reason!r} is none of {known}"
        for pattern in rule.on_job_failure_message_patterns:
            if problem := _pattern_problem(pattern, deadline):
                yield f"{path}.onJobFailureMessagePatterns: {problem}"


def _pattern_problem(pattern: str, deadline: float) -> str | None:
    if len(pattern) > _LONGEST_PATTERN:
        return f"a pattern has at most {_LONGEST_PATTERN} characters"
    if time.thread_time() > deadline:
        return f"all patterns together must compile in {_COMPILING_SECONDS} s"
    try:
        matcher(pattern)
    except SchemaError:
        return f"{pattern!r} is no regular expression"
    return None


def _coordinator_problems(jobset: JobSet) -> Iterator[str]:
    coordinator = jobset.spec.coordinator
    if coordinator is None:
        return
    by_name = {each.name: each for each in jobset.spec.replicated_jobs}
    replicated = by_name.get(coordinator.replicated_job)
    if replicated is None:
        yield f"spec.coordinator.replicatedJob: no replicated job {coordinator.replicated_job!r}"
        return
    job = replicated.template.spec
    if not 0 <= (coordinator.job_index or 0) < replicated.replicas:
        yield f"spec.coordinator.jobIndex: must be below the {replicated.replicas} replicas"
    if job.completion_mode == "NonIndexed" or not job.completions:
        yield "spec.coordinator.replicatedJob: must be an Indexed Job with completions"
    elif not 0 <= (coordinator.pod_index or 0) < job.completions:
        yield f"spec.coordinator.podIndex: must be below the {job.completions} completions"
    if len(jobset.coordinator_address or "") > _LABEL_LENGTH:
        yield f"spec.coordinator: {jobset.coordinator_address} must fit a label's 63 characters"


def _claim_problems(jobset: JobSet) -> Iterator[str]:
    if sum(len(each.templates) for each in jobset.spec.volume_claim_policies) > _MOST_CLAIMS:
        yield f"spec.volumeClaimPolicies: at most {_MOST_CLAIMS} templates in all"
    pods = [each.template.spec.template.spec for each in jobset.spec.replicated_jobs]
    containers = [each for pod in pods for each in (*pod.init_containers, *pod.containers)]
    mounted = {mount.name for container in containers for mount in container.volume_mounts}
    taken = {volume.name for pod in pods for volume in pod.volumes}
    for index, policy in enumerate(jobset.spec.volume_claim_policies):
        path = f"spec.volumeClaimPolicies[{index}].templates"
        for template in policy.templates:
            if template.name in taken:
                yield f"{path}: {template.name!r} names another template or a volume too"
            elif template.name not in mounted:
                yield f"{path}: no container mounts {template.name!r}"
            if template.namespace:
                yield f"{path}: {template.name!r} must have no namespace; it gets the JobSet's"
            if len(claim := f"{template.name}-{jobset.name}") > _LABEL_LENGTH:
                yield f"{path}: the claim's name {claim} must fit 63 characters"
            taken.add(template.name)
