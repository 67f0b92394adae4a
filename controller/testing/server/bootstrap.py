"""Prepares the objects that a cluster starts with."""

from functools import lru_cache

import msgspec

from trimtab.controller.testing.server.catalog import Kind
from trimtab.controller.testing.server.documents import Json
from trimtab.controller.testing.server.refusals import invalid
from trimtab.controller.testing.server.schema.decoding import Decoder
from trimtab.controller.testing.server.validation.built_in import built_in_problems


@lru_cache(maxsize=256)
def decoded(kind: Kind, json: bytes) -> Json:
    """Cached, because a large CRD takes longer to read than a whole test takes to run."""
    obj: Json = Decoder().decode(msgspec.json.decode(json), kind.schema)
    if problems := list(built_in_problems(kind.name, obj, None)):
        raise ValueError(str(invalid(kind.name, obj["metadata"].get("name", ""), problems)))
    return obj
