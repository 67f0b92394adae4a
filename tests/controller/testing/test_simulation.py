import ast
import random
import re
from contextlib import suppress

import pytest

from tests.controller.testing import planted
from tests.controller.testing.widgets import Widget, WidgetStatus, widget, widgets
from trimtab.apis import ObjectMeta
from trimtab.apis.core.v1 import ConfigMap, Secret, Service, ServicePort, ServiceSpec
from trimtab.apis.rbac.v1 import PolicyRule
from trimtab.controller import Conflict, ConnectionFailed, Controller, TerminalError, Watch
from trimtab.controller.testing import FakeCluster, simulate

CHILD = "patch configmaps default/a"
STATUS = "patch widgets/status default/a"
ON_WATCHES = ["lag the watch of {} from", "drop the watch of {} at", "expire the watch of {} at"]


async def create(cluster):
    await cluster.client.create(widget())


async def create_and_resize(cluster):
    await cluster.client.create(widget())
    await cluster.settle()
    await cluster.client.patch(widget(), {"spec": {"size": 3}})


async def grow(cluster):
    await cluster.client.create(widget(size=3))
    await cluster.advance(3.5 * planted.STEP_SECONDS)


def create_and_delete(buckets):
    async def scenario(cluster):
        buckets.clear()
        await cluster.client.create(widget())
        await cluster.client.delete(widget())
        return buckets

    return scenario


async def failure(*arguments, **options):
    with pytest.raises(AssertionError) as raised:
        await simulate(*arguments, **options)
    return str(raised.value)


def schedule_in(report):
    return ast.literal_eval(report.rpartition("schedule=")[2])


def with_child(reconcile, **options):
    return Controller(Widget, reconcile, owns=[ConfigMap], **options)


def config_map(name="a", **data):
    return ConfigMap(metadata=ObjectMeta(name=name), data=data)


async def test_it_catches_a_child_made_twice_by_generated_name():
    report = await failure(create, planted.generated_names)
    assert schedule_in(report) == ["crash after create configmaps default"]
    assert "ConfigMap default/a-*: there are 2, not 1" in report


async def test_it_passes_a_child_with_a_fixed_name():
    assert len(await simulate(create, planted.fixed_names)) > 50


async def test_it_catches_an_outside_effect_before_the_finalizer():
    buckets = set()
    report = await failure(create_and_delete(buckets), planted.effect_before_finalizer(buckets))
    assert schedule_in(report) == ["crash before update widgets default/a"]
    assert "the scenario returns {'a'}, not set()" in report


async def test_it_passes_a_finalizer_before_the_outside_effect():
    buckets = set()
    schedules = await simulate(create_and_delete(buckets), planted.finalizer_before_effect(buckets))
    assert ["crash before patch widgets default/a"] in schedules


async def test_it_catches_progress_kept_only_in_memory():
    report = await failure(grow, planted.progress_in_memory)
    assert schedule_in(report) == ["crash halfway through the scenario's advance(35)"]
    assert "Widget default/a: status.size is 1, not 3" in report


async def test_it_passes_progress_kept_in_the_cluster():
    assert [f"crash after {STATUS} #3"] in await simulate(grow, planted.progress_in_the_cluster)


async def test_the_planted_bugs_do_not_show_without_faults():
    buckets = set()
    async with FakeCluster(planted.generated_names) as cluster:
        await create(cluster)
        await cluster.settle()
        assert len(await cluster.client.list(ConfigMap)) == 1
    async with FakeCluster(planted.effect_before_finalizer(buckets)) as cluster:
        await create(cluster)
        await cluster.settle()
        assert buckets == {"a"}
        await cluster.client.delete(widget())
        await cluster.settle()
        assert not buckets
    async with FakeCluster(planted.progress_in_memory) as cluster:
        await grow(cluster)
        assert (await cluster.client.get(Widget, "a")).status.size == 3


async def test_each_write_meets_each_fault_alone():
    schedules = await simulate(create, widgets, random_runs=0)
    created = "the scenario's create widgets default"

    def on_watch(watched, step):
        return [f"{way.format(watched)} {step}" for way in ON_WATCHES]

    ways = ["crash before", "crash after", "lose the request", "lose the reply to"]
    assert [fault for (fault,) in schedules] == [
        f"crash before {created}",
        *on_watch("widgets.example.com", created),
        *(f"{way} {CHILD}" for way in ways),
        *on_watch("configmaps", CHILD),
        *(f"{way} {STATUS}" for way in [*ways, "another writer gets in before"]),
        *on_watch("widgets.example.com", STATUS),
    ]


async def test_the_seed_decides_the_random_runs_and_leaves_random_as_it_was():
    before = random.getstate()
    first, again, other = [
        await simulate(create, widgets, seed=s, random_runs=8) for s in (1, 1, 2)
    ]
    assert first == again != other
    assert max(map(len, first)) > 1
    assert random.getstate() == before


