"""Each type survives its generated CRD on the real server, or is refused by its field's name."""

import contextlib
import dataclasses
import enum
import ipaddress
import re
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import uuid4

import pydantic
import pytest
from pydantic import BaseModel, Field, Secret, SecretBytes, SecretStr, create_model
from typing_extensions import TypedDict

from tests.controller.support import eventually, install
from trimtab.apis import (
    Atomic,
    Column,
    Duration,
    ListMap,
    ListSet,
    ObjectMeta,
    Resource,
    Rule,
    ScalePaths,
    Schema,
    crd,
    crd_rules,
)
from trimtab.controller import Client, Invalid, TrimtabError

GROUP = "round-trips.trimtab.dev"


class Level(enum.IntEnum):
    LOW = 1


class Login(BaseModel):
    pass_word: SecretStr


@dataclasses.dataclass
class Pair:
    pass_word: SecretStr


class Named(TypedDict):
    first_name: str
    pass_word: SecretStr


class Point(NamedTuple):
    x: int


class Frozen(Schema, atomic=True):
    model_config = {"frozen": True}
    x: int

    def __hash__(self):
        return self.x


class Port(Schema):
    name: str
    nick_name: str | None = None
    tags: list[str] = ["a"]


KEPT = [
    (SecretStr, SecretStr("swordfish")),
    (SecretBytes, SecretBytes(b"swordfish")),
    (Secret[int], Secret(7)),
    (Secret[date], Secret(date(2020, 1, 2))),
    (list[SecretStr], [SecretStr("a"), SecretStr("")]),
    (set[SecretStr], {SecretStr("a"), SecretStr("b")}),
    (dict[int, SecretStr | None], {1: SecretStr("a"), 2: None}),
    (Login, Login(pass_word="swordfish")),
    (Pair, Pair(SecretStr("swordfish"))),
    (list[int | None], [1, None]),
    (list[Literal["a", None]], ["a", None]),
    (list[Level | None], [None, Level.LOW]),
    (bytes, "é".encode()),
    (pydantic.Base64Bytes, b"/wA="),
    (pydantic.ByteSize, "1KiB"),
    (datetime, datetime(2020, 1, 2, 3, 4, 5, 6, UTC)),
    (pydantic.NaiveDatetime, datetime(2020, 1, 2, tzinfo=UTC).replace(tzinfo=None)),
    (date, date(2020, 1, 2)),
    (time, time(3, 4)),
    (Duration, "1h30m0.5s"),
    (list[Duration], [timedelta(microseconds=-7), "0", "1.5µs"]),
    (Annotated[SecretStr, pydantic.PlainSerializer(SecretStr.get_secret_value)], "shown"),
    (timedelta, timedelta(days=1, microseconds=5)),
    (pydantic.UUID4, uuid4()),
    (Path, Path("/a b")),
    (pydantic.AnyUrl, "mailto:a@example.com"),
    (pydantic.HttpUrl, "https://example.com/é?a=1#b"),
    (pydantic.IPvAnyAddress, "::1"),
    (ipaddress.IPv4Address, "10.0.0.1"),
    (ipaddress.IPv6Network, "fd00::/8"),
    (re.Pattern, "a(?=b)"),
    (pydantic.JsonValue, {"a": [None, 1.5]}),
    (Any, [1, {"a": None}]),
    (complex, 1 + 2j),
    (float, 1e300),
    (int, 2**63 - 1),
    (tuple[int, ...], (1, 2)),
    (frozenset[str], {"a", "b"}),
    (set[Frozen], {Frozen(x=1)}),
    (deque[int], [1]),
    (Counter[str], {"a": 2}),
    (OrderedDict[str, int], {"a": 1}),
    (dict[Level, bool], {Level.LOW: True}),
    (Named, {"pass_word": "swordfish", "first_name": "a"}),
    (pydantic.RootModel[list[SecretStr]], ["swordfish"]),
    (Annotated[list[Frozen], ListSet()], [Frozen(x=1)]),
    (Annotated[list[Port], ListMap("name")], [Port(name="a")]),
    (Annotated[str, Field(pattern=r"^\(\?=\\1$")], r"(?=\1"),
]


def kind_with(annotation, default=None, **options):
    fields = {"the_field": (annotation, default)}
    arguments = {"group": GROUP, "version": "v1"} | options
    return create_model("Thing", __base__=Resource, __cls_kwargs__=arguments, **fields)


async def test_what_is_accepted_is_read_back_as_it_was_written(control_plane):
    fields = {f"field_{i}": (annotation, ...) for i, (annotation, _) in enumerate(KEPT)}
    fields["fallback"] = (SecretStr, SecretStr("changeme"))
    arguments = {"group": GROUP, "version": "v1"}
    kind = create_model("Sample", __base__=Resource, __cls_kwargs__=arguments, **fields)
    values = {f"field_{i}": value for i, (_, value) in enumerate(KEPT)}
    sent = kind(metadata=ObjectMeta(name="a"), **values)
    async with Client(control_plane.kubeconfig) as client:
        await install(client, kind)
        read = await client.update(await client.create(sent))
    assert {name: getattr(read, name) for name in fields} == {
        name: getattr(sent, name) for name in fields
    }
    assert "swordfish" not in f"{read!r} {read.model_dump_json()}"


@pytest.mark.parametrize(
    ("annotation", "default"),
    [
        (pydantic.Json[list[int]], None),
        (Decimal, None),
        (Point, None),
        (Callable[[], int], None),
        (type[int], None),
        (Iterable[int], None),
        (None, None),
        (int, Field(0, exclude=True)),
        (int, Field(0, validation_alias="other")),
        (int, Field(0, serialization_alias="theField", validation_alias="other")),
    ],
)
def test_what_would_be_lost_is_refused_by_name(annotation, default):
    with pytest.raises(TypeError, match=r"Thing\.theField"):
        crd(kind_with(annotation, default))


