"""Nothing that is read or raised ends more than its own run."""

import asyncio
import json
import os
import random
from contextlib import aclosing
from decimal import Decimal
from typing import Any

import pytest
import structlog
from pydantic import field_validator

from tests.controller.support import (
    GROUP,
    Widget,
    WidgetStatus,
    event_about,
    eventually,
    free_address,
    has_note,
    install_on,
    logged,
    widget,
)
from trimtab.apis import ObjectMeta, PartialObjectMetadata, Resource, Schema
from trimtab.apis.apps.v1 import ControllerRevision
from trimtab.apis.json_text import cut_below
from trimtab.controller import (
    ApiError,
    Controller,
    Denied,
    ExponentialBackoff,
    Informer,
    Key,
    ModelMismatch,
    Mutator,
    Result,
    TerminalError,
    Validator,
    Watch,
)

NOT_UTF8 = os.fsdecode(b"caf\xe9.csv")


class Loose(Resource, group=GROUP, version="v1"):
    spec: dict[str, Any] = {}
    status: WidgetStatus | None = None


class Counts(Schema):
    count: int = 0
    items: list[WidgetStatus] = []

    @field_validator("count")
    @classmethod
    def _divides(cls, count):
        return 1 // count


class Strict(Loose):
    spec: Counts = Counts()


# A spec that Strict cannot read, and what is said of it.
UNFIT = {
    "too deep for Python": ('{"x": ' + "[" * 9000 + "]" * 9000 + "}", "more than 200 deep"),
    "deep maps": ('{"x":' * 1500 + "1" + "}" * 1500, "more than 200 deep"),
    "nearly too deep for Python": ('{"x": ' + "[" * 930 + "]" * 930 + "}", "more than 200 deep"),
    "too deep for a model": ('{"x": ' + "[" * 210 + "]" * 210 + "}", "more than 200 deep"),
    "wide": (json.dumps({"items": [{}] * 60_000}), "more than 50,000 maps"),
    "all wrong": (json.dumps({"items": [1] * 60_000}), "60,000 of its fields are wrong"),
    "wrong type": ('{"count": "many"}', "spec.count"),
    "a validator breaks": ('{"count": 0}', "ZeroDivisionError"),
}


@pytest.fixture(scope="module", autouse=True)
def _served(plane):
    install_on(plane, Loose)


@pytest.fixture
def store(plane, client, tmp_path):
    """Stores JSON text as it is, which no client in Python could encode."""

    async def store(name, spec="{}", kind=Loose, **metadata):
        own, path = kind.resource_type, tmp_path / "object.json"
        head = {"apiVersion": own.api_version, "kind": own.kind}
        body = '"spec":' if kind is Loose else '"revision":1,"data":'
        if found := await client.find(PartialObjectMetadata.of(kind), name):
            metadata["resourceVersion"] = found.metadata.resource_version
        head["metadata"] = {"name": name, **metadata}
        path.write_text(f"{json.dumps(head)[:-1]},{body}{spec}}}")
        url = f"/apis/{own.api_version}/namespaces/{client.namespace}/{own.plural}"
        verb, url = ("replace", f"{url}/{name}") if found else ("create", url)
        await asyncio.to_thread(plane.kubectl, verb, "--raw", url, "-f", str(path))

    return store


async def serve(obj, ctx):
    obj.status = WidgetStatus(note="served")


def named(name, kind=Loose):
    return kind(metadata=ObjectMeta(name=name))


@pytest.mark.parametrize("case", UNFIT)
async def test_an_unfit_object_is_set_aside_and_can_be_deleted(case, client, manager, store):
    (spec, why), cleaned = UNFIT[case], []

    async def finalize(obj, ctx):
        cleaned.append(obj.name)

    controller = Controller(Strict, serve, finalize=finalize, finalizer="example.com/hold")
    await store("listed", spec, finalizers=["example.com/hold"])
    async with manager(controller):
        await store("watched", spec)
        await store("z")
        await client.wait_for(Loose, "z", has_note("served"))
        for name in ("listed", "watched"):
            assert why in (await event_about(client, name, "ModelMismatch")).message
        assert [each.name for each in await client.list(Strict)] == ["z"]
        with pytest.raises(ModelMismatch, match=why):
            await client.get(Strict, "listed")
        await client.delete(named("listed"))
        await client.wait_until_gone(Strict, "listed")
        if "deep" in case:
            assert cleaned == ["listed"]
        else:
            assert why in (await event_about(client, "listed", "NotFinalized")).message
            assert cleaned == []


