"""The Trial and Experiment controllers, on the fake. The tests play the Jobs and pods."""

from datetime import UTC, datetime
from functools import partial
from unittest import mock

import pytest
import yaml

from tests.features.support import fail, light_definition, names, succeed
from tests.trials import (
    LOSS,
    algorithm,
    experiment,
    job_spec,
    observed,
    parameter,
    trial,
)
from tests.upstream import upstream_files
from trimtab.apis import ObjectMeta
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import ConfigMap, Pod
from trimtab.apis.katib.v1beta1 import Experiment, Trial
from trimtab.controller import Client, Forbidden, ServerError
from trimtab.controller.testing import FakeCluster, simulate
from trimtab.features import Shared
from trimtab.features.registry import load_features
from trimtab.ops.status.tree import summarizers
from trimtab.plugins.trials.progress import Progress
from trimtab.plugins.trials.record import Record, index_of

SHARED = Shared(trial_kinds=["Job.v1.batch"])
PARTS = [partial(each.factory, SHARED) for each in load_features(["trial", "experiment"])]
CRDS = [light_definition(kind) for kind in (Experiment, Trial)]
ENDED, RUNS = {"terminated": {"exitCode": 0}}, {"running": {}}
TEMPLATE = """\ufeffapiVersion: batch/v1
kind: Job
spec:
  parallelism: ${trialParameters.x}
  template:
    spec: {restartPolicy: Never, containers: [{name: a, image: b, args: [${trialParameters.x}]}]}
"""


@pytest.fixture(autouse=True)
def logs(monkeypatch):
    """The fake has none. By pod: lines, four to a second, or an error.

    A line that ends with a backslash goes on in the next. As on a kubelet, each part has a time of
    its own, and only the first part's is shown.
    """
    held = {}

    async def read(self, pod, *, container, since, timestamps):
        if isinstance(held[pod], Exception):
            raise held[pod]
        text, goes_on = "", False
        for number, line in enumerate(held[pod]):
            at = datetime.fromtimestamp(1e9 + number / 4, UTC)
            if since is None or at >= since:
                text += f"{line}\n" if goes_on else f"{at.isoformat()} {line}\n"
            goes_on = line.endswith("\\")
        for line in text.replace("\\\n", "").split("\n"):
            if line:
                yield line

    monkeypatch.setattr(Client, "logs", read)
    return held


@pytest.fixture
async def cluster():
    async with FakeCluster(*PARTS, crds=CRDS) as cluster:
        yield cluster


async def run_pod(client, logs, job, lines, state=RUNS, name=None):
    template = (await client.wait_for(Job, job)).spec.template
    template.metadata.name = name = name or job
    logs[name] = lines
    pod = await client.find(Pod, name) or await client.create(
        Pod(metadata=template.metadata, spec=template.spec)
    )
    main = {
        "name": template.spec.containers[0].name,
        "image": "",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": state,
    }
    await client.patch(pod, {"status": {"containerStatuses": [main]}}, subresource="status")


async def complete(client, logs, job, *lines):
    await run_pod(client, logs, job, list(lines), ENDED)
    await succeed(client, job)


async def get(cluster, kind=Trial, name="trial"):
    await cluster.settle()
    return await cluster.client.get(kind, name)


async def trials(cluster, state=None):
    await cluster.settle()
    found = sorted(await cluster.client.list(Trial), key=index_of)
    return [each for each in found if state in (None, each.status.conditions[-1].type)]


async def results(cluster, logs, *values):
    """Ends the oldest running Trials, one by one. `None` fails one."""
    for value in values:
        name = (await trials(cluster, "Running"))[0].name
        await (
            fail(cluster.client, name)
            if value is None
            else complete(cluster.client, logs, name, f"loss={value}")
        )
    return await get(cluster, Experiment, "search")


