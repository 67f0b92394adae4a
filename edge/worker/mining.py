"""Miners, which tell whether an example is hard."""

import inspect
import math
import random
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from trimtab.edge.worker.environment import WorkerError, imported, pairs_in, required

Miner: TypeAlias = Callable[[Any], bool]

_SCORE = 4


def miner(name: str | None = None, /, **parameters: Any) -> Miner:
    """The named miner, or with no name the one in the job's `hardExampleMining`.

    A name with a colon, `module:attribute`, is a class or function of yours that takes the
    parameters and returns a miner. Parameters that come from a manifest are strings.
    """
    if name is None:
        name, parameters = required("HEM_NAME"), pairs_in("HEM_PARAMETERS") | parameters
    if ":" in name:
        own: Miner = imported(name, "miner")(**parameters)
        return own
    return built_in_miner(name, parameters)


def built_in_miner(name: str, parameters: Mapping[str, Any]) -> Miner:
    if not (make := BUILT_IN.get(name)):
        known = f"{', '.join(BUILT_IN)}, and module:attribute for your own"
        raise WorkerError(f"there is no miner {name!r}; there are {known}")
    takes = inspect.signature(make).parameters
    for key in parameters.keys() - takes.keys():
        raise WorkerError(f"{name} has no parameter {key!r}; it has {', '.join(takes) or 'none'}")
    return make(**{key: _number(name, key, value) for key, value in parameters.items()})


def _number(name: str, key: str, value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise WorkerError(f"{name}'s {key} is {value!r}, which is no number")


def _threshold(threshold: float = 0.5) -> Miner:
    def is_hard(boxes: Any) -> bool:
        scores = _scores(boxes)
        return bool(scores) and sum(scores) / len(scores) < threshold

    return is_hard


def _ibt(threshold_img: float = 0.5, threshold_box: float = 0.5) -> Miner:
    def is_hard(boxes: Any) -> bool:
        if not _are_probabilities(scores := _scores(boxes)):
            return False
        unsure = sum(score <= threshold_box for score in scores) / len(scores)
        return unsure >= round(1 - threshold_img, 12)

    return is_hard


def _cross_entropy(threshold_cross_entropy: float = 0.5) -> Miner:
    def is_hard(result: Any) -> bool:
        items = _as_list(result)
        if items and hasattr(items[0], "__len__"):
            return any(map(is_hard, items))
        if len(items) < 2 or not _are_probabilities(items):
            return False
        entropy = -sum(p * math.log(p) for p in items if p) / math.log(len(items))
        return bool(1 - entropy < threshold_cross_entropy)

    return is_hard


def _random(random_ratio: float = 0.3) -> Miner:
    return lambda _: random.random() < random_ratio


def _scores(boxes: Any) -> list[float]:
    rows = _as_list(boxes)
    has_scores = all(hasattr(box, "__len__") and len(box) > _SCORE for box in rows)
    return [float(box[_SCORE]) for box in rows] if has_scores else []


def _are_probabilities(values: list[float]) -> bool:
    return bool(values) and all(0 <= value <= 1 for value in values)


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value.tolist() if hasattr(value, "tolist") else value)


BUILT_IN: dict[str, Callable[..., Miner]] = {
    "Threshold": _threshold,
    "IBT": _ibt,
    "CrossEntropy": _cross_entropy,
    "Random": _random,
    "CloudOnly": lambda: lambda _: True,
    "EdgeOnly": lambda: lambda _: False,
}