async def test_the_deepest_object_that_fits_is_served(client, manager, store):
    await store("a", '{"x": ' + "[" * 195 + "]" * 195 + "}")
    async with manager(Controller(Loose, serve)):
        await client.wait_for(Loose, "a", has_note("served"))


async def test_a_deep_object_of_a_built_in_kind_hides_no_other(client, store, logs):
    await store("deep", UNFIT["too deep for Python"][0], ControllerRevision)
    await store("fine", kind=ControllerRevision)
    async with Informer(client, ControllerRevision, namespace=client.namespace) as revisions:
        assert [each.name for each in revisions.list() + revisions.list()] == ["fine", "fine"]
    [line] = logged(logs, "set aside")
    assert f"ControllerRevision {client.namespace}/deep" in line["error"]


async def test_watchers_see_only_the_states_that_fit(client, store):
    deep, handled = UNFIT["too deep for Python"][0], []
    await store("never", deep)
    await store("a", '{"n": 1}')
    async with (
        Informer(client, Loose, namespace=client.namespace) as informer,
        aclosing(client.watch(Loose)) as watch,
    ):
        informer.subscribe(lambda *pair: handled.append([o and o.spec["n"] for o in pair]))
        events = [await anext(watch)]
        for spec in (deep, '{"n": 2}', deep):
            await store("a", spec)
        await client.delete(named("never"))
        await client.delete(named("a"))
        events += [await anext(watch), await anext(watch)]
        await eventually(lambda: len(handled) == 3)
    seen = [(each.type, each.object.spec["n"]) for each in events]
    assert seen == [("ADDED", 1), ("MODIFIED", 2), ("DELETED", 2)]
    assert handled == [[None, 1], [1, 2], [2, None]]


def test_cutting_keeps_all_that_lies_above():
    def value(dice, depth):
        if depth == 0 or dice.random() < 0.2:
            return dice.choice([1, None, "", '"[{', "\\", '\\"]', "}é"])
        items = [value(dice, depth - 1) for _ in range(dice.randrange(4))]
        return items if dice.random() < 0.5 else {f'{n}"[': v for n, v in enumerate(items)}

    def cut(value, levels):
        if isinstance(value, list):
            return [cut(each, levels - 1) for each in value if levels]
        if isinstance(value, dict):
            return {key: cut(each, levels - 1) for key, each in value.items() if levels}
        return value

    for seed in range(300):
        whole, levels = value(random.Random(seed), 6), seed % 6
        assert json.loads(cut_below(json.dumps(whole).encode(), levels)) == cut(whole, levels)


def test_neither_text_nor_managed_fields_count_as_maps():
    owned = {f'k:{{"name":"{n}"}}': {".": {}, "f:name": {}} for n in range(30_000)}
    metadata = {"managedFields": [{"fieldsV1": owned}], "annotations": {"a": "{}" * 60_000}}
    assert len(Loose.from_dict({"metadata": metadata}).metadata.annotations["a"]) == 120_000


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit

    __repr__ = __str__


class UnprintableTerminal(Unprintable, TerminalError):
    pass


def own_cause():
    error = ValueError("no")
    error.__cause__ = error
    return error


def group_that_causes_its_member():
    group = ExceptionGroup("all", [member := ValueError("no")])
    member.__cause__ = group
    return group


def long_chain():
    error = ValueError("first")
    for _ in range(3000):
        error, error.__cause__ = ValueError("next"), error
    return error


ERRORS = {
    "own cause": own_cause,
    "cycle through a group": group_that_causes_its_member,
    "long chain": long_chain,
    "not UTF-8": lambda: OSError(NOT_UTF8),
    "terminal and not UTF-8": lambda: TerminalError(NOT_UTF8),
    "denied and not UTF-8": lambda: Denied(NOT_UTF8),
    "unprintable": Unprintable,
    "terminal and unprintable": UnprintableTerminal,
    "SystemExit": SystemExit,
    "KeyboardInterrupt": KeyboardInterrupt,
    "GeneratorExit": GeneratorExit,
    "CancelledError": asyncio.CancelledError,
    "StopIteration": StopIteration,
    "StopAsyncIteration": StopAsyncIteration,
}


@pytest.fixture
def real_logs():
    """structlog as it comes, which renders with rich and prints to a strict stream."""
    before, was_configured = structlog.get_config().copy(), structlog.is_configured()
    structlog.reset_defaults()
    yield
    if was_configured:
        structlog.configure(**before)


