"""Kubeflow's own SDK, and what else needs all of `trimtab up`: webhooks, progress and real pods."""

import asyncio
import json
import logging
import re
import subprocess
from contextlib import aclosing

import pytest
from kubeflow.common.types import KubernetesBackendConfig
from kubeflow.optimizer import OptimizerClient, Search, TrialConfig
from kubeflow.trainer import CustomTrainer, TrainerClient, TrainJobTemplate

from tests.cli.support import output_of
from tests.features.support import new_namespace, service_to_host
from tests.jobtools.hub import serving_hub
from tests.kubeflow_jobs import kubeflow_job, role
from tests.local.support import trimtab_command
from tests.training import train_job
from tests.trials import file_collector, job_spec, observed, run_spec, trial
from trimtab.apis.core.v1 import Pod
from trimtab.apis.jobset.v1alpha2 import JobSet
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.apis.kubeflow.v1 import PyTorchJob
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Forbidden
from trimtab.features.trainjob.throttle import WRITE_SECONDS
from trimtab.ops import lifetime
from trimtab.runtimes.stock import stock_runtimes

_POSTING = """
import json, os, ssl, urllib.error, urllib.request
url, ca, token = (os.environ["KUBEFLOW_TRAINER_SERVER_" + e] for e in ("URL", "CA_CERT", "TOKEN"))
def post(body, url=url, token=token):
    headers = {"Authorization": "Bearer " + open(token).read()}
    request = urllib.request.Request(url, body.encode(), headers)
    try:
        return urllib.request.urlopen(request, context=ssl.create_default_context(cafile=ca)).status
    except urllib.error.HTTPError as error:
        return error.code
def report(**fields):
    return json.dumps({"trainerStatus": {"lastUpdatedTime": "2026-01-01T00:00:00Z", **fields}})
"""
QUICK_REPORTS = (
    _POSTING
    + """
for step in range(1, 101):
    loss = {"name": "loss", "value": str(1 / step)}
    assert post(report(progressPercentage=step, metrics=[loss])) == 200
"""
)
REPORTS = (
    _POSTING
    + """
print(json.dumps({
    "first": post(report(progressPercentage=1, estimatedRemainingSeconds=5)),
    "second": post(report(progressPercentage=2)),
    "empty": post("{}"),
    "range": post(report(progressPercentage=101)),
    "syntax": post("{"),
    "size": post(" " * 70000),
    "job": post(report(), url.replace("/job/", "/other/")),
    "audience": post(report(), token="/var/run/secrets/kubernetes.io/serviceaccount/token"),
    "route": post(report(), url + "/more"),
}))
"""
)


class Up:
    def __init__(self, directory):
        self.kubeconfig = directory / "kubeconfig"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("up")
    try:
        subprocess.run(trimtab_command("up", "--detach", "--dir", directory), check=True)
        yield Up(directory)
    finally:
        lifetime.stop(directory)


@pytest.fixture
async def client(cluster):
    async with new_namespace(cluster) as client:
        yield client


@pytest.fixture
def sdk(cluster, client, caplog):
    config = KubernetesBackendConfig(
        config_file=str(cluster.kubeconfig), namespace=client.namespace
    )
    made = TrainerClient(config)
    assert [each for each in caplog.records if each.levelno >= logging.WARNING] == []
    return made


def report_then_wait(gate):
    import os
    import time

    from kubeflow.trainer.backends.kubernetes.utils import update_trainjob_status

    rank = os.environ["DMLC_TASK_ID"]
    print("rank", rank, "of", os.environ["DMLC_NUM_WORKER"])
    if rank == "0":
        assert update_trainjob_status(progress_percent=40, metrics={"loss": 0.5})
    while not os.path.exists(gate):  # noqa: PTH110
        time.sleep(0.05)


