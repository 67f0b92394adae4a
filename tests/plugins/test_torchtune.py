import pytest

from tests.training import build, env_of, node, pod_of, runtime, train_job
from trimtab.runtimes import InvalidTrainJob

LORA = ["model.lora_attn_modules=[q_proj]"]
QLORA = [*LORA, "model.quantize_base=True"]
ENDPOINT = "--rdzv_endpoint=job-node-0-0.job:29500"


def tuned(model, gpus=2, **trainer):
    own = ["tune", "run", "full", "dataset=alpaca", "output_dir=/out", "tokenizer.path=/t"]
    main = {"command": own, "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    job = train_job(
        runtimeRef={"kind": "TrainingRuntime", "name": f"torchtune-{model}"},
        trainer={"command": ["tune", "run"], **trainer},
    )
    return build(job, runtime(node(container=main), policy={"torch": {}}))


@pytest.mark.parametrize(
    ("model", "trainer", "words"),
    [
        ("llama3.2-1b", {"gpus": 1}, "full_finetune_single_device llama3_2/1B_full_single_device"),
        ("llama3.2-1b", {"gpus": 0}, "full_finetune_single_device llama3_2/1B_full_single_device"),
        (
            "qwen2.5-1.5b",
            {"numProcPerNode": 1, "args": LORA},
            "lora_finetune_single_device qwen2_5/1.5B_lora_single_device",
        ),
        (
            "llama3.2-3b",
            {"gpus": 1, "args": QLORA},
            "lora_finetune_single_device llama3_2/3B_qlora_single_device",
        ),
        ("llama3.2-1b", {}, f"{ENDPOINT} full_finetune_distributed llama3_2/1B_full"),
        (
            "llama3.2-1b",
            {"args": [*QLORA, "model.use_dora=True"]},
            f"{ENDPOINT} lora_finetune_distributed llama3_2/1B_lora",
        ),
        (
            "llama3.3-70b",
            {"args": QLORA},
            f"{ENDPOINT} lora_finetune_distributed llama3_3/70B_qlora",
        ),
        (
            "llama3.3-70b",
            {"numNodes": 2, "gpus": 1},
            f"{ENDPOINT} full_finetune_distributed llama3_3/70B_full_multinode",
        ),
    ],
)
def test_the_recipe_and_config_fit_the_job(model, trainer, words):
    built, (*recipe, config) = tuned(model, **trainer), words.split()
    container = pod_of(built).containers[0]
    kept = ["output_dir=/out", "tokenizer.path=/t"]
    assert container.command == ["tune", "run", *recipe, "--config", config, *kept]
    assert container.args == trainer.get("args", [])
    assert list(env_of(built)) == ["PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK"]


@pytest.mark.parametrize(
    ("model", "trainer", "message"),
    [
        ("gpt-2-small", {}, "spec.runtimeRef.name: .* llama3_2/1B"),
        ("llama3.2-1b", {"numNodes": 2}, "must be 1 for llama3_2/1B"),
        ("llama3.3-70b", {"numNodes": 2, "args": LORA}, "must be 1 for LoRA"),
        ("qwen2.5-1.5b", {"gpus": 1, "args": QLORA}, "QLoRA is not supported"),
        ("llama3.2-1b", {"args": QLORA}, "needs numProcPerNode 1, or one GPU"),
    ],
)
def test_what_torchtune_has_no_config_for_is_refused(model, trainer, message):
    with pytest.raises(InvalidTrainJob, match=message):
        tuned(model, **trainer)
