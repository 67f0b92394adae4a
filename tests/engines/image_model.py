"""The workers of a small convolutional network that reads PNG files. `role` says which runs."""

import numpy as np
import torch
from PIL import Image
from torch import nn

from trimtab.edge import worker
from trimtab.edge.worker import federated

torch.set_num_threads(1)
torch.manual_seed(0)


def network(weights=None):
    layers = nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(576, 10)
    model = nn.Sequential(*layers)
    if weights:
        model.load_state_dict({name: torch.as_tensor(each) for name, each in weights.items()})
    return model.eval()


def load(path):
    return network(torch.load(path))


def tensor_of(images):
    return torch.tensor(np.array(images), dtype=torch.float32)[:, None] / 255


def examples_in(dataset):
    images = [Image.open(dataset.file(name)).convert("L") for name, _ in dataset]
    return tensor_of(images), torch.tensor([int(label.split()[-1]) for _, label in dataset])


def fit(model, dataset, epochs=10):
    images, digits = examples_in(dataset)
    optimizer = torch.optim.SGD(model.train().parameters(), lr=0.03)
    for _ in range(epochs):
        for batch in torch.randperm(len(digits)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), digits[batch]).backward()
            optimizer.step()
    return model.eval()


def score(model, dataset):
    images, digits = examples_in(dataset)
    return {"accuracy": (model(images).argmax(1) == digits).float().mean().item()}


def one_round(weights, dataset):
    return federated.Update(fit(network(weights), dataset, 1).state_dict(), len(dataset))


match worker.parameter("role"):
    case "train":
        worker.train(fit, load=load, save=lambda model, path: torch.save(model.state_dict(), path))
    case "eval":
        worker.evaluate(score, load=load)
    case "inference":
        served = worker.ServedModel(load)
        worker.serve(lambda images: served.current(tensor_of(images)).argmax(1))
    case "trainer":
        federated.train(one_round, initial=network().state_dict())
    case "aggregator":
        federated.aggregate(save=lambda got, path: torch.save(network(got).state_dict(), path))
    case "first":
        torch.save(network().state_dict(), worker.model_path() / "model.pt")