async def test_a_log_is_read_once_as_it_grows_and_the_job_goes_after(cluster, logs):
    objective = LOSS | {"additionalMetricNames": ["acc", "f1"]}
    await cluster.client.create(trial(objective=objective))
    lines = ["loss=0.50 acc=1", "loss=nan", "loss=0.2\rloss=1e-1", "a", "loss=9", "loss=0.3"]
    for count in (1, 3, 3, 5):
        await run_pod(cluster.client, logs, "trial", lines[:count])
        await cluster.advance(31)
    await complete(cluster.client, logs, "trial", *lines)
    live = await get(cluster)
    assert observed(live) == {
        "loss": ("1e-1", "9", "0.3"),
        "acc": ("1",) * 3,
        "f1": ("unavailable",) * 3,
    }
    assert [each.reports for each in live.status.collection.tallies] == [5, 1, 0]
    assert [(e.type, e.status) for e in live.status.conditions] == [
        ("Created", "True"),
        ("Running", "False"),
        ("Succeeded", "True"),
    ]
    assert live.end.reason == "TrialSucceeded. Job reason: CompletionsReached"
    assert await names(cluster.client, Job) == []


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["train/loss=1", "val/loss=2", "loss=3", "train.loss=1"], "loss is 3"),
        (["train_loss=1 val-loss=2", "...loss=3"], "loss is 3"),
        (["eval/loss=4", "eval/loss=3"], "loss is 3"),
        (["train/loss=1", "val/loss=2", "train/loss=1"], "name train/loss or val/loss"),
    ],
)
async def test_two_series_are_never_mixed_in_one_metric(cluster, logs, lines, message):
    await cluster.client.create(trial())
    await run_pod(cluster.client, logs, "trial", lines[:1])
    await cluster.advance(31)
    await complete(cluster.client, logs, "trial", *lines)
    end = (await get(cluster)).end
    assert end.message.endswith(message)
    assert end.type == ("Succeeded" if message == "loss is 3" else "MetricsUnavailable")


async def test_a_line_that_was_written_in_parts_counts_once_and_whole(cluster, logs):
    await cluster.client.create(trial())
    bar = "█" * 6000
    # The fourth line ends in the next second. Its first part ends in the middle of a number.
    lines = ["loss=1", "a", "b", f"{bar} loss=2\\", f"0 {bar}\rloss=3", "loss=4", "loss=5"]
    for count in (4, 5, 6, 6, 7):
        await run_pod(cluster.client, logs, "trial", lines[:count])
        await cluster.advance(31)
    await complete(cluster.client, logs, "trial", *lines, f"{bar} loss=6\\")
    live = await get(cluster)
    assert observed(live) == {"loss": ("1", "20", "6")}
    assert live.status.collection.tallies[0].reports == 6


@pytest.mark.parametrize("log", [["loss=nan", "loss="], ServerError("no kubelet", code=500), None])
async def test_the_wait_for_metrics_is_bounded(cluster, logs, log):
    """Pitfalls 1 and 5."""
    await cluster.client.create(trial())
    if log:
        await run_pod(cluster.client, logs, "trial", log, ENDED)
    await succeed(cluster.client, "trial")
    assert bool((await get(cluster)).end) == isinstance(log, list)
    await cluster.advance(61)
    assert (await get(cluster)).end.type == "MetricsUnavailable"


async def test_a_pods_failure_is_shown_but_the_job_decides(cluster, logs):
    """Pitfall 9."""
    await cluster.client.create(trial(retainRun=True))
    await run_pod(
        cluster.client, logs, "trial", ["loss=1"], {"terminated": {"exitCode": 3, "message": "no"}}
    )
    live = await get(cluster)
    assert (live.end, "pod trial exited with 3: no" in live.condition("Running").message) == (
        None,
        True,
    )
    await fail(cluster.client, "trial")
    live = await get(cluster)
    assert (live.end.type, live.status.observation) == ("Failed", None)
    assert live.end.message == "it crashed; pod trial exited with 3: no"


async def test_a_job_is_made_again_only_until_the_end_and_its_ttl_waits_for_the_metrics(
    cluster, logs
):
    await cluster.client.create(trial(job_spec(ttlSecondsAfterFinished=0), retainRun=True))
    await cluster.client.delete(await get(cluster, Job))
    assert (await get(cluster, Job)).spec.ttl_seconds_after_finished is None
    await complete(cluster.client, logs, "trial", "loss=1")
    job = await get(cluster, Job)
    assert job.spec.ttl_seconds_after_finished == 0
    await cluster.client.delete(job)
    assert ((await get(cluster)).end.type, await names(cluster.client, Job)) == ("Succeeded", [])


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (
            {"apiVersion": "v1", "kind": "Secret"},
            "Secret.v1 is not among the manager's --trial-kinds",
        ),
        (job_spec() | {"metadata": {"namespace": "other"}}, "spec.runSpec.metadata.namespace"),
        (job_spec(backoffLimit="many"), "spec.runSpec.spec.backoffLimit"),
    ],
)
async def test_a_trial_makes_only_allowed_kinds_in_its_own_namespace(cluster, run, words):
    await cluster.client.create(trial(run))
    assert words in (await get(cluster)).end.message
    assert await cluster.client.list(Job, all_namespaces=True) == []


