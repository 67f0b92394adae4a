"""Fine-tunes distilgpt2 on Python's language reference, and goes on from its last checkpoint.

A queue may stop the job at any moment. The step alone decides the batch and the dropout, so a run
that was stopped ends as one that was not.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

LENGTH, BATCH, HELD_OUT = 64, 2, 16

parser = argparse.ArgumentParser()
parser.add_argument("--model", required=True, help="a name on the hub, or a folder")
parser.add_argument("--output", type=Path, required=True, help="a folder that all ranks share")
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--save-every", type=int, default=5)
arguments = parser.parse_args()
checkpoint = arguments.output / "checkpoint.pt"

dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()
tokenizer = AutoTokenizer.from_pretrained(arguments.model)
network = AutoModelForCausalLM.from_pretrained(arguments.model)
optimizer = torch.optim.AdamW(network.parameters(), lr=5e-5)

# Some topics repeat others, and would put a held-out row into the training rows too.
text = "\n\n".join(dict.fromkeys(part for each in topics.values() for part in each.split("\n\n")))
tokens = torch.tensor(tokenizer(" ".join(text.split()), verbose=False).input_ids)
rows = tokens.unfold(0, LENGTH, LENGTH)
rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]
held_out, own = rows[:HELD_OUT], rows[HELD_OUT:][rank::ranks]


@torch.no_grad()
def held_out_loss() -> float:
    network.eval()
    losses = [network(part, labels=part).loss for part in held_out.split(BATCH)]
    network.train()
    return float(torch.stack(losses).mean())


def save(step: int) -> None:
    """The rename keeps the last checkpoint whole if the job is stopped during a write."""
    state = {"step": step, "network": network.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, unfinished := checkpoint.with_suffix(".part"))
    unfinished.replace(checkpoint)
    print(f"saved step {step}", flush=True)


done = 0
if checkpoint.exists():
    saved = torch.load(checkpoint)
    network.load_state_dict(saved["network"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["step"]
print(f"rank {rank} of {ranks} goes on after step {done}, loss={held_out_loss():.4f}", flush=True)

model = torch.nn.parallel.DistributedDataParallel(network)
for step in range(done + 1, arguments.steps + 1):
    torch.manual_seed(step * ranks + rank)
    batch = own[torch.randint(len(own), (BATCH,))]
    model(batch, labels=batch).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0 and step % arguments.save_every == 0:
        save(step)

if rank == 0:
    network.save_pretrained(arguments.output / "model")
    tokenizer.save_pretrained(arguments.output / "model")
print(f"rank {rank} is done after step {arguments.steps}, loss={held_out_loss():.4f}", flush=True)
dist.destroy_process_group()
