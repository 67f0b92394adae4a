"""Puts work of every kind in flight, so that each stored format is written once."""

import json
import os
import subprocess
import sys
from datetime import datetime, timedelta
from graphlib import TopologicalSorter

from tests.edge.support import append
from tests.edge.test_federated import Job as Federation
from tests.features.edge import objects
from tests.features.edge.fake_world import Features
from tests.features.edge.world import Cycle
from tests.features.support import light_definition
from tests.kubeflow_jobs import kubeflow_job, role
from tests.tasks import SETTINGS, task
from tests.training import jobset, pod_patch, train_job
from tests.trials import experiment, file_collector, run_spec
from trimtab.apis.kubeflow.v1 import MPIJob, PyTorchJob, TFJob
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller import Controller
from trimtab.controller.testing import FakeCluster
from trimtab.controller.testing.server.schema.decoding import Decoder
from trimtab.controller.testing.server.store import owners_of
from trimtab.features import Shared
from trimtab.features.ownership import by_definition
from trimtab.features.registry import load_features

EDGE = Features("incremental", "federated", "joint-inference")
TRAINING = ["trainjob", "jobset", "kubeflow-jobs", "task", "trial", "experiment"]
TRAIN_ONCE = """
from trimtab.edge.worker import incremental
def fit(model, dataset):
    print("trained")
    return "new"
incremental.train(fit, load=str, save=lambda model, file: file.write_text(model))
"""


def training_parts():
    """The controllers, and their CRDs."""
    features, shared = load_features(TRAINING), Shared(tasks=SETTINGS, stock_runtimes=True)
    parts = [e for each in features for e in each.factory(shared) if isinstance(e, Controller)]
    kinds = [kind for each in features for kind in each.kinds]
    return parts, [light_definition(*versions) for versions in by_definition(kinds)]


async def start_training(cluster):
    def on(runtime, name, **spec):
        reference = {"name": f"{runtime}-distributed"}
        return train_job(name, runtimeRef=reference, trainer={"numNodes": 2}, **spec)

    main = {"command": ["train", "${trialParameters.x}"]}
    tuned = train_job(runtimeRef={"name": "torch-distributed"}, trainer=main)
    collector = {"metricsCollectorSpec": file_collector("/out/metrics.log")}
    for each in (
        on("torch", "torch", runtimePatches=[pod_patch({"nodeSelector": {"a": "b"}})]),
        on("jax", "resumed", activeDeadlineSeconds=3600),
        jobset(),
        kubeflow_job(PyTorchJob, {"Master": role(), "Worker": role(2)}, name="pytorch"),
        kubeflow_job(TFJob, {"Worker": role(2, name="tensorflow")}, name="tensorflow"),
        kubeflow_job(MPIJob, {"Launcher": role(), "Worker": role()}, name="mpi"),
        task(metadata={"name": "clustered"}),
        task("presto", metadata={"name": "query"}),
        experiment(name="jobs", parallelTrialCount=2, **collector),
        experiment(name="trainjobs", run=run_spec(tuned), parallelTrialCount=1, **collector),
    ):
        await cluster.client.create(each)
    for suspend in (True, False):
        await cluster.settle()
        resumed = await cluster.client.get(TrainJob, "resumed")
        await cluster.client.patch(resumed, {"spec": {"suspend": suspend}})
    await cluster.settle()


async def start_edge_jobs(world):
    """The incremental job ends in its second round, with a report that its agent has not sent."""
    cycle = Cycle(world)
    for name, node in (("a", "edge-0"), ("b", "edge-1")):
        append(world.file(f"/data/{name}.txt", node), "1\n2\n")
    await world.create(*objects.incremental_inputs(), objects.incremental())
    await world.create(*objects.federated_inputs(), objects.federated("sites"))
    await world.create(*objects.joint_inputs(), objects.joint())
    await cycle.whole_round(1)
    cycle.feed()
    await cycle.at(2, "Train", "Starting")
    world.cut_off.add("edge-0")
    await cycle.train(2)


def dump(cluster):
    """As the server holds them, with their UIDs and the record of who manages each field."""
    store = cluster._server.store
    return [
        {"resource": resource, "object": each}
        for resource in sorted(store.objects)
        for each in store.list(resource)
        if each["metadata"].get("namespace") == "default" or each["kind"].endswith("Runtime")
        if each["kind"] != "Event"
    ]


class RestoredCluster(FakeCluster):
    """Holds what `dump` wrote. Its clock goes on from then, so that no deadline has passed."""

    def __init__(self, file, parts, crds):
        lines = [json.loads(each) for each in file.read_text().splitlines()]
        newest = max(each["object"]["metadata"]["creationTimestamp"] for each in lines)
        self._start_time = datetime.fromisoformat(newest) + timedelta(minutes=1)
        super().__init__(*parts, crds=crds)
        by_uid = {each["object"]["metadata"]["uid"]: each for each in lines}
        owners = {uid: [o["uid"] for o in owners_of(e["object"])] for uid, e in by_uid.items()}
        # Owners come first, or the garbage collector would take their children.
        for uid in TopologicalSorter(owners).static_order():
            obj = by_uid[uid]["object"]
            kind = self._server.catalog.named(obj["apiVersion"], obj["kind"])
            if kind and kind.declared:
                # A real server adds the defaults of today's CRD to what it reads from etcd.
                obj = Decoder().decode(obj, kind.schema)
            self._server.store.put(by_uid[uid]["resource"], obj)


def train_once(directory):
    """Runs a round's worker, and returns what it printed."""
    for name in ("base.pb", "data.txt"):
        (directory / name).write_text("a\n")
    given = {"BASE_MODEL_URL": "base.pb", "TRAIN_DATASET_URL": "data.txt", "MODEL_URL": "out"}
    given = {name: str(directory / path) for name, path in given.items()}
    variables = os.environ | given | {"DATA_PATH_PREFIX": str(directory)}
    return subprocess.check_output([sys.executable, "-c", TRAIN_ONCE], env=variables, text=True)


def federate(directory, rounds):
    """Returns the job once it has ended. Each round adds 2 to both weights."""
    job = Federation(directory)
    for each in (job.aggregator(exit_round=rounds), job.trainer(1), job.trainer(5)):
        assert each.wait(60) == 0
    return job
