"""The runtimes that come with trimtab."""

import json
from importlib.resources import files
from string import Template
from typing import Any

import yaml

from trimtab.apis.trainer.v1alpha1 import ClusterTrainingRuntime
from trimtab.runtimes.containers import DEFAULT_IMAGE

_TRAINER_IMAGES = "ghcr.io/kubeflow/trainer/{}:v2.2.1"
_LLAMA_TOKENIZER = ["tokenizer.path=/workspace/model/original/tokenizer.model"]
_QWEN_TOKENIZER = [
    "tokenizer.path=/workspace/model/vocab.json",
    "tokenizer.merges_file=/workspace/model/merges.txt",
]
# The image of each framework.
_DISTRIBUTED = {
    "torch": "pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime",
    "xgboost": _TRAINER_IMAGES.format("xgboost-runtime"),
    "jax": "nvcr.io/nvidia/jax:25.10-py3",
    "flux": "ubuntu:jammy",
}
_OVER_MPI = {
    "openmpi": "mpioperator/openmpi:v0.8.0",
    "deepspeed": _TRAINER_IMAGES.format("deepspeed-runtime"),
    "mlx": _TRAINER_IMAGES.format("mlx-runtime"),
}
_TUNED = {
    "llama3.2-1b": ("meta-llama/Llama-3.2-1B-Instruct", _LLAMA_TOKENIZER),
    "llama3.2-3b": ("meta-llama/Llama-3.2-3B-Instruct", _LLAMA_TOKENIZER),
    "qwen2.5-1.5b": ("Qwen/Qwen2.5-1.5B-Instruct", _QWEN_TOKENIZER),
}


def stock_runtimes(image: str = DEFAULT_IMAGE) -> list[ClusterTrainingRuntime]:
    """`image` has trimtab installed, and runs the initializers."""
    runtimes = [
        _load(file, name=f"{name}-distributed", framework=name, image=engine)
        for file, images in (("distributed", _DISTRIBUTED), ("mpi", _OVER_MPI))
        for name, engine in images.items()
    ]
    node: dict[str, Any] = {"image": _DISTRIBUTED["torch"], "command": [], "resources": {}}
    values = {"framework": "torch", "dataset": "", "model": "", **node}
    runtimes.append(_load("initialized", name="torch-initialized", trimtab=image, **values))
    for name, (model, tokenizer) in _TUNED.items():
        paths = ["output_dir=/workspace/output", "checkpointer.checkpoint_dir=/workspace/model"]
        node = {
            "image": _TRAINER_IMAGES.format("torchtune-trainer"),
            "command": ["tune", "run", *paths, *tokenizer],
            "resources": {"limits": {"nvidia.com/gpu": 2}},
        }
        sources = {"dataset": "hf://tatsu-lab/alpaca", "model": f"hf://{model}"}
        values = {"framework": "torchtune", **sources, **node}
        runtimes.append(_load("initialized", name=f"torchtune-{name}", trimtab=image, **values))
    return sorted(runtimes, key=lambda each: each.name)


def _load(file: str, **values: Any) -> ClusterTrainingRuntime:
    text = Template((files(__name__) / f"{file}.yaml").read_text())
    filled = text.substitute({name: json.dumps(value) for name, value in values.items()})
    return ClusterTrainingRuntime.from_dict(yaml.safe_load(filled), strict=True)
