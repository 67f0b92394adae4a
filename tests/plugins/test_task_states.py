import pytest

from tests.tasks import task, workload
from trimtab.plugins.tasks.states import state_of, state_of_run

COUNTS = dict.fromkeys(("ready", "succeeded", "failed", "active", "suspended"), 0) | {"name": "a"}


def conditions(*types, reason="Why"):
    """A leading ! makes one false."""
    return {
        "conditions": [
            {
                "type": each.strip("!"),
                "status": str("!" not in each),
                "reason": reason,
                "message": "m",
            }
            | {"lastTransitionTime": "2026-01-01T00:00:00Z"}
            for each in types
        ]
    }


def ray(state, **more):
    return {"jobDeploymentStatus": state, **more}


def spark(state):
    return {"applicationState": {"state": state}, "driverInfo": {}}


STATES = [
    ("clustered-task", {}, "Initializing"),
    ("clustered-task", {"replicatedJobsStatus": [COUNTS]}, "Initializing"),
    ("clustered-task", {"replicatedJobsStatus": [COUNTS | {"active": 1}]}, "Running"),
    ("clustered-task", {"restarts": 1}, "Running"),
    ("clustered-task", conditions("RestartingJobSet"), "Running"),
    ("clustered-task", conditions("Suspended") | {"restarts": 1}, "Queued"),
    ("clustered-task", conditions("!Suspended", "Completed"), "Succeeded"),
    ("clustered-task", conditions("Failed"), "User"),
    ("clustered-task", conditions("Failed", reason="InvalidJobSet"), "User, permanent"),
    *(
        (type, status, outcome)
        for type in ("pytorch", "tensorflow", "mpi")
        for status, outcome in [
            ({}, "Queued"),
            (conditions("Created"), "Queued"),
            # Pitfall 5: there is no start time.
            (conditions("Created", "Running"), "Running"),
            (conditions("!Running", "Restarting"), "Running"),
            (conditions("!Running", "Suspended"), "Queued"),
            (conditions("Running", "Succeeded"), "Succeeded"),
            (conditions("!Running", "Failed"), "User"),
            (conditions("Failed", reason="TFJobFailedValidation"), "User, permanent"),
        ]
    ),
    *(("ray", ray(each), "Queued") for each in ("", "Suspending", "Suspended")),
    *(("ray", ray(each), "Initializing") for each in ("Initializing", "Waiting", "Retrying")),
    ("ray", ray("Running"), "Running"),
    ("ray", ray("Complete", jobStatus="SUCCEEDED"), "Succeeded"),
    ("ray", ray("Complete", jobStatus="STOPPED"), "User"),
    ("ray", ray("Failed", reason="AppFailed"), "User"),
    ("ray", ray("Failed", reason="JobDeploymentStatusTransitionGracePeriodExceeded"), "System"),
    ("ray", ray("Failed", reason="JobStatusCheckTimeoutExceeded"), "System"),
    *(
        ("ray", ray("Failed", reason=each), "User")
        for each in ("SubmissionFailed", "DeadlineExceeded", "PreRunningDeadlineExceeded")
    ),
    ("ray", ray("Running", jobStatus="PENDING"), "Initializing"),
    ("ray", ray("ValidationFailed"), "User, permanent"),
    *(("dask", {"jobStatus": e}, "Initializing") for e in ("", "JobCreated", "ClusterCreated")),
    ("dask", {"jobStatus": "Running"}, "Running"),
    ("dask", {"jobStatus": "Successful"}, "Succeeded"),
    ("dask", {"jobStatus": "Failed"}, "User"),
    *(("spark", spark(each), "Queued") for each in ("", "SUSPENDED")),
    *(("spark", spark(each), "Initializing") for each in ("SUBMITTED", "PENDING_SUBMISSION")),
    *(("spark", spark(e), "Running") for e in ("RUNNING", "SUCCEEDING", "FAILING")),
    *(("spark", spark(e), "Initializing") for e in ("INVALIDATING", "RESUMING", "UNKNOWN")),
    ("spark", spark("COMPLETED"), "Succeeded"),
    *(("spark", spark(each), "Initializing") for each in ("SUBMISSION_FAILED", "PENDING_RERUN")),
    ("spark", spark("FAILED"), "User"),
]


def outcome_of(state):
    failure = state.failure
    assert (state.phase == "Failed") == bool(failure and failure.reason and failure.message)
    return failure.kind + ", permanent" * failure.permanent if failure else state.phase


@pytest.mark.parametrize(("type", "status", "outcome"), STATES)
def test_a_workloads_status(type, status, outcome):
    made = workload(task(type), "ray", "dask", "spark")
    assert outcome_of(state_of(made.from_dict(made.to_dict() | {"status": status}))) == outcome


@pytest.mark.parametrize(
    ("stage", "result", "outcome"),
    [
        *((each, None, "Queued") for each in ("QUEUED", "BLOCKED")),
        *((each, None, "Initializing") for each in ("PENDING", "WAITING_FOR_RETRY", "NEW_STAGE")),
        *((each, None, "Running") for each in ("RUNNING", "TERMINATING")),
        ("SKIPPED", "MAXIMUM_CONCURRENT_RUNS_REACHED", "System"),
        *(("TERMINATED", each, "Succeeded") for each in ("SUCCESS", "SUCCESS_WITH_FAILURES")),
        ("TERMINATED", "FAILED", "User"),
        *(("TERMINATED", each, "User, permanent") for each in ("CANCELED", "TIMEDOUT", None)),
        ("SKIPPED", None, "User, permanent"),
        ("INTERNAL_ERROR", None, "System"),
        ("INTERNAL_ERROR", "FAILED", "User"),
    ],
)
def test_a_databricks_runs_state(stage, result, outcome):
    """Pitfall 8."""
    state = {"life_cycle_state": stage} | ({"result_state": result} if result else {})
    assert outcome_of(state_of_run(state)) == outcome


@pytest.mark.parametrize(
    ("type", "status"),
    [("ray", ray("Novel")), ("dask", {"jobStatus": "Novel"}), ("spark", spark("Novel"))],
)
def test_an_unknown_state_is_named_and_not_taken_for_running(type, status):
    made = workload(task(type), type)
    state = state_of(made.from_dict(made.to_dict() | {"status": status}))
    assert (state.phase, state.message.endswith("reports the state Novel")) == (
        "Initializing",
        True,
    )


def test_a_queued_databricks_run_says_why():
    assert state_of_run({"life_cycle_state": "QUEUED", "queue_reason": "full"}).message == "full"
