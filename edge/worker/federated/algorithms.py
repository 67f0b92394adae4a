"""Ways to make one model of the trainers' updates."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trimtab.edge.worker.environment import WorkerError, imported, parameter
from trimtab.edge.worker.federated.tensors import as_array, cast, is_narrow, is_whole
from trimtab.edge.worker.federated.weights import Update, Weights

Algorithm: TypeAlias = Callable[[Sequence[Update]], Weights]


def fedavg(updates: Sequence[Update]) -> Weights:
    """The mean, weighted by samples. It holds one trainer's array in memory at a time."""
    total = sum(update.samples for update in updates)
    if total <= 0:
        raise WorkerError("cannot average updates that were trained on no samples")
    counted = [each for each in updates if each.samples]
    return {name: _mean(name, counted, total) for name in updates[0].weights}


def _mean(name: str, updates: Sequence[Update], total: int) -> NDArray[Any]:
    mean = agreed = None
    for update in updates:
        array = as_array(name, update.weights[name])
        # A float cannot hold every large whole number, so one that all agree on is kept as it is.
        is_agreed = is_whole(array.dtype) and (mean is None or np.array_equal(array, agreed))  # type: ignore[arg-type]
        agreed = array if is_agreed else None
        precise = (
            np.float32 if is_narrow(array.dtype) else np.promote_types(array.dtype, np.float32)
        )
        share = np.multiply(array, update.samples / total, dtype=precise)
        mean = np.asarray(share) if mean is None else np.add(mean, share, out=mean)
    return cast(mean, array.dtype) if agreed is None else agreed.copy()


def configured_algorithm() -> Algorithm:
    name = parameter("aggregation_algorithm", "FedAvg")
    if ":" in name:
        own: Algorithm = imported(name, "aggregation algorithm")
        return own
    if name.lower() != "fedavg":
        known = "there is FedAvg, and module:function for your own"
        raise WorkerError(f"there is no aggregation algorithm {name!r}; {known}")
    return fedavg
