"""Runs the real helm and kustomize."""

import json
import os
import subprocess
import tempfile

from trimtab.apis import yaml_text
from trimtab.controller.controlplane.binaries import binary, conda_environment


def helm_binary(major=4):
    return conda_environment("helm", [f"kubernetes-helm {major}.*"]) / "bin/helm"


def helm(*arguments, values=None, kubeconfig=os.devnull, major=4):
    """Returns its output, or fails with its error."""
    given = ["--values=-"] * (values is not None)
    command = [helm_binary(major), *arguments, *given, "--kubeconfig", kubeconfig]
    with tempfile.TemporaryDirectory() as home:
        variables = {"HOME": home, "NO_PROXY": "*"}
        return _output(command, input=json.dumps(values), env=variables)


def objects_in(text):
    return {(e["kind"], e["metadata"]["name"]): e for _, e in yaml_text.load(text) if e}


def kustomized(folder, base, **fields):
    """The text that an overlay with those fields makes of `base`."""
    folder.mkdir(exist_ok=True)
    overlay = {"resources": [os.path.relpath(base, folder)], **fields}
    (folder / "kustomization.yaml").write_text(json.dumps(overlay))
    return _output([binary("kubectl"), "kustomize", "--kubeconfig", os.devnull, folder])


def _output(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
