import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

JOB = """
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: job
  annotations: {example.com/shared-memory: 8Gi}
spec:
  runtimeRef: {name: torch-distributed}
"""


def test_once_installed_it_takes_part_in_every_build(tmp_path):
    source = shutil.copytree(Path(__file__).parent, tmp_path / "source")
    install = ["pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", *install, "--target", tmp_path, source], check=True)

    def render(job):
        command = [sys.executable, "-m", "trimtab.cli", "render", "-"]
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, input=job, env=env, capture_output=True, text=True)

    [node] = yaml.safe_load(render(JOB).stdout)["spec"]["replicatedJobs"]
    [volume] = node["template"]["spec"]["template"]["spec"]["volumes"]
    assert volume["emptyDir"] == {"medium": "Memory", "sizeLimit": "8Gi"}
    assert "must be like 8Gi" in render(JOB.replace("8Gi", "much")).stderr
