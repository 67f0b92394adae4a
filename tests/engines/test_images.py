"""A PyTorch image model, on folders of PNG files, through edge jobs that run as pods."""

import os
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.engines.support import environment
from tests.features.edge import objects
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Pod
from trimtab.apis.sedna.v1alpha1 import Dataset, FederatedLearningJob, IncrementalLearningJob
from trimtab.features.edge import names
from trimtab.ops.demo.scene import Scene
from trimtab.plugins.pod_problems import is_rolled_out

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

SCRIPT = Path(__file__).with_name("image_model.py")


@pytest.fixture(scope="module")
def python_path(tmp_path_factory):
    """What the workers need besides PyTorch."""
    more, python = tmp_path_factory.mktemp("more"), environment("pytorch") / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps"]
    subprocess.run([*pip, "--target", more, "safetensors", "pillow"], check=True)
    return f"{more}:{Path(sys.prefix, 'src')}"


class Images(Scene):
    def __init__(self, cluster, client, python_path):
        super().__init__(cluster, client, lambda *_: None, root=f"/{client.namespace}")
        self._python_path = python_path
        for node in ("edge-0", "edge-1", "cloud-0"):
            shutil.copy(SCRIPT, self.path(node, "scripts"))

    def store(self, node, numbers):
        for number in numbers:
            file = self.path(node, f"digits/digit {self.digits[number]}/{number}.png")
            file.write_bytes(png(pixels(self.images[number])))

    def worker(self, role, node=None, **more):
        values = {"role": role, "PYTHONPATH": self._python_path, **more}
        script = objects.script(
            scriptDir=f"{self.root}/scripts",
            scriptBootFile=SCRIPT.name,
            frameworkType="pytorch",
            parameters=[{"key": key, "value": value} for key, value in values.items()],
        )
        return script | {"nodeName": node}

    def dataset(self, name, node):
        return objects.dataset(name, url=f"{self.root}/digits", format="folder", nodeName=node)

    def model(self, name):
        return objects.model(name, url=f"{self.root}/{name}/model.pt", format="pt")

    def first_model(self, name):
        variables = {"role": "first", "PYTHONPATH": self._python_path}
        variables["MODEL_URL"] = str(self.path("edge-0", f"{name}/model.pt").parent)
        python = environment("pytorch") / "bin/python"
        subprocess.run([python, SCRIPT], env=os.environ | variables, check=True)

    async def learn_incrementally(self):
        better = {"metric": "accuracy_delta", "operator": ">", "threshold": 0}
        job = objects.incremental(
            outputDir=f"{self.root}/out",
            trainSpec=self.worker("train"),
            evalSpec=self.worker("eval"),
            deploySpec=self.worker("inference") | {"trigger": {"condition": better}},
        )
        for each in (self.dataset("set", "edge-0"), self.model("initial"), self.model("served")):
            await self.client.create(each)
        return await self.client.create(job)

    async def served_accuracy(self, job):
        await self.wait_for(Deployment, "job-inference", is_rolled_out)
        pods = await self.client.list(Pod, labels=names.selector(job, "inference"))
        [pod] = [each for each in pods if not each.metadata.deletion_timestamp]
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}:5000/proxy/"
        body = {"data": [pixels(each).tolist() for each in self.test_images]}
        return self.accuracy((await self.client.request("POST", path, body=body))["result"])


def pixels(image):
    return np.rint(image * 255).astype(np.uint8).reshape(8, 8)


def png(grey):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = zlib.compress(b"".join(b"\0" + each.tobytes() for each in grey))
    head = b"IHDR" + struct.pack(">IIBBBBB", *grey.shape, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (head, b"IDAT" + rows, b"IEND")))


@pytest.fixture
def scene(cluster, client, use, python_path):
    use("pytorch")
    return Images(cluster, client, python_path)


async def test_incremental_rounds_learn_from_new_files_and_get_past_a_broken_one(
    scene, record_measurement
):
    async def round_of(number):
        def has_ended(job):
            return job.status.last_round and job.status.last_round.round == number

        ended = await scene.client.wait_for(IncrementalLearningJob, "job", has_ended, timeout=900)
        assert ended.status.last_round.reason == "Deployed", ended.status.last_round.message
        accuracies.append(await scene.served_accuracy(job))
        return ended.status.last_round.message

    for name in ("initial", "served"):
        scene.first_model(name)
    job = await scene.learn_incrementally()
    accuracies = [await scene.served_accuracy(job)]
    folder, draft = scene.path("edge-0", "digits"), scene.path("edge-1", "digits")
    # Each batch appears at once, so that no round begins with a part of it.
    scene.store("edge-1", range(100))
    (draft / "digit 3/broken.png").write_bytes(b"\x89PNG")
    draft.rename(folder)
    assert "UnidentifiedImageError" in await round_of(1)
    scene.store("edge-1", range(len(scene.images)))
    folder.rename(scene.path("edge-0", "old"))
    draft.rename(folder)
    await round_of(2)
    record_measurement(f"PyTorch on PNG files, incremental: accuracy {np.round(accuracies, 4)}")
    assert accuracies == sorted(accuracies) and accuracies[-1] > 0.94
    count = await scene.client.get(Dataset, "set")
    assert count.condition("Ready").message == "1437 samples; classes: 10"


async def test_two_sites_with_half_the_classes_each_learn_all(scene, record_measurement):
    scene.store("edge-0", np.flatnonzero(scene.digits < 5))
    scene.store("edge-1", np.flatnonzero(scene.digits >= 5))
    job = objects.federated(
        aggregationWorker=scene.worker("aggregator", "edge-0", exit_round="20", REQUIRE_TLS="true")
        | {"model": {"name": "served"}},
        trainingWorkers=[scene.worker("trainer") | {"dataset": {"name": each}} for each in "ab"],
    )
    for each in (scene.dataset("a", "edge-0"), scene.dataset("b", "edge-1"), scene.model("served")):
        await scene.client.create(each)
    await scene.client.create(job)
    job = await scene.client.wait_for(
        FederatedLearningJob, "job", lambda live: live.is_finished, timeout=900
    )
    assert (job.status.phase, job.status.round) == ("Succeeded", 20), job.status.conditions[-1]
    # An incremental job with no new samples serves the result as it is.
    await scene.client.delete(job, propagation="Foreground")
    await scene.client.delete(await scene.client.get(type(scene.model("served")), "served"))
    shutil.rmtree(scene.path("edge-0", "digits"))
    accuracy = await scene.served_accuracy(await scene.learn_incrementally())
    record_measurement(f"PyTorch on PNG files, federated: accuracy {accuracy:.4f}")
    assert accuracy > 0.9
