"""The aggregator and the trainers of a federated job. It needs numpy and safetensors."""

from trimtab.edge.worker.federated.aggregator import aggregate
from trimtab.edge.worker.federated.algorithms import Algorithm, fedavg
from trimtab.edge.worker.federated.trainer import train
from trimtab.edge.worker.federated.weights import Update, Weights

__all__ = ["Algorithm", "Update", "Weights", "aggregate", "fedavg", "train"]
