"""Scripts for Sedna's own library, and for our first release's, as pods of the local cluster."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.controller.support import eventually
from tests.edge.support import append, numbered
from tests.engines.sedna import sedna_cluster
from tests.engines.support import log_of
from tests.features.edge import objects
from tests.features.edge.test_s3 import bucket, endpoint, put  # noqa: F401
from tests.features.support import service_to_host
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.batch.v1 import Job
from trimtab.apis.core.v1 import Event, Pod, Secret
from trimtab.apis.sedna import v1alpha1 as sedna
from trimtab.features.edge.names import ROLE
from trimtab.ops.demo.scene import Scene

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

HERE = Path(__file__).parent
IMAGES, DIGITS = load_digits(return_X_y=True)
HEADER = ",".join([*(f"p{each}" for each in range(64)), "digit\n"])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with sedna_cluster(tmp_path_factory.mktemp("sedna")) as cluster:
        yield cluster


@pytest.fixture
def scene(cluster, client):
    return Scene(cluster, client, lambda *_: None, root=f"/{client.namespace}")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variables with which a pod imports the library of release e0fe5c1."""
    (package := tmp_path_factory.mktemp("released") / "trimtab").mkdir()
    git = ["git", "-C", HERE.parents[1], "archive", "e0fe5c1"]
    subprocess.run(["tar", "xC", package], input=subprocess.check_output(git), check=True)
    return {"PYTHONPATH": str(package.parent)}


def worker(node, env, **container):
    variables = [{"name": name, "value": value} for name, value in env.items()]
    return objects.worker(node, containers=[objects.container(env=variables, **container)])


def theirs(script, argument, node="edge-0", **env):
    """As in Sedna's samples, it has no command: the image's entry point is Python."""
    return worker(node, env, args=[str(HERE / "sedna_scripts" / script), argument])


def ours(code, node="edge-0", **env):
    return worker(node, env, command=[sys.executable, "-c", code])


def rows(chosen):
    table = np.c_[IMAGES, DIGITS].astype(int)[chosen]
    return "".join(",".join(map(str, row)) + "\n" for row in table)


async def create(scene, *wanted):
    for each in wanted:
        text = json.dumps(each.to_dict()).replace('"/data', f'"{scene.root}')
        await scene.client.create(each.from_json(text))


async def status_when(scene, kind, name, condition):
    def holds(obj):
        return obj.status and condition(obj.status)

    return (await scene.client.wait_for(kind, name, holds, timeout=400)).status


async def round_ended(scene, round):
    def has_ended(status):
        return status.last_round and status.last_round.round == round

    return (await status_when(scene, sedna.IncrementalLearningJob, "job", has_ended)).last_round


async def last_line(scene, role, begins, condition=bool):
    """The words of the latest such line that the role's running pod has printed."""

    async def look():
        pods = await scene.client.list(Pod, labels={ROLE: role})
        pods = [
            p for p in pods if p.status.phase == "Running" and not p.metadata.deletion_timestamp
        ]
        lines = (await log_of(scene.client, pods[0])).splitlines() if pods else []
        found = [each.split() for each in lines if each.startswith(begins)]
        return found and condition(found[-1]) and found[-1]

    return await eventually(look, timeout=400)


async def assert_no_token_shows(scene, kind):
    client = scene.client
    [secret] = [each for each in await client.list(Secret) if each.name.endswith("-tokens")]
    listed = [await client.list(each) for each in (kind, Job, Deployment, Pod, Event)]
    shown = [json.dumps(each.to_dict()) for found in listed for each in found]
    shown += [each.read_text() for each in scene.cluster.directory.glob("state/*.log")]
    tokens = [each.decode() for each in secret.data.values() if len(each) == 64]
    assert tokens and not [each for each in tokens if each in "".join(shown)]


def incremental(backend="SKLEARN", **changes):
    stages = {"trainSpec": "train", "evalSpec": "eval", "deploySpec": "inference"}
    spec = {key: theirs("incremental.py", e, BACKEND_TYPE=backend) for key, e in stages.items()}
    spec["deploySpec"] |= {"hardExampleMining": None, "trigger": {"condition": {"threshold": -0.2}}}
    spec["deploySpec"] |= changes.pop("deploySpec", {})
    return objects.incremental(**spec, **changes)