async def requests_under(*schedule, controller=widgets, scenario=create):
    """What the manager sends from the scenario's start, with these faults."""
    seen = []

    def note(cluster):
        requests = cluster.requests()
        began = next(i for i, each in enumerate(requests) if each.user == "admin")
        seen[:] = [f"{r.verb} {r.resource}" for r in requests[began:] if r.user == "manager"]

    await simulate(scenario, controller, invariant=note, schedule=schedule)
    return seen


@pytest.mark.parametrize(
    ("fault", "request_", "count"),
    [
        (f"crash before {CHILD}", "patch configmaps", 2),
        (f"crash after {CHILD}", "patch configmaps", 1),
        (f"crash after {CHILD}", "list widgets", 1),
        (f"lose the request {CHILD}", "patch configmaps", 2),
        (f"lose the reply to {CHILD}", "patch configmaps", 1),
        (f"another writer gets in before {STATUS}", "patch widgets/status", 2),
        (f"drop the watch of configmaps at {CHILD}", "watch configmaps", 1),
        (f"drop the watch of configmaps at {CHILD}", "list configmaps", 0),
        (f"expire the watch of configmaps at {CHILD}", "list configmaps", 1),
    ],
)
async def test_a_fault_has_its_effect(fault, request_, count):
    assert (await requests_under(fault)).count(request_) == count


async def test_it_catches_a_controller_that_takes_a_lost_reply_for_a_failure():
    async def reconcile(widget, ctx):
        try:
            await ctx.apply(config_map())
        except ConnectionFailed:
            raise TerminalError("it cannot be made") from None

    report = await failure(create, with_child(reconcile))
    assert schedule_in(report) == [f"lose the request {CHILD}"]
    assert "TerminalError: it cannot be made" in report


async def test_it_catches_a_swallowed_conflict():
    async def reconcile(widget, ctx):
        if child := await ctx.client.find(ConfigMap, "a"):
            with suppress(Conflict):
                if child.data != (wanted := {"size": str(widget.spec.size)}):
                    child.data = wanted
                    await ctx.client.update(child)
        else:
            await ctx.client.create(config_map(size=str(widget.spec.size)))

    report = await failure(create_and_resize, with_child(reconcile))
    assert schedule_in(report) == ["another writer gets in before update configmaps default/a"]
    assert 'ConfigMap default/a: data.size is "2", not "3"' in report


async def test_it_catches_trust_in_a_lagging_cache():
    async def reconcile(widget, ctx):
        if not await ctx.client.find(Secret, "key"):
            raise TerminalError("no key")

    async def scenario(cluster):
        await cluster.client.create(Secret(metadata=ObjectMeta(name="key")))
        await create(cluster)

    report = await failure(scenario, Controller(Widget, reconcile, reads=[Secret]))
    assert schedule_in(report) == [
        "lag the watch of secrets from the scenario's create secrets default"
    ]


async def test_an_expired_watch_loses_the_events_in_between():
    async def reconcile(widget, ctx):
        pass

    def keys(secret):
        seen.add(secret.name)
        return []

    async def scenario(cluster):
        seen.clear()
        await cluster.client.delete(await cluster.client.create(secret))
        return seen

    seen, secret = set(), Secret(metadata=ObjectMeta(name="brief"))
    controller = Controller(Widget, reconcile, watches=[Watch(Secret, keys=keys)])
    step = "the scenario's create secrets default"
    await simulate(scenario, controller, schedule=[f"drop the watch of secrets at {step}"])
    report = await failure(
        scenario, controller, schedule=[f"expire the watch of secrets at {step}"]
    )
    assert "the scenario returns set(), not {'brief'}" in report


@pytest.mark.parametrize("way", ON_WATCHES)
async def test_a_lag_ends_even_if_it_keeps_the_controller_busy(way):
    async def scenario(cluster):
        await cluster.client.delete(await cluster.client.create(widget()))

    fault = f"{way.format('widgets.example.com')} {STATUS}"
    assert (await requests_under(fault, scenario=scenario)).count("patch configmaps") > 2


def gives_up_on_the_second_failure():
    failures = []

    async def reconcile(widget, ctx):
        if len(failures) < 2:
            try:
                for name in "abc":
                    await ctx.apply(config_map(name))
            except ConnectionFailed as error:
                failures.append(error)
                raise
            widget.status = WidgetStatus(size=1)

    return with_child(reconcile)


async def test_a_bug_that_needs_two_faults_is_cut_down_to_those_and_can_be_replayed():
    await simulate(create, gives_up_on_the_second_failure, random_runs=0)
    report = await failure(create, gives_up_on_the_second_failure, seed=7, random_runs=500)
    schedule = schedule_in(report)
    assert [fault.split()[0] for fault in schedule] == ["lose", "lose"]
    assert "seed=7" in report
    assert (
        await failure(create, gives_up_on_the_second_failure, seed=7, schedule=schedule) == report
    )