async def test_an_experiment_keeps_to_its_budget_and_goes_on_when_it_is_raised(cluster, logs):
    given = experiment(maxTrialCount=4, parallelTrialCount=2, resumePolicy="LongRunning")
    await cluster.client.create(given)
    assert len(await trials(cluster)) == 2
    live = await results(cluster, logs, 3, None, "nan", 2)
    status, made = live.status, await trials(cluster)
    assert (live.end.reason, status.trials, status.best_so_far) == (
        "ExperimentMaxTrialsReached",
        4,
        ["3", "2"],
    )
    assert (status.trials_succeeded, status.trials_failed, status.trial_metrics_unavailable) == (
        2,
        1,
        1,
    )
    assert status.current_optimal_trial.best_trial_name == made[3].name
    assert made[3].spec.run_spec == job_spec(
        status.current_optimal_trial.parameter_assignments[0].value
    )

    await cluster.client.patch(live, {"spec": {"maxTrialCount": 5}})
    assert (await get(cluster, Experiment, "search")).end is None
    status = (await results(cluster, logs, 2)).status
    assert (status.trials, status.current_optimal_trial.best_trial_name) == (5, made[3].name)
    assert status.conditions[-1].type == "Succeeded"


@pytest.mark.parametrize(
    ("spec", "values", "reason"),
    [
        ({"objective": LOSS | {"goal": 2}}, [2.5, 2], "ExperimentGoalReached"),
        ({"maxFailedTrialCount": 2}, [None, "nan"], "ExperimentFailed"),
    ],
)
async def test_an_early_end_stops_the_other_trials_first(cluster, logs, spec, values, reason):
    """Pitfalls 3 and 5."""
    await cluster.client.create(experiment(**spec))
    live = await results(cluster, logs, *values)
    assert (live.end.reason, live.status.trials, live.status.trials_killed) == (reason, 4, 2)
    assert (live.status.trials_running, await names(cluster.client, Job)) == (None, [])


async def test_a_grid_that_runs_out_succeeds(cluster, logs):
    """Pitfall 2."""
    space = parameter("x", "int", min="1", max="2")
    await cluster.client.create(experiment(space, algorithm=algorithm("grid"), maxTrialCount=9))
    assert sorted(each.spec.parameter_assignments[0].value for each in await trials(cluster)) == [
        "1",
        "2",
    ]
    assert (await results(cluster, logs, 1, 1)).end.reason == "ExperimentSuggestionEndReached"


async def test_under_katibs_own_definitions_all_is_left_to_katib():
    async with FakeCluster(*PARTS, crds=[Experiment, Trial]) as cluster:
        await cluster.client.create(experiment())
        await cluster.client.create(trial())
        assert (await get(cluster)).status is None
        assert (await get(cluster, Experiment, "search")).status is None


async def test_lowering_the_parallelism_deletes_the_newest(cluster):
    live = await cluster.client.create(experiment())
    first, *_ = await trials(cluster)
    await cluster.client.patch(live, {"spec": {"parallelTrialCount": 1}})
    assert (
        [each.name for each in await trials(cluster)]
        == await names(cluster.client, Job)
        == [first.name]
    )


@pytest.mark.parametrize("retain", [False, True])
async def test_a_trial_that_lags_the_median_is_stopped_and_keeps_its_metrics(cluster, logs, retain):
    """Pitfall 6."""
    stop = algorithm("medianstop", min_trials_required=3, start_step=2)
    given = experiment(earlyStopping=stop, parallelTrialCount=1, template={"retain": retain})
    await cluster.client.create(given)
    for first in (1, 3, 99):
        [running] = await trials(cluster, "Running")
        await complete(cluster.client, logs, running.name, f"loss={first}", "loss=1", "loss=0.5")
    [running] = await trials(cluster, "Running")
    assert [(e.value, e.start_step) for e in running.spec.early_stopping_rules] == [("2.0", 2)]
    for lines in (["loss=2.5"], ["loss=2.5", "loss=4"]):
        assert not (await get(cluster, name=running.name)).end
        await run_pod(cluster.client, logs, running.name, lines)
        await cluster.advance(3)
    [stopped] = await trials(cluster, "EarlyStopped")
    job = await cluster.client.find(Job, stopped.name)
    assert (observed(stopped), job and job.spec.suspend) == (
        {"loss": ("2.5", "4", "4")},
        retain or None,
    )