async def first_round(scene, job, initial, served):
    append(scene.path("edge-0", "set.csv"), HEADER + rows(slice(500)))
    models = objects.model("initial", **initial), objects.model("served", **served)
    await create(scene, *models, objects.dataset(url="/data/set.csv", format="csv"), job)
    assert (await round_ended(scene, 1)).reason == "Deployed"
    await last_line(scene, "inference", "accuracy", lambda words: float(words[1]) > 0.7)
    await assert_no_token_shows(scene, type(job))
    append(scene.path("edge-0", "set.csv"), rows(slice(500, 1400)))


async def test_incremental_learning_goes_on_from_a_checkpoint_and_deploys_a_pb_file(scene):
    """As in Sedna's sample. Its TensorFlow backend reports a model in both formats."""
    for name in ("initial", "served"):
        append(scene.path("edge-0", f"{name}/m.pb"), "")
    checkpoint = {"url": "/data/initial", "format": "ckpt"}
    await first_round(scene, incremental("TENSORFLOW"), checkpoint, {})
    assert (await round_ended(scene, 2)).reason == "Deployed"


async def test_incremental_learning_with_hot_update_takes_back_what_does_not_load(scene):
    models = [{"url": f"/data/{name}/m.pkl", "format": "pkl"} for name in ("initial", "served")]
    for name in ("initial", "served"):
        append(scene.path("edge-0", f"{name}/m.pkl"), "")
    served = {"name": "served", "hotUpdateEnabled": True, "pollPeriodSeconds": 1}
    await first_round(scene, incremental(deploySpec={"model": served}), *models)
    # The script's server cannot load a model of this many samples.
    ended = await round_ended(scene, 2)
    assert (ended.reason, ended.message.endswith("see the server's log")) == ("RolledBack", True)


async def test_incremental_learning_with_all_its_files_in_s3(scene, endpoint, bucket):  # noqa: F811
    await service_to_host(scene.client, "s3", int(endpoint.rpartition(":")[2]))
    await create(scene, objects.s3_secret("keys", f"s3.{scene.client.namespace}"))
    keys = {"credentialName": "keys"}
    for name in ("initial", "served"):
        put(bucket / f"{name}.pkl", b"")
        await create(
            scene, objects.model(name, url=f"s3://bucket/{name}.pkl", format="pkl", **keys)
        )
    put(bucket / "set.csv", (HEADER + rows(slice(500))).encode())
    dataset = objects.dataset(url="s3://bucket/set.csv", format="csv", **keys)
    await create(scene, dataset, incremental(outputDir="s3://bucket/out", **keys))
    assert (await round_ended(scene, 1)).reason == "Deployed"
    await last_line(scene, "inference", "accuracy", lambda words: float(words[1]) > 0.7)


async def federate(scene, aggregator, trainer):
    """Digits 0 to 4 are on one node, and 5 to 9 on the other."""
    for name, node, chosen in (("a", "edge-0", DIGITS < 5), ("b", "edge-1", DIGITS >= 5)):
        append(scene.path(node, f"{name}.csv"), HEADER + rows(np.flatnonzero(chosen[:1500])))
        dataset = objects.dataset(name, url=f"/data/{name}.csv", format="csv", nodeName=node)
        await create(scene, dataset)
    trainers = [trainer | {"dataset": {"name": each}} for each in "ab"]
    job = objects.federated(aggregationWorker=aggregator, trainingWorkers=trainers)
    await create(scene, objects.model("shared", url="/data/model"), job)
    status = await status_when(scene, type(job), "job", lambda status: status.completion_time)
    assert status.phase == "Succeeded", status.conditions
    await assert_no_token_shows(scene, type(job))
    return status


async def test_federated_learning_with_keras_and_sednas_aggregation_server(scene):
    aggregator = theirs("federated.py", "aggregate", "cloud-0", exit_round="15")
    status = await federate(scene, aggregator, theirs("federated.py", "train", None))
    assert [(each.state, each.rounds) for each in status.sites] == [("Finished", 15)] * 2
    assert status.round == 15
    [model] = {scene.path(node, "model/shared").read_text() for node in ("edge-0", "edge-1")}
    weights, bias = json.loads(model)
    assert (np.argmax(IMAGES[1500:] / 16 @ weights + bias, axis=1) == DIGITS[1500:]).mean() > 0.8
    assert [each.key for each in (await scene.client.get(sedna.Model, "shared")).status.metrics]