async def test_a_function_is_trained_followed_and_deleted(sdk, client, tmp_path):
    assert [each.name for each in sdk.list_runtimes()] == [e.name for e in stock_runtimes()]
    trainer = CustomTrainer(report_then_wait, {"gate": str(tmp_path / "gate")}, num_nodes=2)
    name = sdk.train(sdk.get_runtime("xgboost-distributed"), trainer=trainer)

    running = sdk.wait_for_job_status(name, {"Running"}, timeout=120, polling_interval=1)
    assert [(e.name, e.status) for e in running.steps] == [
        ("node-0", "Running"),
        ("node-1", "Running"),
    ]
    job = await client.wait_for(TrainJob, name, lambda job: job.status.trainer_status, timeout=120)
    progress = job.status.trainer_status
    assert (progress.progress_percentage, progress.metrics[0].value) == (40, "0.5")
    assert sdk.get_job(name).status == "Running"

    (tmp_path / "gate").touch()
    sdk.wait_for_job_status(name, {"Complete"}, timeout=120, polling_interval=1)
    assert [(each.name, each.status) for each in sdk.list_jobs()] == [(name, "Complete")]
    assert list(sdk.get_job_logs(name, step="node-1")) == ["rank 1 of 2"]
    assert "Started" in [each.reason for each in sdk.get_job_events(name)]
    sdk.delete_job(name)
    for pod in await client.list(Pod):
        await client.wait_until_gone(Pod, pod.name)
    assert sdk.list_jobs() == []


async def test_an_initializer_downloads_the_model_before_the_trainer_starts(sdk, client):
    async with serving_hub({"models/lab/tiny": {"config.json": b"the weights"}}) as port:
        await service_to_host(client, "hub", port)
        env = {"HF_ENDPOINT": "http://hub", "HF_HUB_DISABLE_TELEMETRY": "1"}
        model = {
            "storageUri": "hf://lab/tiny",
            "env": [{"name": k, "value": v} for k, v in env.items()],
        }
        await client.create(
            train_job(
                runtimeRef={"name": "torch-initialized"},
                initializer={"model": model},
                trainer={"command": ["cat", "/workspace/model/config.json"]},
            )
        )
        await client.wait_for(TrainJob, "job", "Complete", timeout=120)
    assert list(sdk.get_job_logs("job")) == ["the weights"]
    assert "downloaded 1 files" in list(sdk.get_job_logs("job", step="model-initializer"))[-1]


async def test_the_progress_server_takes_only_a_jobs_own_valid_reports(client):
    stock = {"name": "torch-distributed"}
    await client.create(train_job(runtimeRef=stock, trainer={"command": ["python", "-c", REPORTS]}))
    job = await client.wait_for(TrainJob, "job", lambda job: job.end)
    [pod] = await client.list(Pod)
    [answers] = [json.loads(line) async for line in client.logs(pod.name)]
    assert answers == {
        **dict.fromkeys(["first", "second", "empty"], 200),
        **dict.fromkeys(["range", "syntax"], 422),
        **dict.fromkeys(["job", "audience"], 403),
        "size": 413,
        "route": 404,
    }
    expected = {"lastUpdatedTime": "2026-01-01T00:00:00Z", "progressPercentage": 2}
    assert job.status.trainer_status.to_dict() == expected


async def test_quick_reports_take_few_writes_and_reach_status_as_json(cluster, client):
    command = ["python", "-c", QUICK_REPORTS]
    job = train_job(runtimeRef={"name": "torch-distributed"}, trainer={"command": command})
    await client.create(job)
    stored = set()
    async with asyncio.timeout(120), aclosing(client.watch(TrainJob)) as changes:
        async for change in changes:
            job = change.object
            if job.status and job.status.trainer_status:
                stored.add(job.status.trainer_status.progress_percentage)
            if job.end:
                break
    assert max(stored) == 100
    await client.delete(await client.get(JobSet, "job"))
    arguments = ["trainjob/job", "-n", client.namespace, "--kubeconfig", cluster.kubeconfig]
    command = trimtab_command("status", *arguments, "-o", "json")
    [shown] = json.loads(await asyncio.to_thread(subprocess.check_output, command))["items"]
    rows = shown["history"]
    assert [(row["metric"], row["value"]) for row in rows] == [
        ("loss", 1 / n) for n in range(1, 101)
    ]
    # One write is at once and one at the end. The others are that far apart, however slow the pod.
    assert len(stored) <= 2 + (rows[-1]["second"] - rows[0]["second"]) / WRITE_SECONDS


