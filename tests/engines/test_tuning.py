import json
import subprocess

import pytest

from tests.engines.support import install
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import task
from tests.training import jobset, replicated, train_job
from tests.trials import LOSS, file_collector, job_spec, observed, run_spec, trial
from trimtab.apis.core.v1 import Pod
from trimtab.apis.katib.v1beta1 import Trial
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

# The worker's loss would be the best.
RANKS = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"loss={total.item() - dist.get_rank()}")
dist.barrier()
"""
SUMMARIES = """
import tensorflow as tf
for part, values in (("train", [0.01]), ("test", [0.9, 0.1, 0.4])):
    with tf.summary.create_file_writer(f"/events/{part}").as_default():
        tf.summary.image("picture", tf.zeros([1, 8, 8, 1]), step=0)
        tf.summary.histogram("loss", [7, 8], step=0)
        for step, value in enumerate(values):
            tf.summary.scalar("loss", value, step=step)
with tf.Graph().as_default():
    old = tf.compat.v1.summary.FileWriter("/events/old")
    old.add_summary(tf.compat.v1.Summary(value=[dict(tag="acc", simple_value=0.7)]))
    old.close()
"""
KATIB = """
import json, sys
from kubeflow import katib
from kubernetes.client import V1ObjectMeta

def objective(parameters):
    print(f"result={-(int(parameters['a']) - 3) ** 2}")

client = katib.KatibClient(config_file=sys.argv[1], namespace=sys.argv[2])
client.tune(
    name="tuned", objective=objective, parameters={"a": katib.search.int(min=1, max=5)},
    algorithm_name="grid", objective_metric_name="result", max_trial_count=5, retain_trials=True,
)
done = client.wait_for_experiment_condition("tuned", polling_interval=1, timeout=200)
best = client.get_optimal_hyperparameters("tuned")

copy = katib.V1beta1Experiment(
    api_version=done.api_version, kind=done.kind, spec=done.spec, metadata=V1ObjectMeta(name="copy")
)
copy.spec.max_trial_count, copy.spec.resume_policy = 1, "LongRunning"
client.create_experiment(copy)
client.wait_for_experiment_condition("copy", polling_interval=1, timeout=200)
client.edit_experiment_budget("copy", max_trial_count=2)
while len(client.get_success_trial_details("copy")) < 2:
    pass
client.delete_experiment("copy")

def works(call):
    try:
        list(call())
    except RuntimeError:
        return False
    return True

print(json.dumps({
    "best": [each.value for each in best.parameter_assignments],
    "value": best.observation.metrics[0].max,
    "experiments": [each.metadata.name for each in client.list_experiments()],
    "trials": len(client.list_trials("tuned")),
    "trial": client.get_trial(best.best_trial_name).status.conditions[-1].type,
    "succeeded": client.is_experiment_succeeded("tuned"),
    "logs": list(client.get_job_logs("tuned", best.best_trial_name)),
    "suggestion": works(lambda: [client.get_suggestion("tuned")]),
}))
"""


PUSHES = """
from kubeflow import katib
for loss in (0.5, 0.25, float("nan"), 2):
    katib.report_metrics({"loss": loss, "other": 0})
# This request is larger than HTTP/2's first window.
katib.report_metrics({f"metric-{each}": each for each in range(5000)} | {"val/acc": "0.75"})
print("loss=0")
"""


@pytest.fixture(scope="module")
def katib(tmp_path_factory):
    """In an environment of its own, as it needs an older protobuf than flyteidl2."""
    install(place := tmp_path_factory.mktemp("katib"), "kubeflow-katib==0.19.0", "kubernetes==35.*")
    return place / "bin"


async def run(client, job):
    await client.create(job)
    live = await client.wait_for(Trial, job.name, lambda live: live.end, timeout=600)
    assert live.end.type == "Succeeded", live.end
    return observed(live)


@pytest.mark.parametrize("kind", ["PyTorchJob", "Task"])
async def test_metrics_come_from_the_master_alone(client, use, kind):
    use("pytorch")
    command = {"command": ["python", "-c", RANKS], "args": []}
    pods = role(container=command)
    job = kubeflow_job(PyTorchJob, {"Master": pods, "Worker": pods})
    job = task("pytorch", container=command) if kind == "Task" else job
    assert await run(client, trial(run_spec(job), retainRun=True)) == {"loss": ("3", "3", "3")}
    [worker] = await client.list(Pod, labels="training.kubeflow.org/replica-type=worker")
    assert "loss=2" in [line async for line in client.logs(worker.name)]


@pytest.mark.parametrize("kind", ["TFJob", "MPIJob", "JobSet"])
async def test_so_they_do_for_the_other_kinds(client, use, kind):
    use("mpi")
    script = (
        "case $HOSTNAME in *-launcher | *-chief-0 | *-a-0-0) echo loss=2;; *) echo loss=1;; esac"
    )
    main = {"command": ["sh", "-c", script], "securityContext": {"runAsUser": 1000}}
    pods = role(name="tensorflow", container=main)
    jobs = {
        "TFJob": kubeflow_job(TFJob, {"Chief": pods, "Worker": pods}),
        "MPIJob": kubeflow_job(
            MPIJob,
            {"Launcher": pods, "Worker": role(pod={"securityContext": main["securityContext"]})},
        ),
        "JobSet": jobset(replicated("a", container=main, job={"completions": 2, "parallelism": 2})),
    }
    assert await run(client, trial(run_spec(jobs[kind]))) == {"loss": ("2", "2", "2")}


async def test_tensorflows_own_event_files_are_read(client, use):
    use("tensorflow")
    objective = LOSS | {"objectiveMetricName": "test/loss", "additionalMetricNames": ["acc"]}
    collector = file_collector("/events", "TensorFlowEvent")
    job = trial(
        job_spec("python", "-c", SUMMARIES), objective=objective, metricsCollector=collector
    )
    assert await run(client, job) == {"test/loss": ("0.1", "0.9", "0.4"), "acc": ("0.7",) * 3}


@pytest.mark.parametrize("kind", ["Job", "TrainJob"])
async def test_katibs_sdk_pushes_metrics(client, katib, kind):
    command = [str(katib / "python"), "-c", PUSHES]
    job = job_spec(*command, backoffLimit=0)
    if kind == "TrainJob":
        stock = {"name": "torch-distributed"}
        job = run_spec(train_job(runtimeRef=stock, trainer={"command": command}))
    objective = LOSS | {"additionalMetricNames": ["val/acc"]}
    pushing = trial(job, objective=objective, metricsCollector={"collector": {"kind": "Push"}})
    assert await run(client, pushing) == {"loss": ("0.25", "2", "2"), "val/acc": ("0.75",) * 3}


async def test_katibs_own_sdk(cluster, client, katib, tmp_path):
    (tmp_path / "tune.py").write_text(KATIB)
    command = [katib / "python", tmp_path / "tune.py", cluster.kubeconfig, client.namespace]
    environment = {"KUBECONFIG": str(cluster.kubeconfig)}
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "best": ["3"],
        "value": "0",
        "experiments": ["tuned"],
        "trials": 5,
        "trial": "Succeeded",
        "succeeded": True,
        "logs": ["result=0"],
        "suggestion": False,
    }
