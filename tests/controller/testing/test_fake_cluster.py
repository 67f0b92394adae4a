"""Running controllers on the fake: settling, time, errors, RBAC, and what a test can ask of it."""

import asyncio
from datetime import timedelta

import pytest

from tests.controller import support
from tests.controller.testing.widgets import Widget, WidgetSpec, WidgetStatus, widget, widgets
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Event, Secret
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import (
    AlreadyExists,
    Conflict,
    ConnectionFailed,
    Controller,
    Forbidden,
    KindNotServed,
    Manager,
    NotFound,
    Result,
    ServerError,
    TerminalError,
    TooManyRequests,
)
from trimtab.controller.testing import FakeCluster, RecordedRequest


def config_map(name="a", **data):
    return ConfigMap(metadata=ObjectMeta(name=name), data=data)


def writes(cluster):
    return [f"{each.verb} {each.resource}" for each in cluster.requests("manager") if each.is_write]


def ticking(moments, seconds):
    async def reconcile(widget, ctx):
        moments.append(ctx.now())
        return Result(requeue_after=seconds)

    return Controller(Widget, reconcile, resync=None)


def raising(*errors):
    """Raises each in turn, and then writes a status."""
    left = list(errors)

    async def reconcile(widget, ctx):
        if left:
            raise left.pop(0)
        widget.status = WidgetStatus(size=1)

    return Controller(Widget, reconcile)


async def test_widget_gets_its_config_map():
    async with FakeCluster(widgets) as cluster:
        await cluster.client.create(Widget(metadata=ObjectMeta(name="a"), spec=WidgetSpec(size=2)))
        await cluster.settle()
        assert (await cluster.client.get(ConfigMap, "a")).data == {"size": "2"}


async def test_settling_follows_a_chain_of_controllers_to_its_end(fake_cluster):
    async def seal(source, ctx):
        await ctx.apply(Secret(metadata=ObjectMeta(name=source.name), string_data=source.data))

    cluster = await fake_cluster(widgets, Controller(ConfigMap, seal, owns=[Secret]))
    began = cluster.now()
    for number in range(20):
        await cluster.client.create(widget(f"w{number}"))
    await cluster.settle()
    assert len(await cluster.client.list(Secret)) == 20
    assert cluster.now() == began


async def test_settling_waits_for_work_in_a_thread_and_for_events(fake_cluster):
    async def reconcile(widget, ctx):
        ctx.event("Measured", await asyncio.to_thread(str, 1))

    cluster = await fake_cluster(Controller(Widget, reconcile))
    await cluster.client.create(widget())
    await cluster.settle()
    assert [(e.reason, e.message) for e in await cluster.client.list(Event)] == [("Measured", "1")]


async def test_advancing_runs_each_requeue_at_its_own_moment(fake_cluster):
    moments = []
    cluster = await fake_cluster(ticking(moments, 3600))
    began = cluster.now()
    await cluster.client.create(widget())
    await cluster.settle()
    await cluster.advance(3599)
    assert moments == [began]
    await cluster.advance(2 * 3600 + 1)
    assert moments == [began + timedelta(hours=hours) for hours in range(4)]
    assert (await cluster.client.create(widget("b"))).metadata.creation_timestamp == moments[3]


@pytest.mark.parametrize("seconds", [-1, float("inf"), float("nan")])
async def test_time_only_moves_forward(fake_cluster, seconds):
    with pytest.raises(ValueError, match="time cannot advance"):
        await (await fake_cluster()).advance(seconds)