async def test_successive_halving_stops_a_trial_that_lags_its_running_rivals(cluster, logs):
    stop = algorithm("successivehalving", min_resource=2, reduction_factor=2)
    await cluster.client.create(experiment(earlyStopping=stop, maxTrialCount=3))
    slow, good, young = await trials(cluster)
    for each, values in ((slow, [1, 5]), (good, [9, 2]), (young, [9])):
        await run_pod(cluster.client, logs, each.name, [f"loss={value}" for value in values])
    await cluster.advance(3)
    [stopped] = await trials(cluster, "EarlyStopped")
    assert (stopped.name, stopped.end.message) == (slow.name, "at rung 1 it has place 2 of 2")
    assert observed(stopped) == {"loss": ("1", "5", "5")}
    assert await names(cluster.client, Job) == sorted([good.name, young.name])


async def test_hyperband_runs_the_better_trial_again_with_more_epochs(cluster, logs):
    own = algorithm("hyperband", resource_name="epochs", r_l=2, eta=2)
    space = parameter(), parameter("epochs", "int", min="1", max="1")
    given = experiment(*space, algorithm=own, parallelTrialCount=1, maxTrialCount=3)
    await cluster.client.create(given)
    assert (await results(cluster, logs, 5, 4, 3)).end.type == "Succeeded"
    points = [[e.value for e in each.spec.parameter_assignments] for each in await trials(cluster)]
    assert [epochs for _, epochs in points] == ["1", "1", "2"]
    assert points[0][0] != points[1][0] == points[2][0]


async def test_katibs_hyperband_example_runs(cluster, logs):
    [file] = upstream_files("katib/examples/hyperband.yaml")
    body = yaml.safe_load(file.read_text()) | {"metadata": {"name": "search"}}
    await cluster.client.create(Experiment.from_dict(body, strict=True))
    live = await results(cluster, logs, 2, 1)
    assert (live.end.type, live.status.trials_succeeded) == ("Succeeded", 2)


async def test_a_template_is_waited_for_in_the_experiments_own_namespace(cluster):
    source = {"configMapName": "templates", "templatePath": "job"}
    with pytest.raises(Forbidden, match="must be the Experiment's own namespace"):
        elsewhere = source | {"configMapNamespace": "other"}
        await cluster.client.create(
            experiment(template={"trialSpec": None, "configMap": elsewhere})
        )
    space = parameter("x", "int", min="2", max="2")
    given = experiment(space, template={"trialSpec": None, "configMap": source}, maxTrialCount=1)
    await cluster.client.create(given)
    assert (
        "waiting for the key 'job'"
        in (await get(cluster, Experiment, "search")).condition("Running").message
    )
    text = TEMPLATE.replace("\n", "\r\n")
    await cluster.client.create(
        ConfigMap(metadata=ObjectMeta(name="templates"), data={"job": text})
    )
    await cluster.advance(11)
    [job] = await cluster.client.list(Job)
    assert (job.spec.parallelism, job.spec.template.spec.containers[0].args) == (2, ["2"])


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "parallel"), [(1, 2), (3, 2)])
async def test_no_fault_overshoots_the_budget_or_loses_a_result(logs, budget, parallel):
    async def scenario(cluster):
        client, seen, ended = cluster.client, set(), []
        await client.create(experiment(maxTrialCount=budget, parallelTrialCount=parallel))
        while not (live := await get(cluster, Experiment, "search")).end:
            jobs = await client.list(Job)
            seen |= {each.metadata.uid for each in jobs}
            assert 0 < len(jobs) <= parallel
            ended.append(str(9 - len(ended)))
            await complete(client, logs, jobs[0].name, f"loss={ended[-1]}")
        made = await client.list(Trial)
        assert (
            len(seen) == len({each.spec.parameter_assignments[0].value for each in made}) == budget
        )
        assert sorted(observed(each)["loss"][0] for each in made) == sorted(ended)
        assert live.status.current_optimal_trial.observation.metrics[0].min == ended[-1]
        assert all(each.status.collection.tallies[0].reports == 1 for each in made)

    async def no_job_is_left(cluster):
        return await cluster.client.list(Job) == []

    assert await simulate(
        scenario, *PARTS, crds=CRDS, invariant=no_job_is_left, random_runs=5 * budget
    )