EDGE = """
import os, pathlib, time
from sklearn.datasets import load_digits
from trimtab.edge import worker
service = worker.JointInference(lambda image: [0.5, 0.5] if image[20] else [1.0, 0.0])
while not worker.model_path().with_name("go").exists():
    time.sleep(0.1)
answers = [service(each) for each in load_digits().data[-100:]]
print("hard", sum(e.is_hard for e in answers), "from the cloud", sum(e.from_cloud for e in answers))
time.sleep(3600)
"""
CLOUD = "from trimtab.edge import worker; worker.serve(lambda image: [1.0] + [0.0] * 9)"


@pytest.mark.parametrize(
    ("edge", "cloud"),
    [("sedna", "sedna"), ("sedna", "ours"), ("ours", "sedna"), ("released", "released")],
)
async def test_joint_inference_counts_each_input_once(scene, released, edge, cloud):
    def of(library, role, code, node):
        if library == "sedna":
            return theirs("joint_inference.py", role, node, LC_PERIOD="1")
        return ours(code, node, LC_PERIOD="1", **released if library == "released" else {})

    append(scene.path("edge-0", "small/m.pb"), "100")
    append(scene.path("cloud-0", "big/m.pb"), "1500")
    mining = {"hardExampleMining": {"name": "CrossEntropy"}}
    service = objects.joint(
        edgeWorker=of(edge, "edge", EDGE, "edge-0") | mining,
        cloudWorker=of(cloud, "cloud", CLOUD, "cloud-0"),
    )
    await create(scene, *objects.joint_inputs(), service)
    await status_when(scene, type(service), "service", lambda status: status.phase == "Running")
    append(scene.path("edge-0", "small/go"), "")
    words = await last_line(scene, "edge", "hard")
    assert 0 < int(words[1]) == int(words[-1]) < 100
    wanted = {"inferenceNumber": "100", "hardExampleNumber": words[1]}.items()

    def is_counted(status):
        return wanted <= {each.key: each.value for each in status.metrics}.items()

    await status_when(scene, type(service), "service", is_counted)
    await assert_no_token_shows(scene, type(service))


LEDGER = """
import os
from trimtab.edge import worker
assert worker.__file__.startswith(os.environ["PYTHONPATH"])
load = lambda path: path.read_text().split()
if "BASE_MODEL_URL" in os.environ:
    fit = lambda model, dataset: model + [line for [line] in dataset]
    worker.train(fit, load=load, save=lambda model, path: path.write_text(" ".join(model)))
elif "MODEL_URLS" in os.environ:
    worker.evaluate(lambda model, dataset: {"precision": len(model)}, load=load)
else:
    model = worker.ServedModel(load)
    worker.serve(lambda _: model.current)
"""
FEDERATED = """
import os, numpy
from trimtab.edge.worker import federated
assert federated.__file__.startswith(os.environ["PYTHONPATH"])
if "TRAINERS" in os.environ:
    federated.aggregate()
else:
    fit = lambda weights, dataset: federated.Update({"w": weights["w"] + 1}, len(dataset))
    federated.train(fit, initial={"w": numpy.zeros(2)})
"""


async def test_the_first_releases_library_learns_incrementally_in_a_new_job(scene, released):
    for name in ("initial", "served"):
        append(scene.path("edge-0", f"{name}/m.pb"), "")
    append(scene.path("edge-0", "set.txt"), numbered(0, 10))
    stages = dict.fromkeys(("trainSpec", "evalSpec", "deploySpec"), ours(LEDGER, **released))
    served = {"name": "served", "hotUpdateEnabled": True, "pollPeriodSeconds": 1}
    stages["deploySpec"] = stages["deploySpec"] | {"model": served}
    await create(scene, *objects.incremental_inputs(), objects.incremental(**stages))
    assert (await round_ended(scene, 1)).reason == "Deployed"


async def test_the_first_releases_library_federates_in_a_new_job(scene, released):
    workers = ours(FEDERATED, "cloud-0", **released), ours(FEDERATED, None, **released)
    assert (await federate(scene, *workers)).round == 3
