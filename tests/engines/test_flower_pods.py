"""The Flower example as pods of the local cluster, and the extra that its image needs."""

import shlex
import shutil
import subprocess
import sys

import pytest
from safetensors.numpy import load_file

from hack.bench.flower_environment import VARIABLES, flower_python
from tests.engines.support import EXAMPLES, log_of
from tests.features.edge.conftest import scene  # noqa: F401
from trimtab.apis.core.v1 import Pod
from trimtab.apis.sedna.v1alpha1 import FederatedLearningJob, Model
from trimtab.ops.cluster import running_cluster
from trimtab.ops.demo import federated
from trimtab.ops.demo.digits import NODES

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """In its pods, `python` has Flower, except when it runs one of trimtab's own programs."""
    python = tmp_path_factory.mktemp("bin") / "python"
    flower = ["env", *(f"{k}={v}" for k, v in VARIABLES.items()), str(flower_python())]
    python.write_text(f"""#!/bin/sh
case "$*" in *"-m trimtab"*) exec {shlex.quote(sys.executable)} "$@";; esac
exec {shlex.join(flower)} "$@"
""")
    python.chmod(0o755)
    with running_cluster(tmp_path_factory.mktemp("cluster"), path=[python.parent]) as cluster:
        yield cluster


async def start(scene, strategy="FedAdam"):  # noqa: F811
    federated.prepare(scene)
    for node in NODES:
        shutil.copytree(EXAMPLES / "federated", scene.path(node, "flower/app"))
    text = (EXAMPLES / "federated/flower.yaml").read_text()
    await scene.apply(text.replace(" /data/", f" {scene.root}/").replace("FedAdam", strategy))


async def test_the_example_learns_until_its_goal(scene, record_measurement):  # noqa: F811
    await start(scene)
    job = await scene.wait_for(FederatedLearningJob, "flower", lambda job: job.is_finished)
    logs = "\n".join([await log_of(scene.client, each) for each in await scene.client.list(Pod)])
    assert job.status.phase == "Succeeded", logs
    assert "FedOpt settings" in logs and "plain HTTP" not in logs
    *before, last = job.status.metric_history["accuracy"]
    assert max(map(float, before)) < 0.94 <= float(last)
    assert [(e.state, e.rounds) for e in job.status.sites] == [("Delivered", len(before) + 1)] * 2
    [metric] = (await scene.client.get(Model, "digits")).status.metrics
    assert (metric.key, float(metric.value)) == ("accuracy", pytest.approx(float(last)))
    weights = load_file(scene.path("cloud-0", "flower/output/model.safetensors"))
    scores = scene.test_images @ weights["weight"] + weights["bias"]
    accuracy = scene.accuracy(scores.argmax(axis=1))
    record_measurement(f"Flower's FedAdam as pods: {accuracy:.1%} after {job.status.round} rounds")
    assert accuracy > 0.9


async def test_an_unknown_strategy_is_named_in_the_status(scene):  # noqa: F811
    def says_why(job):
        return job.status and "there is no strategy 'FedAdan'" in str(job.status.conditions)

    await start(scene, "FedAdan")
    await scene.wait_for(FederatedLearningJob, "flower", says_why)


def test_the_extra_can_be_installed(tmp_path):
    # A build leaves files in its source.
    ignored = shutil.ignore_patterns(".*", "tests", "__pycache__")
    shutil.copytree(EXAMPLES.parent, tmp_path / "source", ignore=ignored)
    pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", ".[flower]"]
    assert (
        " flwr-"
        in subprocess.check_output(pip, cwd=tmp_path / "source", text=True).splitlines()[-1]
    )
