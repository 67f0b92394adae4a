"""Ways to make one model of the trainers' updates."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from trimtab.edge.worker.environment import WorkerError, imported, parameter
from trimtab.edge.worker.federated.weights import Update, Weights

Algorithm: TypeAlias = Callable[[Sequence[Update]], Weights]


def fedavg(updates: Sequence[Update]) -> Weights:
    """The mean, weighted by samples. It holds one trainer's array in memory at a time."""
    total = sum(update.samples for update in updates)
    if total <= 0:
        raise WorkerError("cannot average updates that were trained on no samples")
    averaged = {}
    for name in updates[0].weights:
        mean = None
        for update in updates:
            array = np.asarray(update.weights[name])
            precise = np.promote_types(array.dtype, np.float32)
            share = np.multiply(array, update.samples / total, dtype=precise)
            mean = np.asarray(share) if mean is None else np.add(mean, share, out=mean)
        assert mean is not None
        rounded = mean if np.issubdtype(array.dtype, np.inexact) else np.rint(mean)
        averaged[name] = np.asarray(rounded, dtype=array.dtype)
    return averaged


def configured_algorithm() -> Algorithm:
    name = parameter("aggregation_algorithm", "FedAvg")
    if ":" in name:
        own: Algorithm = imported(name, "aggregation algorithm")
        return own
    if name.lower() != "fedavg":
        known = "there is FedAvg, and module:function for your own"
        raise WorkerError(f"there is no aggregation algorithm {name!r}; {known}")
    return fedavg