@pytest.mark.parametrize("case", ERRORS)
async def test_no_error_of_a_users_function_ends_more_than_its_call(case, client, manager, logs):
    failed = set()

    def fail(where, obj=None):
        if obj is None or obj.name == "bad":
            failed.add(where)
            raise ERRORS[case]()
        return []

    async def reconcile(obj, ctx):
        await ctx.client.list(Widget, fields={"odd": "x"})
        obj.status = WidgetStatus(note=f"size {obj.spec.size}")
        fail("reconcile", obj)

    async def finalize(obj, ctx):
        fail("finalize", obj)

    async def source():
        yield fail("source")

    controller = Controller(
        Watch(
            Widget,
            when=lambda old, new: fail("predicate", new) == [],
            indexes={"odd": lambda obj: fail("index", obj)},
        ),
        reconcile,
        finalize=finalize,
        watches=[Watch(Widget, keys=lambda obj: fail("mapper", obj))],
        sources=[source],
        workers=1,
    )
    async with manager(controller), Informer(client, Widget, namespace=client.namespace) as all_:
        all_.subscribe(lambda old, new: fail("handler", new or old))
        await client.create(widget("bad"))
        await eventually(lambda: "reconcile" in failed)
        await client.delete(widget("bad"))
        await eventually(lambda: len(failed) == 7)
        await client.create(widget("good"))
        await client.wait_for(Widget, "good", has_note("size 1"))
        await eventually(lambda: all_.find(Key(client.namespace, "good")))


@pytest.mark.parametrize("case", ["own cause", "cycle through a group", "not UTF-8", "unprintable"])
async def test_such_errors_pass_through_structlogs_own_renderer(case, client, manager, real_logs):
    async def reconcile(obj, ctx):
        obj.status = WidgetStatus(note="served")
        if obj.name == "bad":
            raise ERRORS[case]()

    structlog.configure()
    once = {"workers": 1, "rate_limiter": lambda: ExponentialBackoff(1000, 1000)}
    async with manager(Controller(Widget, reconcile, **once)):
        for name in ("bad", "good"):
            await client.create(widget(name))
            await client.wait_for(Widget, name, has_note("served"))


async def test_odd_results_end_no_more_than_their_call(client, manager):
    class NoTruth:
        def __bool__(self):
            raise ValueError("ambiguous")

    class BrokenLimiter:
        def delay(self, key, failures, now):
            raise OverflowError

    async def reconcile(obj, ctx):
        await ctx.client.list(Widget, fields={"odd": "x"})
        obj.status = WidgetStatus(note="served")
        obj.set_condition("Read", False, "Unreadable", NOT_UTF8)
        ctx.event(object() if obj.name == "a" else "Unreadable", NOT_UTF8)
        if obj.name == "b":
            raise RuntimeError("for the limiter")
        return Result(requeue_after=Decimal(5))

    controller = Controller(
        Watch(Widget, when=lambda old, new: NoTruth(), indexes={"odd": lambda obj: [[]]}),
        reconcile,
        watches=[Watch(Widget, keys=lambda obj: [(NOT_UTF8, NOT_UTF8), None])],
        rate_limiter=BrokenLimiter,
        workers=1,
    )
    async with manager(controller):
        for name in "abc":
            await client.create(widget(name))
            served = await client.wait_for(Widget, name, has_note("served"))
        assert served.condition("Read").message == "caf\\udce9.csv"
        assert (await event_about(client, "c", "Unreadable")).message == "caf\\udce9.csv"


async def test_webhooks_outlive_what_they_read_and_raise(client, manager, store, logs):
    async def check(obj, admission):
        admission.warn(NOT_UTF8)
        if case := obj.spec.get("raise"):
            raise ERRORS[case]()

    async def refusal(spec):
        try:
            await client.create(Loose(metadata=ObjectMeta(name="a"), spec=spec), dry_run=True)
        except ApiError as error:
            return str(error)
        return ""

    deep, address = UNFIT["too deep for Python"][0], free_address()
    await store("old", deep, finalizers=["example.com/hold"])
    everything = ["CREATE", "UPDATE", "DELETE"]
    hooks = Validator(Loose, check, operations=everything), Mutator(Loose, check)
    made = manager(*hooks, webhook_address=address, webhook_url=f"https://{address}")
    for obj in made.manifests():
        if obj.kind.endswith("WebhookConfiguration"):
            await client.apply(obj, force=True)
    async with made:

        async def is_called():
            return "caf\\udce9.csv" in await refusal({"raise": "denied and not UTF-8"})

        await eventually(is_called)
        for case in ERRORS:
            assert "denied the request" in await refusal({"raise": case}), case
        with pytest.raises(Exception, match="more than 200 deep"):
            await store("new", deep)
        await client.delete(named("old"))
        await client.patch(
            named("old", PartialObjectMetadata.of(Loose)), {"metadata": {"finalizers": []}}
        )
        await client.wait_until_gone(Loose, "old")
        assert await refusal({}) == ""