async def test_the_report_tells_the_run_and_only_that_run_is_logged(capsys):
    assert await failure(create, planted.generated_names) == (
        "the scenario fails after 1 fault:\n"
        "    crash after create configmaps default\n"
        "What is wrong:\n"
        "    ConfigMap default/a-*: there are 2, not 1\n"
        "The run:\n"
        "    the scenario's create widgets default\n"
        "  ! crash after create configmaps default\n"
        "  ! the manager starts again\n"
        "    create configmaps default #2\n"
        f"    {STATUS}\n"
        "To run this alone, pass seed=0, schedule=['crash after create configmaps default']"
    )
    assert "".join(capsys.readouterr()).count("the controller runs") == 2


async def test_an_invariant_takes_the_place_of_the_comparison():
    async def has_a_child(cluster):
        assert await cluster.client.list(ConfigMap)

    async def has_one_child(cluster):
        return len(await cluster.client.list(ConfigMap)) == 1

    await simulate(create, planted.generated_names, invariant=has_a_child, random_runs=5)
    report = await failure(create, planted.generated_names, invariant=has_one_child)
    assert "the invariant does not hold" in report
    report = await failure(create, widgets, invariant=lambda cluster: False)
    assert report == "with no fault at all, the invariant does not hold"


async def test_what_the_scenario_asserts_must_hold_in_every_run():
    async def scenario(cluster):
        await create(cluster)
        await cluster.settle()
        if len(await cluster.client.list(ConfigMap)) != 1:
            pytest.fail("too many")

    assert "Failed: too many" in await failure(scenario, planted.generated_names)


async def test_what_only_the_way_decides_is_not_compared():
    async def reconcile(widget, ctx):
        # A real duplicate is made after a crash, and it is the older one that is deleted.
        for old in await ctx.client.list(Secret):
            if widget.status is None:
                await ctx.client.delete(old)
        if widget.status is None:
            key = await ctx.client.create(Secret(metadata=ObjectMeta(generate_name="key-")))
            for old in await ctx.children(Service):
                await ctx.client.delete(old)
            spec = ServiceSpec(ports=[ServicePort(port=80)])
            service = await ctx.apply(Service(metadata=ObjectMeta(name="a"), spec=spec))
            made_up = {"key": key.name, "uid": key.metadata.uid, "ip": service.spec.cluster_ip}
            await ctx.apply(config_map(at=ctx.now().isoformat(), **made_up))
            ctx.event("Made", ctx.why)
            widget.status = WidgetStatus(size=1)

    controller = Controller(Widget, reconcile, owns=[ConfigMap, Secret, Service])
    assert [f"crash before {STATUS}"] in await simulate(create, controller, random_runs=10)


async def test_an_end_that_is_left_to_chance_is_not_blamed_on_a_fault():
    async def reconcile(widget, ctx):
        await ctx.apply(config_map(key=str(random.random())), create_only=True)

    report = await failure(create, with_child(reconcile))
    assert re.match(r"two runs with no fault end differently.*`invariant=`.*\n.*data\.key", report)


async def test_a_scenario_that_fails_with_no_fault_raises_its_own_error():
    async def scenario(cluster):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine") as raised:
        await simulate(scenario, widgets)
    assert raised.value.__notes__ == ["in a simulated run with no fault"]


async def test_a_wait_outlasts_a_crash():
    async def scenario(cluster):
        await create(cluster)
        return (await cluster.client.wait_for(ConfigMap, "a")).data

    assert await simulate(scenario, widgets, schedule=[f"crash before {CHILD}"])


async def test_a_service_that_a_fault_ends_is_started_again():
    async def announce(client):
        await client.apply(config_map())

    async def scenario(cluster):
        await cluster.client.wait_for(ConfigMap, "a")

    rules = [PolicyRule(api_groups=[""], resources=["configmaps"], verbs=["create", "patch"])]
    assert [f"lose the request {CHILD}"] in await simulate(scenario, announce, rules=rules)


async def test_mistakes_in_the_call_are_named():
    async def idle(cluster):
        pass

    def plain(cluster):
        pass

    with pytest.raises(TypeError, match="plain must be an `async def`"):
        await simulate(plain, widgets)
    with pytest.raises(TypeError, match="nothing to simulate"):
        await simulate(create)
    with pytest.raises(TypeError, match="a list of faults"):
        await simulate(create, widgets, schedule=f"crash before {CHILD}")
    with pytest.raises(ValueError, match="random_runs"):
        await simulate(create, widgets, random_runs=-1)
    with pytest.raises(ValueError, match=f"(?s)no place for 'crash before lunch'.*{CHILD}"):
        await simulate(create, widgets, schedule=["crash before lunch"])
    assert "nothing was written" in await failure(idle, widgets)
