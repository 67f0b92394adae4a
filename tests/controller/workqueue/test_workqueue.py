import asyncio
import random

import pytest

from trimtab.controller import ExponentialBackoff, QueueShutDown, SlowestOf, TokenBucket, WorkQueue
from trimtab.controller.client.entry import Key
from trimtab.controller.testing.virtual_clock import VirtualClock
from trimtab.controller.workqueue.queue import FAIR_TURN, ControllerQueue
from trimtab.controller.workqueue.ratelimit import PerNamespace


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def queue(clock):
    queue = WorkQueue()
    queue._clock = clock
    return queue


async def drain(queue):
    keys = []
    while queue:
        keys.append(await queue.get())
        queue.done(keys[-1])
    return keys


@pytest.mark.parametrize("seed", range(40))
async def test_the_queue_agrees_with_a_plain_model(queue, clock, seed):
    """No key is lost, doubled, early, or given to two workers, and only a fair turn skips rank."""
    dice, waiting, held, turns = random.Random(seed), {}, set(), 0
    for _ in range(400):
        roll, key, now = dice.random(), dice.choice("abcdef"), clock.monotonic()
        ready = {k: rank for k, (due, rank) in waiting.items() if due <= now and k not in held}
        assert len(queue) == len(ready)
        if roll < 0.45:
            after, priority = dice.choice([0, 0, 1, 2, 5]), dice.choice([-100, 0, 7])
            queue.add(key, after=after, priority=priority)
            due, rank = waiting.get(key, (now + after, priority))
            waiting[key] = min(due, now + after), max(rank, priority)
        elif roll < 0.7 and ready:
            taken, turns = await queue.get(), turns + 1
            assert taken in ready
            assert ready[taken] == max(ready.values()) or turns % FAIR_TURN == 0
            del waiting[taken]
            held.add(taken)
        elif roll < 0.9 and held:
            key = dice.choice(sorted(held))
            held.remove(key)
            queue.done(key)
        else:
            clock.advance(1)
    for key in held:
        queue.done(key)
    clock.advance(5)
    assert sorted(await drain(queue)) == sorted(waiting)


async def test_equal_priorities_go_in_order_and_a_promoted_key_goes_last(queue):
    for key, priority in [("low", -1), ("a", 0), ("b", 0), ("a", 0), ("low", 0)]:
        queue.add(key, priority=priority)
    assert await drain(queue) == ["a", "b", "low"]


async def test_pitfall_18_steady_events_do_not_starve_a_backlog(queue):
    backlog, taken = range(5), []
    for key in backlog:
        queue.add(key, priority=-100)
    for _ in range(len(backlog) * FAIR_TURN):
        queue.add("busy")
        taken.append(await queue.get())
        queue.done(taken[-1])
    assert taken[0] == "busy"
    assert [key for key in taken if key != "busy"] == list(backlog)


async def test_a_backlog_does_not_hold_the_event_loop(queue):
    for key in range(100):
        queue.add(key)
    left_when_others_ran = []
    asyncio.get_running_loop().call_soon(lambda: left_when_others_ran.append(len(queue)))
    await drain(queue)
    assert left_when_others_ran == [100]


async def test_cancelling_a_wait_loses_no_key(queue):
    first, second = asyncio.create_task(queue.get()), asyncio.create_task(queue.get())
    await asyncio.sleep(0)
    queue.add("a")
    first.cancel()
    assert await second == "a"


async def test_shutting_down_releases_waiters_and_ignores_keys(queue):
    waiter = asyncio.create_task(queue.get())
    await asyncio.sleep(0)
    queue.shut_down()
    queue.add("a")
    with pytest.raises(QueueShutDown):
        await waiter
    assert [key async for key in queue] == []


async def test_retries_back_off_for_each_key_until_forgotten(queue):
    assert [queue.retry("a") for _ in range(3)] == [0.005, 0.01, 0.02]
    assert queue.retry("b") == 0.005
    queue.forget("a")
    assert queue.retry("a") == 0.005


def test_a_backoff_is_capped_however_many_the_failures():
    assert ExponentialBackoff().delay("a", 10**6, 0) == 1000


def test_a_bucket_allows_a_burst_then_a_rate_and_refills():
    limiter = SlowestOf(TokenBucket(per_second=2, burst=3), ExponentialBackoff(0.1, 0.1))
    assert [limiter.delay(key, 0, now=0) for key in range(5)] == [0.1, 0.1, 0.1, 0.5, 1]
    assert limiter.delay("later", 0, now=60) == 0.1


async def test_groups_take_turns_and_none_holds_more_than_its_share(clock):
    queue = ControllerQueue(clock, ExponentialBackoff(), lambda key: key[0], 2)
    for key in ("a1", "a2", "a3", "a4", "b1", "c1", "b2"):
        queue.add(key)
    assert (queue.depth(0), queue.depth(1)) == (7, 0)
    assert [await queue.get() for _ in range(5)] == ["a1", "b1", "c1", "a2", "b2"]
    waiting = asyncio.create_task(queue.get())
    queue.add("d1")
    assert await waiting == "d1"
    waiting = asyncio.create_task(queue.get())
    queue.done("a1")
    assert await waiting == "a3"


def test_the_failures_of_one_namespace_delay_no_others_retry():
    limiter = PerNamespace()
    delays = [limiter.delay(Key("flood", str(number)), 0, 0) for number in range(2000)]
    assert delays[-1] > 100
    assert limiter.delay(Key("quiet", "a"), 0, 0) == delays[0]
