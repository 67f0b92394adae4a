"""Runs examples/closed_loop on a local cluster."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from examples.closed_loop import prepare
from tests.controller.support import eventually
from trimtab.apis.apps.v1 import Deployment
from trimtab.apis.core.v1 import Pod
from trimtab.apis.discovery.v1 import EndpointSlice
from trimtab.apis.sedna.v1alpha1 import IncrementalLearningJob, JointInferenceService
from trimtab.features.edge import names
from trimtab.plugins.pod_problems import is_rolled_out

EXAMPLE = Path(prepare.__file__).parent


async def edge_pod(scene, service):
    pods = await scene.client.list(Pod, labels=names.selector(service, "edge"))
    [pod] = [each for each in pods if not each.metadata.deletion_timestamp]
    return pod


async def send_traffic(scene, service):
    """Runs the example's `ask.py`, and returns how many of its images went to the cloud."""
    async with scene.client.port_forward((await edge_pod(scene, service)).name, 5000) as port:
        command = [sys.executable, EXAMPLE / "ask.py", str(port)]
        return int((await asyncio.to_thread(subprocess.check_output, command)).split()[0])


async def ask(scene, service, images):
    """The digits that the edge worker answers, and how many of them came from the cloud."""
    pod = await edge_pod(scene, service)
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}:5000/proxy/"
    answers = []
    # A call to a pod is given only so long.
    for part in np.array_split(images, 10):
        reply = await scene.client.request("POST", path, body={"data": part.tolist()})
        answers += reply["result"]
    return np.array([each["digit"] for each in answers]), sum(each["fromCloud"] for each in answers)


async def run(scene, kept, adapted=str):
    """`kept` is the place of the hard examples. It returns a sentence with the figures."""

    async def apply(name):
        text = (EXAMPLE / name).read_text().replace(" /data/", f" {scene.root}/")
        await scene.apply(adapted(text))

    async def all_are_kept(count):
        await eventually(lambda: kept.exists() and len(model_labelled()) == count)

    def model_labelled():
        return [each for each in kept.files() if each.endswith(".model-labelled.json")]

    def is_new(live):
        is_told = "trimtab.dev/model-revision" in live.spec.template.metadata.annotations
        return is_told and is_rolled_out(live)

    unseen, digits = prepare.split()[2]
    prepare.prepare(scene.path("edge-0", "loop"), scene.path("cloud-0", "loop"))
    for node in ("edge-0", "cloud-0"):
        shutil.copytree(EXAMPLE, scene.path(node, "loop/scripts"))
    await apply("serve.yaml")
    service = await scene.wait_for(JointInferenceService, "digits", "Running")
    for name in ("digits-cloud", "digits-edge"):
        labels = {"kubernetes.io/service-name": name}
        [routes] = await eventually(lambda: scene.client.list(EndpointSlice, labels=labels))  # noqa: B023
        await scene.wait_for(
            EndpointSlice, routes.name, lambda live: any(e.conditions.ready for e in live.endpoints)
        )

    async def cloud_answers():
        return (await ask(scene, service, unseen[:10]))[1]

    await eventually(cloud_answers)
    answers, asked = await ask(scene, service, unseen)
    before = asked / len(unseen), np.mean(answers == digits)
    # The images that are scored on must not be learned from.
    await all_are_kept(asked)
    for name in {each.partition("/")[0] for each in kept.files()}:
        (kept / name).remove()
    await all_are_kept(await send_traffic(scene, service))
    count = len(model_labelled())

    await apply("learn.yaml")
    job = await scene.wait_for(
        IncrementalLearningJob, "learn", lambda live: live.status and live.status.last_round
    )
    assert job.status.last_round.reason == "Deployed", job.status.last_round.message
    await scene.wait_for(Deployment, "digits-deployment-edge", is_new)
    answers, asked = await ask(scene, service, unseen)
    after = asked / len(unseen), np.mean(answers == digits)
    assert after[0] <= before[0] * 2 / 3 and after[1] >= before[1], (before, after)
    figures = "{:.1%} sent to the cloud, at an accuracy of {:.1%}".format
    return f"{figures(*before)}; after {count} model-labelled examples, {figures(*after)}"
