"""A work queue's metrics, under client-go's names."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from trimtab.controller.metrics import Histogram, Metrics, Number
from trimtab.controller.workqueue.queue import ControllerQueue, QueueObserver

_DECADES = tuple(10.0**power for power in range(-8, 4))


def measure_queue(
    queue: ControllerQueue[Any], metrics: Metrics, name: str, priorities: Sequence[int]
) -> None:
    labels = {"name": name, "controller": name}

    def histogram(metric: str, help: str) -> Histogram:
        return metrics.histogram(f"workqueue_{metric}", help, _DECADES, **labels)

    def gauge(metric: str, help: str, **more: str) -> Number:
        return metrics.gauge(f"workqueue_{metric}", help, **labels, **more)

    adds = metrics.counter("workqueue_adds_total", "Keys that became ready.", **labels)
    retries = metrics.counter("workqueue_retries_total", "Retries.", **labels)
    waits = histogram("queue_duration_seconds", "A ready key's wait for a worker.")
    work = histogram("work_duration_seconds", "How long a worker held a key.")
    queue.observe(QueueObserver(adds.inc, retries.inc, waits.observe, work.observe))
    unfinished = gauge("unfinished_work_seconds", "The ages of the runs in progress, summed.")
    unfinished.set_function(lambda: sum(queue.ages()))
    longest = gauge("longest_running_processor_seconds", "The age of the oldest run.")
    longest.set_function(lambda: max(queue.ages(), default=0))
    for level in priorities:
        gauge("depth", "Ready keys.", priority=str(level)).set_function(partial(queue.depth, level))
