"""Resource amounts such as `500m` and `1.5Gi`, with exact arithmetic."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from functools import total_ordering
from typing import Any

from pydantic_core import CoreSchema, core_schema

_BINARY = {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
}
_SUFFIXES = _BINARY | _DECIMAL
_NANO = _DECIMAL["n"]
# Three digits of exponent are past any real amount, and keep `1e999999999` from eating memory.
_PATTERN = (
    r"^([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,3}))?$"
)
# Possessive quantifiers scan a long number only once. The server does not accept them in a CRD.
_SYNTAX = re.compile(_PATTERN.replace("[0-9]+", "[0-9]++"))
_LONGEST = 4000


@total_ordering
class Quantity:
    """An amount that keeps its spelling but compares by value: `0.5` equals `500m`.

    Like the server, it rounds what is finer than a billionth away from zero. Models also take a
    plain string or number where they declare a `Quantity`.
    """

    __slots__ = ("_text", "_value")

    def __init__(self, amount: "str | int | float | Decimal | Quantity") -> None:
        self._text = str(amount).strip()
        self._value: Fraction | None = None
        if len(self._text) > _LONGEST:
            raise ValueError(f"a quantity has at most {_LONGEST} characters")
        if not _SYNTAX.match(self._text):
            raise ValueError(f"{amount!r} is not a quantity, such as 2, 500m or 1.5Gi")

    @property
    def value(self) -> Fraction:
        """The exact amount, in cores, bytes or pieces."""
        if self._value is None:
            match = _SYNTAX.match(self._text)
            assert match
            number, suffix, exponent = match.groups("")
            scale = _SUFFIXES[suffix] * Fraction(10) ** int(exponent or 0)
            self._value = _to_billionths(Fraction(Decimal(number)) * scale)
        return self._value

    def __int__(self) -> int:
        """Rounded away from zero, as Kubernetes counts: `int(Quantity("100m"))` is 1."""
        return _away_from_zero(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Quantity({self._text!r})"

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        return self.value == (other.value if isinstance(other, Quantity) else other)

    def __lt__(self, other: "Quantity | int") -> bool:
        return self.value < Quantity(other).value

    def __add__(self, other: "Quantity | int") -> "Quantity":
        other = Quantity(other)
        return (self or other)._spell(self.value + other.value)

    __radd__ = __add__

    def __sub__(self, other: "Quantity | int") -> "Quantity":
        return self + Quantity(other) * -1

    def __mul__(self, factor: int | Fraction) -> "Quantity":
        return self._spell(_to_billionths(self.value * factor))

    __rmul__ = __mul__

    def _spell(self, value: Fraction) -> "Quantity":
        """`value` with the largest suffix that leaves a whole number, binary if `self` is."""
        suffixes = [*reversed(_BINARY), ""] if self._text.endswith("i") else []
        for suffix in [*suffixes, *reversed(_DECIMAL)]:
            if value and (number := value / _SUFFIXES[suffix]).denominator == 1:
                return Quantity(f"{number}{suffix}")
        return Quantity(0)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        as_text = core_schema.plain_serializer_function_ser_schema(str, when_used="json")
        return core_schema.no_info_plain_validator_function(cls, serialization=as_text)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> dict[str, Any]:
        return {"anyOf": [{"type": "integer"}, {"type": "string"}], "pattern": _PATTERN}


def _away_from_zero(value: Fraction) -> int:
    return math.ceil(value) if value > 0 else math.floor(value)


def _to_billionths(value: Fraction) -> Fraction:
    return _away_from_zero(value / _NANO) * _NANO