async def test_the_webhooks_answer(client):
    with pytest.raises(Forbidden, match="no ClusterTrainingRuntime 'missing'"):
        await client.create(train_job(runtimeRef={"name": "missing"}))


async def test_a_pytorchjobs_pods_find_each_other_and_exit_codes_decide(client):
    script = 'getent hosts "$MASTER_ADDR" && exit $((RANK * 3))'
    pods = role(container={"command": ["sh", "-c", script]}, restartPolicy="ExitCode")
    master = role(container={"command": ["sleep", "infinity"]})
    await client.create(kubeflow_job(PyTorchJob, {"Master": master, "Worker": pods}))
    job = await client.wait_for(PyTorchJob, "job", lambda job: job.end)
    [worker] = await client.list(Pod, labels="training.kubeflow.org/replica-type=worker")
    assert worker.status.container_statuses[0].state.terminated.exit_code == 3
    assert (job.end.type, job.status.replica_statuses["Worker"].failed) == ("Failed", 1)


def squared_error(x):
    import os

    print(f"loss={(float(x) - 2) ** 2} in {os.environ['KATIB_TRIAL_NAME']}")


async def test_the_optimizer_tunes_a_trainjob_and_status_ranks_its_trials(cluster, client, sdk):
    config = KubernetesBackendConfig(
        config_file=str(cluster.kubeconfig), namespace=client.namespace
    )
    optimizer = OptimizerClient(config)
    name = optimizer.optimize(
        TrainJobTemplate(trainer=CustomTrainer(squared_error), runtime="xgboost-distributed"),
        search_space={"x": Search.choice([0, 2.5, 5])},
        trial_config=TrialConfig(num_trials=3, parallel_trials=2),
    )
    # At once and often, as the SDK fails on a Trial that it finds before the TrainJob.
    done = optimizer.wait_for_job_status(name, timeout=120, polling_interval=0.2)
    assert [each.trainjob.status for each in done.trials] == ["Complete"] * 3
    best = optimizer.get_best_results(name)
    assert (best.parameters, best.metrics[0].min) == ({"x": "2.5"}, "0.25")
    assert [each.name for each in optimizer.list_jobs()] == [name]
    assert "TrialSucceeded" in [each.reason for each in optimizer.get_job_events(name)]
    [winner] = [each.name for each in done.trials if each.parameters == best.parameters]
    assert list(sdk.get_job_logs(winner)) == [f"loss=0.25 in {winner}"]
    with pytest.raises(RuntimeError):
        list(optimizer.get_job_logs(name))

    place = ("--kubeconfig", cluster.kubeconfig, "-n", client.namespace)
    head, curve, *ranks = output_of("status", f"experiment/{name}", *place).splitlines()
    assert head.endswith("Succeeded  3 of 3 Trials")
    assert re.fullmatch("│ best loss [▁-█]{3} 0.25", curve)
    assert [re.search(r"(\d)\. Trial.* x=(\S+)  loss (\S+)", each).groups() for each in ranks] == [
        ("1", "2.5", "0.25"),
        ("2", "0", "4"),
        ("3", "5", "9"),
    ]
    optimizer.delete_job(name)
    await client.wait_until_gone(TrainJob, winner)


async def test_a_sidecar_reads_a_file_to_its_end_and_holds_no_job_open(client):
    """Pitfalls 4 and 8."""
    script = """printf '%s\\n' "$1" >/out/log; printf '{m: loss, v: 1}' >>/out/log; echo loss=0"""
    command = ["/bin/bash", "-c", script, "bash", 'it\'s {m: loss, v: 2} "quoted"']
    collector = file_collector("/out/log", filters=[r"{m: (\w+), v: (\d+)}"])
    stock = train_job(runtimeRef={"name": "torch-distributed"}, trainer={"command": command})
    for name, run in (("a", job_spec(*command)), ("b", run_spec(stock))):
        await client.create(trial(run, name, metricsCollector=collector))
    await client.create(trial(run_spec(stock), "c", primaryContainerName="other"))
    for name in "ab":
        assert observed(await client.wait_for(Trial, name, "Succeeded")) == {
            "loss": ("1", "2", "1")
        }
    # Pitfall 7.
    assert "has no 'other'" in (await client.wait_for(Trial, "c", "Failed")).end.message
