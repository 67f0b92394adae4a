"""An object as the cache holds it: its JSON, and the few fields that the machinery reads."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import msgspec
from pydantic import ValidationError

from trimtab.apis.json_text import cut_below
from trimtab.apis.kinds import R
from trimtab.apis.schema import describe
from trimtab.controller.errors import ModelMismatch
from trimtab.controller.user_code import text_of

T = TypeVar("T")

# JSON is cut below this depth. No model reads that deep, so a cut object is never written back.
DEEPEST = 256
# No stored object has this resourceVersion, so an apply that names it can only create.
ABSENT = "1"
APPLIED_HASH = "trimtab.dev/applied-hash"
_APPLIED_HASH_BYTES = APPLIED_HASH.encode()

# An object's top-level fields, each as undecoded JSON.
Parts: TypeAlias = dict[str, msgspec.Raw]


class Key(NamedTuple):
    """Names an object. `namespace` is empty for a cluster-wide kind."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Owner(msgspec.Struct, rename="camel", frozen=True, gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Entry(msgspec.Struct, frozen=True, gc=False):
    """Immutable, so it is shared freely. Each reader decodes a model of its own."""

    key: Key
    uid: str
    resource_version: str
    generation: int
    labels: dict[str, str]
    owners: tuple[Owner, ...]
    deleting: bool
    # Without `managedFields`, which are often half of an object.
    json: bytes
    # By field manager, the fields that it applied. Kept only for objects that `ctx.apply` wrote.
    applied: dict[str, bytes] | None

    @property
    def controller(self) -> Owner | None:
        for owner in self.owners:
            if owner.controller:
                return owner
        return None

    def decode(self, kind: type[R]) -> R:
        return decode(kind, self.json)

    def to_dict(self) -> dict[str, Any]:
        return _read_object(self.json)

    def metadata(self) -> dict[str, Any]:
        return _read_object(_split(self.json)["metadata"])


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    owner_references: tuple[Owner, ...] | None = None
    deletion_timestamp: str | None = None


class _ManagedFields(msgspec.Struct, rename="camel"):
    manager: str = ""
    operation: str = ""
    subresource: str = ""
    fields_v1: msgspec.Raw = msgspec.Raw(b"{}")


def reader(shape: type[T]) -> Callable[[bytes], T]:
    """Reads JSON that holds stored objects. The server lets those nest deeper than Python can."""
    read = msgspec.json.Decoder(shape).decode

    def read_any_depth(json: bytes) -> T:
        try:
            return read(json)
        except RecursionError:
            return read(cut_below(bytes(json), DEEPEST))

    return read_any_depth


_read_object = reader(dict[str, Any])
_split = reader(Parts)
_encode = msgspec.json.Encoder().encode
_read_metadata = msgspec.json.Decoder(_Metadata).decode
_read_managed_fields = reader(list[_ManagedFields] | None)  # type: ignore[arg-type]


def read_entry(json: bytes) -> Entry:
    return entry_of(_split(json))


def entry_of(parts: Parts) -> Entry:
    """Skipping over JSON is most of the cost, so each part is parsed as few times as possible."""
    metadata = _split(parts.get("metadata", b"{}"))
    managed, applied = metadata.pop("managedFields", None), None
    slim_metadata = _encode(metadata)
    header = _read_metadata(slim_metadata)
    if managed and _APPLIED_HASH_BYTES in slim_metadata:
        applied = {
            each.manager: bytes(each.fields_v1)
            for each in _read_managed_fields(managed) or ()
            if each.operation == "Apply" and not each.subresource
        }
    # The copy gives back the room that the encoder reserved.
    slim = bytes(memoryview(_encode({**parts, "metadata": msgspec.Raw(slim_metadata)})))
    return Entry(
        Key(sys.intern(header.namespace), header.name),
        header.uid,
        header.resource_version,
        header.generation,
        header.labels or {},
        header.owner_references or (),
        header.deletion_timestamp is not None,
        slim,
        applied,
    )


def decode(kind: type[R], json: bytes) -> R:
    try:
        return kind.from_json(json)
    except Exception as error:
        # pydantic lets through what a model's own validator raises, unless it is a ValueError.
        why = describe(error) if isinstance(error, ValidationError) else text_of(error, typed=True)
        subject = f"{kind.resource_type.kind} {read_entry(json).key}"
        raise ModelMismatch(f"{subject} does not fit its model: {why}") from None


def has_reached(version: str, wanted: str) -> bool:
    """Whether one resourceVersion is at least another. Only numbers can be ordered."""
    if version.isdigit() and wanted.isdigit():
        return int(version) >= int(wanted)
    return version == wanted
