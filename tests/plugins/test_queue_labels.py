"""Kueue's labels reach the object that waits as a whole, and never its pods."""

import pytest

from tests.tasks import SMALLEST, planned, task
from tests.trials import experiment, job_spec
from trimtab.apis.kueue.v1beta2 import PRIORITY_LABEL, QUEUE_LABEL, queue_labels
from trimtab.plugins.providers import ProviderRegistry
from trimtab.plugins.trials.experiment import sample_trial
from trimtab.plugins.trials.job import TrialJob

LABELS = {QUEUE_LABEL: "team", PRIORITY_LABEL: "high"}


@pytest.mark.parametrize("type", sorted(set(SMALLEST) - {"databricks"}))
def test_a_tasks_workload_is_queued(type):
    plan, warnings = planned(task(type, metadata={"labels": LABELS}))
    assert queue_labels(plan.workload.metadata.labels) == LABELS
    assert "kueue" not in str([plan.workload.to_dict()["spec"], warnings])


@pytest.mark.parametrize(("type", "what"), [("dask", "DaskJob"), ("databricks", "Databricks run")])
def test_a_task_that_cannot_be_queued_says_so(type, what):
    spec = {"databricksInstance": "one.invalid"} if type == "databricks" else {}
    _, warnings = planned(task(type, spec, metadata={"labels": LABELS}), "dask")
    assert warnings[-1].endswith(f"Kueue cannot queue a {what}, so it starts at once")


def test_a_queue_in_a_tasks_pod_template_is_warned_of():
    given = task()
    given.spec.template.metadata.labels |= LABELS
    assert planned(given)[1][-1].endswith("put the label on the Task")


def test_a_trials_job_gets_the_experiments_labels_unless_it_has_its_own():
    run = job_spec("${trialParameters.x}") | {"metadata": {"labels": {PRIORITY_LABEL: "low"}}}
    search = experiment(run=run)
    search.metadata.labels |= LABELS
    job = TrialJob.of(sample_trial(search, run), ProviderRegistry.installed()).build("")
    assert queue_labels(job.metadata.labels) == LABELS | {PRIORITY_LABEL: "low"}
    assert "kueue" not in str(job.to_dict()["spec"])