async def test_a_wait_spends_virtual_time(fake_cluster):
    async def reconcile(widget, ctx):
        age = ctx.now() - widget.metadata.creation_timestamp
        widget.status = WidgetStatus(size=age // timedelta(hours=1))
        return Result(requeue_after=3600)

    cluster = await fake_cluster(Controller(Widget, reconcile))
    client, began = cluster.client, cluster.now()
    await client.create(widget())
    await client.wait_for(Widget, "a", lambda live: live.status.size == 2, timeout=86_400)
    assert cluster.now() - began == timedelta(hours=2)
    with pytest.raises(TimeoutError, match=r"60 virtual seconds for Widget default/a.*'size': 2"):
        await client.wait_until_gone(Widget, "a")
    assert cluster.now() - began == timedelta(hours=2, seconds=60)


async def test_a_reconcile_s_timeout_is_reached_in_virtual_time(fake_cluster):
    async def reconcile(widget, ctx):
        await asyncio.Event().wait()

    cluster = await fake_cluster(Controller(Widget, reconcile, timeout=0.01))
    await cluster.client.create(widget())
    with pytest.raises(TimeoutError, match="the reconcile was cancelled"):
        await cluster.settle()


async def test_settling_raises_what_a_reconcile_raised_and_then_runs_the_retry(fake_cluster):
    error = KeyError("oops")
    cluster = await fake_cluster(raising(error))
    await cluster.client.create(widget())
    with pytest.raises(KeyError) as raised:
        await cluster.settle()
    assert raised.value is error
    assert error.__notes__ == [
        "in the run of widget for default/a, caused by: Widget a was created"
    ]
    await cluster.settle()
    assert (await cluster.client.get(Widget, "a")).status.size == 1


async def test_a_terminal_error_is_raised_once_and_not_retried(fake_cluster):
    cluster = await fake_cluster(raising(TerminalError("no")))
    await cluster.client.create(widget())
    with pytest.raises(TerminalError):
        await cluster.advance(3600)
    await cluster.settle()
    assert (await cluster.client.get(Widget, "a")).status is None


async def test_a_conflict_is_retried_quietly_unless_it_lasts(fake_cluster):
    cluster = await fake_cluster(raising(*[Conflict("stale")] * 3))
    await cluster.client.create(widget())
    await cluster.settle()
    assert (await cluster.client.get(Widget, "a")).status.size == 1

    cluster = await fake_cluster(raising(*[Conflict("stale")] * 50))
    await cluster.client.create(widget())
    with pytest.raises(Conflict):
        await cluster.settle()


async def test_an_error_that_no_settle_raised_is_raised_on_leaving():
    has_raised = asyncio.Event()

    async def service(client):
        has_raised.set()
        raise KeyError("oops")

    with pytest.raises(KeyError, match="oops"):
        async with FakeCluster(service):
            await has_raised.wait()


async def test_a_controller_that_never_settles_is_named_with_the_field(fake_cluster):
    async def reconcile(widget, ctx):
        widget.status = WidgetStatus(size=widget.status.size + 1 if widget.status else 0)

    cluster = await fake_cluster(Controller(Widget, reconcile))
    await cluster.client.create(widget())
    reason = (
        r"(?s)widget never settles.* for default/a.*Widget default/a was changed in status\.size"
    )
    with pytest.raises(AssertionError, match=reason):
        await cluster.settle()


async def test_a_requeue_with_no_delay_is_named(fake_cluster):
    cluster = await fake_cluster(ticking([], 0))
    await cluster.client.create(widget())
    with pytest.raises(AssertionError, match=r"never settles.*requeue_after=0"):
        await cluster.settle()


async def test_a_reconcile_that_hangs_is_named(fake_cluster, monkeypatch):
    async def reconcile(widget, ctx):
        await asyncio.Event().wait()

    monkeypatch.setattr("trimtab.controller.testing.fake_manager._PATIENCE_SECONDS", 0.01)
    cluster = await fake_cluster(Controller(Widget, reconcile))
    await cluster.client.create(widget())
    with pytest.raises(AssertionError, match=r"default/a has waited .* outside the cluster"):
        await cluster.settle()


@pytest.mark.parametrize(
    ("act", "remedy", "declaration"),
    [
        (lambda c: c.find(Secret, "a"), r"`reads=\[Secret\]`", {"reads": [Secret]}),
        (lambda c: c.create(config_map()), r"`owns=\[ConfigMap\]`", {"owns": [ConfigMap]}),
        (
            lambda c: c.delete(widget()),
            r'api_groups=\["example.com"\], resources=\["widgets"\], verbs=\["delete"\]',
            {"rules": [PolicyRule(api_groups=["example.com"], resources=["*"], verbs=["delete"])]},
        ),
    ],
)
async def test_rbac_names_the_declaration_that_mends_it(fake_cluster, act, remedy, declaration):
    async def reconcile(widget, ctx):
        await act(ctx.client)

    denied = await fake_cluster(Controller(Widget, reconcile))
    await denied.client.create(widget())
    with pytest.raises(Forbidden, match=remedy):
        await denied.settle()
    allowed = await fake_cluster(Controller(Widget, reconcile, **declaration))
    await allowed.client.create(widget())
    await allowed.settle()


async def test_a_manager_keeps_to_its_namespaces(fake_cluster):
    async def reconcile(widget, ctx):
        await ctx.client.find(Secret, "a", namespace="default")

    cluster = await fake_cluster(
        Manager(Controller(Widget, reconcile, reads=[Secret]), namespaces=["team"])
    )
    await cluster.client.create(widget(namespace="default"))
    await cluster.settle()
    await cluster.client.create(widget(namespace="team"))
    with pytest.raises(Forbidden, match="`namespaces=` does not cover the namespace default"):
        await cluster.settle()


async def test_requests_are_recorded_by_user(fake_cluster):
    cluster = await fake_cluster(widgets)
    await cluster.client.create(widget())
    await cluster.settle()
    assert cluster.requests("admin") == [
        RecordedRequest("admin", "create", "widgets", "default", "")
    ]
    assert writes(cluster) == ["patch configmaps", "patch widgets/status"]
    # The informers are the real ones, and so reads come from their cache.
    reads = {(each.verb, each.resource) for each in cluster.requests() if not each.is_write}
    assert reads == {
        (verb, kind) for verb in ("list", "watch") for kind in ("widgets", "configmaps")
    }
    with pytest.raises(ValueError, match="admin and manager"):
        cluster.requests("nobody")


@pytest.mark.parametrize(
    "error", [ServerError, Conflict, AlreadyExists, NotFound, TooManyRequests, ConnectionFailed]
)
async def test_an_injected_error_hits_only_the_requests_that_it_names(fake_cluster, error):
    cluster = await fake_cluster()
    for name in "ab":
        await cluster.client.create(config_map(name))
    cluster.fail("get", ConfigMap, "a", error=error, times=2)
    await cluster.client.get(ConfigMap, "b")
    await cluster.client.update(config_map("a"))
    for _ in range(2):
        with pytest.raises(error):
            await cluster.client.get(ConfigMap, "a")
    assert (await cluster.client.get(ConfigMap, "a")).name == "a"


@pytest.mark.parametrize(("after", "tries"), [(False, 2), (True, 1)])
async def test_an_error_may_come_after_the_write_took_effect(fake_cluster, after, tries):
    cluster = await fake_cluster(widgets)
    cluster.fail("patch", ConfigMap, error=ConnectionFailed, after=after)
    await cluster.client.create(widget())
    with pytest.raises(ConnectionFailed):
        await cluster.settle()
    assert bool(await cluster.client.find(ConfigMap, "a")) == after
    await cluster.settle()
    assert writes(cluster) == [*["patch configmaps"] * tries, "patch widgets/status"]


async def test_an_injection_that_cannot_or_does_not_hit_is_an_error():
    with pytest.raises(AssertionError, match="told to spoil `patch widgets/status a`"):
        async with FakeCluster() as cluster:
            cluster.fail("patch", Widget, "a", subresource="status")
    for verb, options in (("apply", {}), ("get", {"error": KeyError}), ("get", {"times": 0})):
        with pytest.raises(ValueError, match=r"one of|at least"):
            cluster.fail(verb, Widget, **options)


async def test_a_restart_empties_caches_and_makes_the_parts_anew(fake_cluster):
    made = []
    cluster = await fake_cluster(lambda: made.append(1) or widgets)
    await cluster.client.create(widget())
    await cluster.settle()
    before = writes(cluster)
    cluster.fail("list", Widget, times=3)
    await cluster.restart()
    await cluster.settle()
    assert (len(made), writes(cluster)) == (2, before)
    assert [(r.verb, r.resource) for r in cluster.requests()].count(("list", "widgets")) == 5


async def test_a_kind_that_cannot_be_watched_fails_the_settle(fake_cluster):
    cluster = await fake_cluster(widgets, crds=[])
    with pytest.raises(KindNotServed, match="Widget"):
        await cluster.settle()


async def test_it_runs_only_while_entered_and_leaves_no_task():
    cluster, before = FakeCluster(widgets), asyncio.all_tasks()
    with pytest.raises(RuntimeError, match="async with"):
        await cluster.settle()
    async with cluster:
        with pytest.raises(RuntimeError, match="running already"):
            await cluster.__aenter__()
        await cluster.client.create(widget())
    assert asyncio.all_tasks() == before
    with pytest.raises(TypeError, match="a Manager comes alone"):
        FakeCluster(Manager(widgets), namespaces=["team"])


async def test_conditions_are_stamped_with_the_fakes_time():
    async def reconcile(obj, ctx):
        obj.set_condition("Ready", True, "Done")

    def stamp(obj):
        obj.set_condition("Seen", True, "Done")
        return obj.condition("Seen").last_transition_time

    async with FakeCluster(Controller(support.Widget, reconcile)) as cluster:
        await cluster.advance(86400)
        await cluster.restart()
        await cluster.client.create(support.widget())
        live = await cluster.client.wait_for(support.Widget, "a", "Ready")
        then = cluster.now().replace(microsecond=0)
        assert (live.condition("Ready").last_transition_time, stamp(live)) == (then, then)
    assert stamp(support.widget()) < then
