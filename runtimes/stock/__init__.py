"""The runtimes that come with trimtab."""

from importlib.resources import files

import yaml

from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime


def stock_runtimes() -> list[ClusterTrainingRuntime]:
    manifests = [file for file in files(__name__).iterdir() if file.name.endswith(".yaml")]
    return [
        ClusterTrainingRuntime.from_dict(yaml.safe_load(file.read_bytes()), strict=True)
        for file in sorted(manifests, key=lambda file: file.name)
    ]
