"""Which requests reach a webhook, and how often. Each case is on the fake and a real server."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.controller.support import Widget, eventually, free_address, widget
from trimtab.apis.core.v1 import Namespace
from trimtab.controller import (
    ApiError,
    BadRequest,
    Denied,
    Forbidden,
    Mutator,
    ServerError,
    Validator,
)
from trimtab.controller.testing import FakeCluster


async def refuses(obj, admission):
    raise Denied("seen")


async def outcome(client, obj):
    try:
        return await client.create(obj, dry_run=True)
    except ApiError as error:
        return error


@pytest.fixture(params=["fake", "real"])
def serving(request, client, manager):
    """Yields a client once the server calls the hooks."""

    @asynccontextmanager
    async def on_the_fake(*hooks):
        async with FakeCluster(*hooks) as cluster:
            yield cluster.client

    @asynccontextmanager
    async def on_the_server(*hooks):
        async def probe(obj, admission):
            raise Denied("probed")

        async def is_called():
            return "probed" in str(await outcome(client, widget(labels={"probe": ""})))

        address, last = free_address(), type(hooks[0])(Widget, probe, labels="probe")
        made = manager(last, *hooks, webhook_address=address, webhook_url=f"https://{address}")
        [configuration] = [e for e in made.manifests() if e.kind.endswith("WebhookConfiguration")]
        await client.apply(configuration)
        async with made:
            await eventually(is_called)
            yield client

    return on_the_fake if request.param == "fake" else on_the_server


async def test_namespace_labels(serving):
    async with serving(Validator(Widget, refuses, namespace_labels="tier in (a,b)")) as client:
        assert isinstance(await outcome(client, widget()), Widget)
        namespace = await client.get(Namespace, client.namespace)
        await client.patch(namespace, {"metadata": {"labels": {"tier": "b"}}})

        async def is_refused():
            return isinstance(await outcome(client, widget()), Forbidden)

        await eventually(is_refused)


async def test_match_conditions(serving):
    conditions = {
        "has-source": "object.spec.source == 'a'",
        "large": "object.spec.size > 5 && oldObject == null && request.operation == 'CREATE'",
    }
    async with serving(Validator(Widget, refuses, match_conditions=conditions)) as client:
        assert "seen" in str(await outcome(client, widget(size=6, source="a")))
        for unseen in (widget(size=6, source="b"), widget(size=5, source="a"), widget(size=5)):
            assert isinstance(await outcome(client, unseen), Widget)
        unreadable = await outcome(client, widget(size=6))
        assert (type(unreadable), "no such key" in str(unreadable)) == (Forbidden, True)


async def test_a_timeout_refuses_unless_it_fails_open(serving):
    release = asyncio.Event()

    async def hangs(obj, admission):
        await release.wait()

    closed = Validator(Widget, hangs, name="closed", labels="closed", timeout=1)
    async with serving(closed, Validator(Widget, hangs, timeout=1, fail_open=True)) as client:
        admitted, refused = await asyncio.gather(
            outcome(client, widget()), outcome(client, widget(labels={"closed": ""}))
        )
        release.set()
    assert (type(admitted), type(refused)) == (Widget, ServerError)
    assert 'failed calling webhook "closed.' in str(refused)


@pytest.mark.parametrize(("reinvoke", "source"), [(True, "size 2"), (False, "size 1")])
async def test_reinvocation(serving, reinvoke, source):
    async def describes(obj, admission):
        obj.spec.source = f"size {obj.spec.size}"

    async def grows(obj, admission):
        obj.spec.size = 2

    hooks = Mutator(Widget, describes, reinvoke=reinvoke), Mutator(Widget, grows)
    async with serving(*hooks) as client:
        assert (await outcome(client, widget())).spec.source == source


async def test_the_fake_names_a_condition_that_it_cannot_evaluate():
    conditions = {"may-not": "!authorizer.path('/x').check('get').allowed()"}
    async with FakeCluster(Validator(Widget, refuses, match_conditions=conditions)) as cluster:
        with pytest.raises(BadRequest, match="does not imitate the match condition may-not"):
            await cluster.client.create(widget())


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"timeout": 31}, "from 1 to 30"),
        ({"timeout": 0.5}, "whole number"),
        ({"match_conditions": ["true"]}, "maps up to 64 names"),
        ({"match_conditions": {"a": " "}}, "has no expression"),
        ({"reinvoke": False}, "is for a Mutator"),
    ],
)
def test_wrong_options_are_refused_where_they_are_written(options, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        Validator(Widget, refuses, **options)