@pytest.mark.parametrize(
    ("annotation", "options", "problem"),
    [
        (Annotated[list[Port], ListMap("nickName")], {}, "theField: .* required or have a default"),
        (Annotated[list[Port], ListMap("nick_name")], {}, "theField: .* as on the wire"),
        (Annotated[list[Port], ListMap("tags")], {}, "theField: .* must be a scalar"),
        (Annotated[list[Port], ListMap()], {}, "theField: a ListMap needs keys"),
        (Annotated[list[Port], ListMap("name", "name")], {}, "theField: .* only once"),
        (Annotated[list[str], ListMap("name")], {}, "theField: its items have no field"),
        (Annotated[Port, ListMap("name")], {}, "theField: .* for a list"),
        (Annotated[list[Port], ListSet()], {}, "theField: .* scalars"),
        (Annotated[list[int | None], ListSet()], {}, "theField: .* cannot be None"),
        (Annotated[list[str], Atomic()], {}, "theField: Atomic is for"),
        (Annotated[int, Rule(" ")], {}, "theField: a Rule needs"),
        (Annotated[int, Rule("self > 0", message="a\nb")], {}, "theField: .* one line"),
        (list[Annotated[int, Rule("self == oldSelf")]], {}, r"theField\[\*\]: .* oldSelf"),
        (Annotated[str, Field(pattern=re.compile("a(?!b)"))], {}, "theField: .* lookarounds"),
        (Annotated[str, Field(pattern=re.compile(r"(a)\1"))], {}, "theField: .* backreferences"),
        (int, {"short_names": ["T"]}, "'T' must be lower-case"),
        (int, {"columns": [Column("Size", "spec.size")]}, "Size must start with a dot"),
        (int, {"scale": ScalePaths(spec=".size")}, "the scale's paths"),
    ],
)
async def test_a_crd_that_the_server_refuses_is_refused_early(
    annotation, options, problem, control_plane, monkeypatch
):
    kind = kind_with(annotation, **options)
    with pytest.raises(TypeError, match=problem):
        crd(kind)
    for check in ("kind_problems", "schema_problems"):
        monkeypatch.setattr(crd_rules, check, lambda *_: ())
    async with Client(control_plane.kubeconfig) as client:
        with pytest.raises(Invalid):
            await client.create(crd(kind), dry_run=True)


class Reshaped(Schema):
    keys: list[SecretStr]

    @pydantic.field_serializer("keys")
    def _nested(self, keys):
        return {"all": keys}


def test_a_secret_that_cannot_be_written_is_refused_by_name():
    with pytest.raises(TypeError, match=r"Reshaped\.keys\.all would be stored as asterisks"):
        Reshaped(keys=["a"]).to_dict()
    with pytest.raises(TypeError, match=r"Thing\.theField: its keys are secrets"):
        crd(kind_with(dict[SecretStr, int]))


def test_a_secrets_own_serializer_and_plain_asterisks_are_kept():
    class Sealed(Schema):
        key: Annotated[SecretStr, pydantic.PlainSerializer(lambda e: e.get_secret_value()[::-1])]
        rule: str

    assert Sealed(key="ab", rule="*" * 10).to_dict() == {"key": "ba", "rule": "*" * 10}


# The right side is what Go's time.ParseDuration and String give.
@pytest.mark.parametrize(
    ("given", "written"),
    [
        *(("90m", "1h30m0s"), ("0", "0s"), ("+60s", "1m0s"), ("-1.5h", "-1h30m0s")),
        *((".25s", "250ms"), ("1500us", "1.5ms"), ("3000ns", "3µs"), ("1s1us", "1.000001s")),
        *(("2160h", "2160h0m0s"), ("1.m", "1m0s"), ("10s", "10s"), ("1m1ms", "1m0.001s")),
    ],
)
def test_a_duration_is_written_as_go_writes_it(given, written):
    assert kind_with(Duration)(the_field=given).to_dict()["theField"] == written


async def test_the_model_and_the_server_refuse_the_same_durations(control_plane):
    kind = kind_with(Duration, timedelta(minutes=5), kind="Timed")
    async with Client(control_plane.kubeconfig) as client:
        await install(client, kind)
        made = await client.create(kind(metadata=ObjectMeta(name="a")))
        assert made.to_dict()["theField"] == "5m0s"
        for wrong in ("1d", "5", "", "1 h", "PT5M", "-", ".s", "1h\n", 5):
            with pytest.raises(pydantic.ValidationError, match="such as 90s"):
                kind(the_field=wrong)
            with pytest.raises(Invalid):
                await client.patch(made, {"theField": wrong})
    with pytest.raises(pydantic.ValidationError, match="292 years"):
        kind(the_field="9999999h")


class Base(Schema):
    time_out: int = 1
    """Seconds to wait.

    Zero is for ever.
    """


async def test_kubectl_explain_shows_attribute_docstrings(control_plane):
    class Spec(Base):
        port: Port | None = None
        """Where it listens."""
        size: int = Field(1, description="The field's own.")
        """Not this."""

    async with Client(control_plane.kubeconfig) as client:
        await install(client, kind_with(Spec, kind="Explained"))

    def explained():
        with contextlib.suppress(TrimtabError):
            return control_plane.kubectl("explain", "explaineds.theField")

    # The server publishes a schema a moment after it serves the kind.
    text = " ".join((await eventually(explained)).split())
    for wanted in ("Seconds to wait. Zero is for ever.", "Where it listens.", "The field's own."):
        assert wanted in text
