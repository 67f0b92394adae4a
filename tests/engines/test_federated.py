"""A real PyTorch `state_dict` through federated rounds, with processes on loopback."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.edge.conftest import agent, setenv  # noqa: F401
from tests.edge.test_federated import job  # noqa: F401
from tests.engines.support import environment

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]

TRAINER = """
import sys, torch
from trimtab.edge.worker import federated
torch.manual_seed(0)
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = torch.nn.Embedding(8, 16), torch.nn.BatchNorm1d(16)
        self.mix, self.head = torch.nn.Linear(16, 16), torch.nn.Linear(16, 8, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("mask", torch.tensor([0.0] * 7 + [float("-inf")]))
    def forward(self, tokens):
        return self.head(self.mix(self.norm(self.embed(tokens)))) + self.mask
net = Net().to(torch.bfloat16)
tokens = torch.arange(7).repeat(4)
def load(weights):
    net.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()})
def fit(weights, dataset):
    load(weights)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    for _ in range(10 * int(sys.argv[1])):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(tokens).float(), (tokens + 1) % 7).backward()
        optimizer.step()
    return federated.Update(net.state_dict(keep_vars=True), 1)
load(federated.train(fit, initial=net.state_dict()))
print("accuracy", (net(tokens).argmax(1) == (tokens + 1) % 7).float().mean().item())
from safetensors.torch import load_file
stored = load_file("model/model.safetensors")
assert stored["embed.weight"].dtype == torch.bfloat16
assert torch.equal(stored["embed.weight"], stored["head.weight"])
print("batches", stored["norm.num_batches_tracked"].item())
"""


def test_a_state_dict_with_bfloat16_tied_whole_and_infinite_tensors_learns(job, tmp_path):  # noqa: F811
    aggregator, job.python = job.aggregator(), environment("pytorch") / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", job.python, "install", "-q", "--no-deps"]
    subprocess.run([*pip, "--target", tmp_path / "more", "safetensors", "ml_dtypes"], check=True)
    path = f"{tmp_path / 'more'}:{Path(sys.prefix, 'src')}"
    trainers = [job.trainer(number, TRAINER, PYTHONPATH=path) for number in (1, 5)]
    assert [each.wait(600) for each in (*trainers, aggregator)] == [0, 0, 0], job.log(1)
    assert (job.printed(1, "accuracy"), job.printed(1, "batches")) == ([1], [90])
