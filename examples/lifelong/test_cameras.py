"""Runs the job as pods of a local cluster. `pytest -s` shows its figures."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from trimtab.apis.core.v1 import Pod
from trimtab.apis.sedna.v1alpha1 import LifelongLearningJob
from trimtab.controller import Client
from trimtab.ops.cluster import running_cluster

HERE = Path(__file__).parent
PIXELS, LABELS = load_digits(return_X_y=True)
IMAGES, TEST_IMAGES, DIGITS, TEST_DIGITS = train_test_split(
    PIXELS / 16, LABELS, test_size=0.2, stratify=LABELS, random_state=0
)
QUARTER_TURNS = {"upright": 0, "sideways": 1}


def seen_by(camera, images):
    return np.rot90(images.reshape(-1, 8, 8), QUARTER_TURNS[camera], (1, 2)).reshape(-1, 64)


def samples(camera, rows, mistake=0):
    pairs = zip(seen_by(camera, IMAGES[rows]), (DIGITS[rows] + mistake) % 10, strict=True)
    return [[camera, *(f"{pixel:g}" for pixel in image), str(digit)] for image, digit in pairs]


async def served_accuracy(client, camera):
    """`None` for a camera that the server has not seen."""
    # The Service may lead to the last round's pod for a moment longer.
    pods = await client.list(Pod, labels={"trimtab.dev/edge-role": "inference"})
    [pod] = [each for each in pods if not each.metadata.deletion_timestamp]
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}:5000/proxy/"
    request = {"camera": camera, "images": seen_by(camera, TEST_IMAGES).tolist()}
    answer = (await client.request("POST", path, body={"data": request}))["result"]
    return None if "unseen" in answer else float(np.mean(answer["digits"] == TEST_DIGITS))


async def learn(client, dataset, round, new):
    with dataset.open("a") as file:
        file.write("".join(" ".join(fields) + "\n" for fields in new))

    def has_ended(job):
        return job.status and job.status.last_round and job.status.last_round.round == round

    job = await client.wait_for(LifelongLearningJob, "digits", has_ended, timeout=240)
    result = job.status.last_round
    scores = {camera: await served_accuracy(client, camera) for camera in QUARTER_TURNS}
    print(f"round {round}: {result.reason}: {result.message}\n  served accuracy: {scores}")
    return result.reason, scores


@pytest.mark.slow
async def test_a_second_camera_is_learned_and_the_first_is_not_lost(tmp_path):
    upright, sideways = samples("upright", slice(0, 650)), samples("sideways", slice(650, 1300))
    mislabelled = samples("upright", slice(1300, None), mistake=1)
    with running_cluster(tmp_path) as cluster:
        folder = cluster.directory / "nodes/edge-0/data/lifelong"
        shutil.copytree(HERE / "scripts", folder / "scripts")
        (dataset := folder / "digits.txt").touch()
        cluster.kubectl("apply", "-f", str(HERE / "job.yaml"))
        async with Client(cluster.kubeconfig) as client:
            _, first = await learn(client, dataset, 1, upright)
            _, second = await learn(client, dataset, 2, sideways)
            third = await learn(client, dataset, 3, mislabelled)
    assert first["upright"] > 0.9 and first["sideways"] is None
    assert second["upright"] == first["upright"] and second["sideways"] > 0.9
    assert third == ("NotDeployed", second)

    fit = runpy.run_path(HERE / "scripts/cameras.py")["fit"]
    forgetful = fit(fit(None, upright), sideways).score(TEST_IMAGES, TEST_DIGITS)
    print(f"one model, trained on one camera and then the other, has {forgetful:.4f} on the first")
    assert forgetful < second["upright"] - 0.2