def summary_of(obj):
    return summarizers()[type(obj)](obj)


async def test_a_trials_curves_outlast_a_restart_and_its_job(cluster, logs):
    objective = LOSS | {"additionalMetricNames": ["acc", "f1"]}
    point = [{"name": "rate", "value": "0.123456789"}]
    await cluster.client.create(trial(objective=objective, parameterAssignments=point))
    lines = ["acc=0.5", "loss=3", "loss=nan", "loss=1 acc=0.75", "loss=2"]
    await run_pod(cluster.client, logs, "trial", lines[:1])
    assert [*summary_of(await get(cluster)).metrics.items()] == [("loss", []), ("acc", [0.5])]
    await cluster.restart()
    await complete(cluster.client, logs, "trial", *lines)
    found = summary_of(await get(cluster))
    assert await cluster.client.list(Job) == []
    assert found.history == {"loss": [(1, 3), (2, 1), (3, 2)], "acc": [(1, 0.5), (2, 0.75)]}
    assert [*found.metrics.items()] == [("loss", [1]), ("acc", [0.5])]
    assert (found.parameters, found.done) == ({"rate": "0.123456789"}, 1)


async def test_a_failed_trial_keeps_its_curves_and_has_no_result(cluster, logs):
    await cluster.client.create(trial())
    await run_pod(cluster.client, logs, "trial", lines := ["loss=1"])
    await cluster.settle()
    lines.append("loss=1e9")
    await fail(cluster.client, "trial")
    found = summary_of(await get(cluster))
    assert (found.metrics, found.history) == ({}, {"loss": [(1, 1), (2, 1e9)]})


async def test_a_curve_begins_anew_with_another_series_or_job(cluster, logs):
    await cluster.client.create(trial())
    await run_pod(cluster.client, logs, "trial", lines := ["train/loss=9", "train/loss=8"])
    await cluster.settle()
    lines.append("loss=1")
    await cluster.advance(31)
    assert summary_of(await get(cluster)).history == {"loss": [(1, 1)]}
    for kind in (Pod, Job):
        await cluster.client.delete(await cluster.client.get(kind, "trial"), grace_seconds=0)
    assert (await get(cluster)).status.history is None


async def test_a_talkative_trial_costs_few_writes_and_none_of_its_experiment(cluster, logs):
    await cluster.client.create(experiment(maxTrialCount=1))
    [made] = await trials(cluster)
    await run_pod(cluster.client, logs, made.name, lines := [])
    await cluster.settle()
    before = len(cluster.requests("manager"))
    with mock.patch.object(Progress, "write_to", side_effect=AssertionError("it woke")):
        for _ in range(60):
            lines += [f"loss={len(lines) + step}" for step in range(10)]
            await cluster.advance(1)
    assert [e.resource for e in cluster.requests("manager")[before:] if e.is_write] == [
        "trials/status"
    ] * 2
    curve = summary_of(await get(cluster, name=made.name)).history["loss"]
    assert (curve[0], curve[-1], len(curve)) == ((1, 0), (600, 599), 76)


async def test_an_experiment_shows_the_best_so_far_by_trial(cluster, logs):
    await cluster.client.create(experiment(maxTrialCount=5, parallelTrialCount=1))
    live = await results(cluster, logs, 3, None, 4, 2)
    found, best = summary_of(live), (await trials(cluster))[3]
    assert (found.history, found.done) == ({"best loss": [(1, 3), (3, 3), (4, 2)]}, 0.8)
    value = best.spec.parameter_assignments[0].value
    facts = [(row["Name"], row["Value"]) for row in found.tables[0].rows]
    assert facts == [("Trial", best.name), ("loss", 2), ("x", value)]
    live.status.history = None
    assert summary_of(live).history == {"best loss": [(1, 3), (2, 3), (3, 2)]}


async def test_a_trials_end_decodes_none_of_those_that_ended_before(cluster, logs):
    await cluster.client.create(experiment(parallelTrialCount=1))
    await results(cluster, logs, *range(12))
    *_, last = await trials(cluster)
    with mock.patch.object(Record, "of", wraps=Record.of) as decode:
        await results(cluster, logs, 12)
    following = (await trials(cluster))[-1]
    assert {call.args[0].name for call in decode.call_args_list} == {last.name, following.name}
