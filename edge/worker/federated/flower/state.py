"""A strategy's state between rounds. Flower has no call for it, so it is the strategy's attributes.

The file is a pickle, which must be read only after its seal has been checked.
"""

import importlib
import inspect
import os
import pickle
import random
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from flwr.serverapp import Grid

from trimtab.edge.worker.environment import say


def save(chain: Sequence[Any], more: Any, file: Path) -> None:
    """`chain` is a strategy and those that it wraps."""
    attributes = [
        {name: value for name, value in vars(each).items() if _is_state(name, value, chain)}
        for each in chain
    ]
    # Flower samples with Python's global generator, and draws its noise from numpy's.
    torch = sys.modules.get("torch")
    generators = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    with file.open("wb") as opened:
        pickle.dump((attributes, generators, more), opened, protocol=5)


def restore(chain: Sequence[Any], file: Path) -> Any:
    """Set the attributes of newly made strategies, and return the `more` that was saved."""
    with file.open("rb") as opened:
        attributes, (python, numpy, torch), more = pickle.load(opened)
    for strategy, own in zip(chain, attributes, strict=True):
        vars(strategy).update(own)
    random.setstate(python)
    np.random.set_state(numpy)
    if torch is not None:
        importlib.import_module("torch").set_rng_state(torch)
    return more


def _is_state(name: str, value: Any, chain: Sequence[Any]) -> bool:
    is_code = inspect.isroutine(value) or isinstance(value, partial | Grid)
    if is_code or any(value is each for each in chain):
        return False
    try:
        with Path(os.devnull).open("wb") as nowhere:
            pickle.dump(value, nowhere, protocol=5)
    except Exception as error:
        _say_once(f"a restart would make the strategy's {name} anew: it has no pickle ({error})")
        return False
    return True


_say_once = cache(say)
