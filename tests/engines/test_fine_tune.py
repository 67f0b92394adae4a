"""examples/fine_tune, with the real model, PyTorch and Kueue."""

import re
import subprocess
from contextlib import aclosing

import pytest
from huggingface_hub import snapshot_download

from tests.engines.kueue import kueue_directory, make_queue, start_kueue, workload_of
from tests.engines.queued_jobs import Work, submit
from tests.engines.support import EXAMPLES, environment, finish, pods_when
from tests.local.support import trimtab_command
from trimtab.apis.core.v1 import ConfigMap, PersistentVolumeClaim
from trimtab.apis.jobset.v1alpha2 import NAME_LABEL, JobSet
from trimtab.apis.trainer.v1alpha1 import TrainJob
from trimtab.controller.documents import read_documents
from trimtab.local.directory import ClusterDirectory

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1800)]

EXAMPLE = EXAMPLES / "fine_tune"
GENERATES = """
import sys, transformers
generate = transformers.pipeline("text-generation", sys.argv[1])
print(generate("The try statement", max_new_tokens=8, do_sample=False)[0]["generated_text"])
"""


@pytest.fixture(scope="module", autouse=True)
def kueue(request):
    kueue_directory()
    start_kueue(request.getfixturevalue("cluster"))


async def lines_until(client, pod, last):
    lines = []
    async with aclosing(client.logs(pod.name, follow=True)) as log:
        async for line in log:
            lines.append(line)
            if line == last:
                return "\n".join(lines)
    raise AssertionError("\n".join(lines))


def is_training(pod):
    return pod.metadata.labels[NAME_LABEL] == "fine-tune" and pod.status.phase == "Running"


async def test_a_fine_tune_is_queued_preempted_resumed_and_finished(
    cluster, client, use, record_measurement
):
    use("transformers")
    files = ["*.json", "*.txt", "*.safetensors"]
    model = snapshot_download("distilbert/distilgpt2", allow_patterns=files)
    await make_queue(client, {"cpu": 2, "memory": "8Gi"})
    work = await Work.create(cluster, client)
    await submit(client, "JobSet", "earlier")
    await work.until_both_pods_say("earlier began")

    claim, job = (each.body for each in read_documents([EXAMPLE / "job.yaml"]))
    job["spec"]["trainer"]["args"] = [f"--model={model}"]
    script = {"train.py": (EXAMPLE / "train.py").read_text()}
    await client.create(ConfigMap.from_dict({"metadata": {"name": "fine-tune"}, "data": script}))
    await client.create(PersistentVolumeClaim.from_dict(claim, strict=True))
    job = await client.create(TrainJob.from_dict(job, strict=True))
    await workload_of(client, job, lambda each: each.condition("QuotaReserved"))
    status = trimtab_command("status", "--kubeconfig", cluster.kubeconfig, "-n", client.namespace)
    listed = subprocess.run(status, capture_output=True, text=True, check=True).stdout
    assert re.search(r"TrainJob/fine-tune .*team.*cpu", listed), listed

    work.end("earlier")
    first, _ = await pods_when(client, is_training, 2)
    began = await lines_until(client, first, "saved step 5")
    await submit(client, "JobSet", "urgent", "high")
    await work.until_both_pods_say("urgent began")
    await client.wait_for(TrainJob, job.name, "Suspended")
    await client.wait_until_gone(type(first), first.name)

    work.end("urgent")
    log = "\n".join(await finish(client, job))
    [resumed_after] = set(re.findall(r"rank \d of 2 goes on after step (\d+)", log))
    assert 5 <= int(resumed_after) < 20
    before = re.search(r"after step 0, loss=(\S+)", began)[1]
    # Each rank reports its own copy of the weights.
    [after, other] = re.findall(r"is done after step 20, loss=(\S+)", log)
    assert after == other and float(after) < float(before) - 0.1
    assert not (await client.get(JobSet, job.name)).status.restarts

    bound = await client.get(PersistentVolumeClaim, "fine-tune")
    saved = ClusterDirectory(cluster.directory).claims / bound.spec.volume_name / "model"
    python = environment("transformers") / "bin/python"
    text = subprocess.check_output([python, "-c", GENERATES, saved], text=True)
    assert len(text.split()) > 4
    record_measurement(f"fine-tune: loss {before} to {after}, resumed after {resumed_after}")
