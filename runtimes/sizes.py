"""Measures copies before they are made, so that a small object never becomes a large cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from trimtab.apis import Schema
from trimtab.apis.json_text import count_maps

# A model or a JSON value, and how many times it is copied.
Copies = Iterable[tuple[Any, int]]


@dataclass(frozen=True)
class Room:
    """A limit on bytes and on maps. As a model, even a short map takes nearly a kilobyte."""

    mib: int
    maps: int

    def problems(self, what: str, copies: Copies) -> Iterator[str]:
        """`what` starts with the path of a field, and names the copies."""
        size = maps = 0
        for value, times in copies:
            text = as_json(value)
            size, maps = size + times * len(text), maps + times * count_maps(text)
            if size > self.mib * 2**20:
                yield f"{what} would take more than {self.mib} MiB, which is the limit"
                return
            if maps > self.maps:
                yield f"{what} would hold more than {self.maps:,} maps, which is the limit"
                return


# More bytes than etcd stores, and the maps of a hundred large pods.
ONE_OBJECT = Room(2, 10_000)
ALL_CHILDREN = Room(16, 200_000)


def as_json(value: Any) -> bytes:
    return to_json(value.to_dict() if isinstance(value, Schema) else value)
