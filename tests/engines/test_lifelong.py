"""Lifelong jobs as pods: with Sedna's own library, and with their knowledge in a real S3 server."""

import pytest

from tests.engines.sedna import sedna_cluster
from tests.features.edge import objects
from tests.features.edge.lifelong_cycle import SUMS, LifelongPods
from tests.features.edge.test_s3 import endpoint  # noqa: F401 (it is a fixture)
from tests.features.support import new_namespace, service_to_host
from trimtab.apis.core.v1 import Event, Pod, Secret
from trimtab.apis.sedna.v1alpha1 import LifelongLearningJob
from trimtab.ops.cluster import running_cluster
from trimtab.ops.demo.scene import Scene
from trimtab.plugins.url_tokens import token_in

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]

# A sample is a site, which is its task, and a value. A model answers with its samples' mean.
FOR_SEDNA = """
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
import numpy as np
from sedna.algorithms.seen_task_learning.artifact import Task
from sedna.common.class_factory import ClassFactory, ClassType
from sedna.common.config import BaseConfig
from sedna.common.file_ops import FileOps
from sedna.core.lifelong_learning import LifelongLearning
from sedna.datasources import BaseDataSource, TxtDataParse

class Mean:
    def __init__(self):
        self.seen = []
    def train(self, train_data):
        self.seen += [float(each) for each in train_data.y]
        return {}
    def predict(self, x, **_):
        return [np.mean(self.seen)] * len(x)
    def save(self, path):
        with open(path, "w") as file:
            json.dump(self.seen, file)
    def load(self, model_url):
        with open(model_url) as file:
            self.seen = json.load(file)

def source(kind, x, y=None):
    samples = BaseDataSource(data_type=kind)
    samples.x, samples.y = np.array(x), y
    return samples

def of_site(samples, site):
    return source(samples.data_type, samples.x[samples.x == site], samples.y[samples.x == site])

@ClassFactory.register(ClassType.STP)
class TasksBySite:
    def __call__(self, samples, **_):
        sites = sorted(set(samples.x))
        tasks = [Task(entry=site, samples=of_site(samples, site)) for site in sites]
        return tasks, {site: number for number, site in enumerate(sites)}, samples

@ClassFactory.register(ClassType.STP)
class AllocationBySite:
    def __init__(self, task_extractor):
        self.numbers = task_extractor
    def __call__(self, samples):
        return samples, [self.numbers[site] for site in samples.x]

@ClassFactory.register(ClassType.KM)
class UpdateBySite:
    def __init__(self, index):
        self.index = FileOps.load(index)
    def __call__(self, samples, task_type):
        tasks = [group.tasks[0] for group in self.index[task_type]["task_groups"]]
        for task in tasks:
            task.samples = of_site(samples, task.entry)
        return tasks, {}

@ClassFactory.register(ClassType.UTD)
class UnseenBySite:
    def __init__(self, index, **_):
        self.known = FileOps.load(FileOps.load(index)["seen_task"]["extractor"])
    def __call__(self, samples):
        seen = [site for site in samples.x if site in self.known]
        return source("test", seen), source("test", [] if seen else samples.x)

def error(truth, answers):
    return float(np.mean(np.abs(truth.astype(float) - answers)))

def read(kind, url):
    samples = TxtDataParse(data_type=kind)
    samples.parse(url)
    return samples

job = LifelongLearning(
    Mean,
    unseen_estimator=lambda: [-1],
    task_definition={"method": "TasksBySite"},
    task_allocation={"method": "AllocationBySite"},
    task_update_decision={"method": "UpdateBySite"},
    unseen_sample_recognition={"method": "UnseenBySite"},
)

class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        site = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["data"]
        keep = lambda sample, folder: None
        sample = source("test", [site])
        answers, is_unseen, _ = job.inference(sample, unseen_sample_postprocess=keep)
        body = json.dumps({"result": "unseen" if is_unseen else answers[0]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

if BaseConfig.train_dataset_url:
    job.train(read("train", BaseConfig.train_dataset_url))
elif BaseConfig.test_dataset_url:
    job.evaluate(read("valid", BaseConfig.test_dataset_url), metrics=error)
else:
    job.inference(source("test", ["north"]))
    HTTPServer(("", 5000), Server).serve_forever()
"""
# The library rejects a task whose error is above this threshold.
VARIABLES = {"BACKEND_TYPE": "SKLEARN", "operator": ">", "model_threshold": "5"}
# Its own directories are read-only on the local cluster.
VARIABLES |= {"edge_output_url": "/kb", "unseen_save_url": "/unseen"}


async def started(cluster, client, request, storage, *script):
    job = LifelongPods(Scene(cluster, client, lambda *_: None, root=f"/{client.namespace}"))
    in_s3 = {"outputDir": f"s3://bucket/{client.namespace}", "credentialName": "keys"}
    if storage == "s3":
        port = int(request.getfixturevalue("endpoint").rpartition(":")[2])
        await service_to_host(client, "s3", port)
        await client.create(objects.s3_secret("keys", f"s3.{client.namespace}"))
    await job.start(*script, **in_s3 if storage == "s3" else {})
    return job


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with sedna_cluster(tmp_path_factory.mktemp("sedna")) as cluster:
        yield cluster


@pytest.mark.parametrize("storage", ["host", "s3"])
async def test_sednas_library_updates_one_task_and_keeps_the_one_that_it_rejects(
    cluster, request, storage
):
    async with new_namespace(cluster) as client:
        job = await started(cluster, client, request, storage, FOR_SEDNA, VARIABLES)
        result = await job.learn(1, "north 10\n" * 20 + "south 20\n" * 20)
        assert result.reason == "Deployed", result.message
        assert [await job.ask(each) for each in ("north", "south", "west")] == [10, 20, "unseen"]
        result = await job.learn(2, "north 12\n" * 20 + "south 90\n" * 20)
        assert result.reason == "Deployed" and "south: kept" in result.message, result.message
        assert [await job.ask(each) for each in ("north", "south")] == [11, 20]
        result = await job.learn(3, "north 14\n" * 20 + "south 22\n" * 20)
        assert await job.ask("north") == 12, result.message

        shown = str([await client.list(kind) for kind in (LifelongLearningJob, Pod, Event)])
        tokens = (await client.get(Secret, "tasks-ll-tokens")).data
        assert not token_in(shown) and tokens["train-3"].decode() not in shown
        [train] = [pod for pod in await client.list(Pod) if "train-3" in pod.name]
        log = cluster.kubectl("logs", "-n", client.namespace, train.name)
        assert "successfully" in log and "fail" not in log.lower(), log


async def test_our_library_keeps_its_knowledge_in_s3(tmp_path, request):
    with running_cluster(tmp_path) as cluster:
        async with new_namespace(cluster) as client:
            job = await started(cluster, client, request, "s3", SUMS)
            await job.learn(1, "a 1\n" * 10 + "b 1\n" * 10)
            assert await job.ask() == {"a": 8, "b": 8}
            await job.learn(2, "a -1\n" * 10 + "c 2\n" * 10)
            assert await job.ask() == {"a": 8, "b": 8, "c": 16}
