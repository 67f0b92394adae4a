"""Completes the command `tune run` with the recipe and config that fit the job."""

from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.plugins.training import nodes
from trimtab.runtimes import Info, PodSet

_COMMAND = ["tune", "run"]
_MULTI_NODE_MODEL = "llama3_3/70B"
_MODELS = ("llama3_2/1B", "llama3_2/3B", _MULTI_NODE_MODEL, "qwen2_5/1.5B")
# These options of the runtime's command are kept: a job cannot know where initializers put files.
_KEPT = ("output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir")


@dataclass(frozen=True)
class Shape:
    """`processes` and `gpus` are those of one node."""

    nodes: int
    processes: int
    gpus: int

    @property
    def is_one_device(self) -> bool:
        return self.nodes == 1 and 1 in (self.processes, self.gpus)


def is_asked_for(info: Info) -> bool:
    return info.trainer.command == _COMMAND


def problems(info: Info, shape: Shape) -> Iterator[str]:
    model, method = _model(info), _method(info)
    if model not in _MODELS:
        yield (
            "spec.runtimeRef.name: for `tune run` it must name a model, as torchtune-llama3.2-1b "
            f"does; the models are {', '.join(_MODELS)}"
        )
    elif shape.nodes > 1 and model != _MULTI_NODE_MODEL:
        yield f"spec.trainer.numNodes: must be 1 for {model}"
    elif shape.nodes > 1 and method != "full":
        yield "spec.trainer.numNodes: must be 1 for LoRA; torchtune has no config for more"
    elif method == "qlora" and model.startswith("qwen"):
        yield f"spec.trainer.args: QLoRA is not supported for {model}"
    elif method == "qlora" and model.startswith("llama3_2") and not shape.is_one_device:
        yield f"spec.trainer: QLoRA on {model} needs numProcPerNode 1, or one GPU"


def command(info: Info, trainer: PodSet, shape: Shape) -> list[str]:
    method = _method(info)
    layout = "single_device" if shape.is_one_device else "distributed"
    recipe = f"{'full' if method == 'full' else 'lora'}_finetune_{layout}"
    suffix = "_single_device" if shape.is_one_device else "_multinode" if shape.nodes > 1 else ""
    endpoint = f"--rdzv_endpoint={nodes.head_address(info, trainer)}:{nodes.RENDEZVOUS_PORT}"
    return [
        *_COMMAND,
        *([] if shape.is_one_device else [endpoint]),
        *(recipe, "--config", f"{_model(info)}_{method}{suffix}"),
        *(word for word in trainer.container.command if word.partition("=")[0] in _KEPT),
    ]


def _model(info: Info) -> str:
    match info.job.spec.runtime_ref.name.split("-"):
        case [_, family, size]:
            return f"{family.replace('.', '_')}/{size.upper()}"
    return ""


def _method(info: Info) -> str:
    def sets(key: str) -> bool:
        return any(f"model.{key}" in argument for argument in info.trainer.args)

    if sets("quantize_base") and not sets("use_dora"):
        return "qlora"
    return "lora" if sets("lora_attn_modules") else "full"
