"""The values that a parameter may take, and where each lies for a sampler."""

import math
from collections.abc import Iterator
from decimal import Decimal
from statistics import NormalDist
from typing import TypeAlias

from trimtab.apis.katib.v1beta1 import Parameter
from trimtab.plugins.metrics.lines import is_number

Position: TypeAlias = int | float

# As in Katib, the bounds lie three standard deviations from the middle.
_BELL = NormalDist(0.5, 1 / 6)
_TAIL = _BELL.cdf(0)
_MOST_STEPS = 2**53


def problems(parameter: Parameter) -> Iterator[str]:
    """Why the parameter is invalid. Each problem starts with a field of `feasibleSpace`."""
    space, kind = parameter.feasible_space, parameter.parameter_type
    bounds = {"min": space.min, "max": space.max} | ({"step": space.step} if space.step else {})
    if kind in ("discrete", "categorical"):
        if not space.choices or any(bounds.values()):
            yield f"list: a {kind} parameter needs it, and has no min, max or step"
        return
    if space.choices:
        yield f"list: not for a parameter of type {kind}"
    wrong = [
        field
        for field, text in bounds.items()
        if not (text and is_number(text) and (kind == "double" or float(text).is_integer()))
    ]
    for field in wrong:
        yield f"{field}: must be {'a whole' if kind == 'int' else 'a'} number"
    if wrong:
        return
    least, most = float(space.min or 0), float(space.max or 0)
    step = float(space.step) if space.step else 1 if kind == "int" else None
    if least > most or not math.isfinite(most - least):
        yield "min: must not be above max, nor immensely below"
    elif step is not None and (step <= 0 or (most - least) / step > _MOST_STEPS):
        yield "step: must be above 0, and give at most 2^53 values"
    if (space.distribution or "").startswith("log") and least <= 0:
        yield f"min: must be above 0 for {space.distribution}"


class Axis:
    """One parameter. A position is an index below `size` if `is_counted`, or else from 0 to 1."""

    def __init__(self, parameter: Parameter, *, ignores_distribution: bool = False) -> None:
        space, self.name = parameter.feasible_space, parameter.name
        self.choices = list(dict.fromkeys(space.choices))
        self._is_int = parameter.parameter_type == "int"
        # Decimal, so that steps of 0.1 give 0.3 and not 0.30000000000000004.
        self._least, self._most = Decimal(space.min or 0), Decimal(space.max or 0)
        is_stepped = space.step or self._is_int or self._least == self._most
        self._step = Decimal(space.step or 1) if is_stepped else None
        shape = "" if ignores_distribution or self.choices else (space.distribution or "").lower()
        self._is_log, self._is_bell = shape.startswith("log"), shape.endswith("normal")
        self._bounds = float(self._least), float(self._most)
        self._low, self._high = map(self._scaled, self._bounds)
        steps = int((self._most - self._least) / self._step) + 1 if self._step else None
        self.size = len(self.choices) or steps
        """How many values there are, if they can be counted."""
        self.is_counted = self.size == 1 or bool(self.size and shape in ("", "uniform"))

    def text(self, position: Position) -> str:
        if self.choices:
            return self.choices[int(position)]
        if self.is_counted:
            return self._stepped(int(position))
        share = _BELL.inv_cdf(_TAIL + position * (1 - 2 * _TAIL)) if self._is_bell else position
        value = self._low + share * (self._high - self._low)
        value = math.exp(value) if self._is_log else value
        value = min(max(value, self._bounds[0]), self._bounds[1])
        if self._step and self.size:
            return self._stepped(min(self._index(Decimal(value)), self.size - 1))
        return repr(value)

    def position(self, text: str) -> Position | None:
        """The position of a value, or `None` for a value that is not on this axis."""
        if self.choices:
            return self.choices.index(text) if text in self.choices else None
        if not (is_number(text) and self._bounds[0] <= (value := float(text)) <= self._bounds[1]):
            return None
        if self.is_counted and self.size:
            return min(self._index(Decimal(text)), self.size - 1)
        share = (self._scaled(value) - self._low) / ((self._high - self._low) or 1)
        quantile = (_BELL.cdf(share) - _TAIL) / (1 - 2 * _TAIL) if self._is_bell else share
        return min(max(quantile, 0), 1)

    def _scaled(self, value: float) -> float:
        return math.log(value) if self._is_log else value

    def _index(self, value: Decimal) -> int:
        return round((value - self._least) / (self._step or 1))

    def _stepped(self, index: int) -> str:
        value = self._least + index * (self._step or 0)
        return str(int(value)) if self._is_int else repr(float(value))
