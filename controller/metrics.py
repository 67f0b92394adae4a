"""A manager's metrics, under controller-runtime's names so that its dashboards work."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client import generate_latest as render

from trimtab.controller.workqueue.queue import QueueObserver, WorkQueue

_RESULTS = ("success", "error", "requeue", "requeue_after")
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30, 45, 60)
_DECADES = tuple(10.0**power for power in range(-8, 4))


class Metrics:
    """Each manager has a registry of its own, so that several can share a process."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._families: dict[str, Any] = {}
        self._requests: dict[tuple[str, str, str], Counter] = {}

    def text(self) -> bytes:
        """Ours, and whatever the application put in prometheus-client's default registry."""
        return render(self.registry) + render(REGISTRY)

    def counter(self, metric: str, help: str, /, **labels: str) -> Counter:
        return self._child(Counter, metric, help, labels)  # type: ignore[no-any-return]

    def gauge(self, metric: str, help: str, /, **labels: str) -> Gauge:
        return self._child(Gauge, metric, help, labels)  # type: ignore[no-any-return]

    def histogram(
        self, metric: str, help: str, buckets: Sequence[float] = _SECONDS, /, **labels: str
    ) -> Histogram:
        kind = partial(Histogram, buckets=buckets)
        return self._child(kind, metric, help, labels)  # type: ignore[no-any-return]

    def count_request(self, host: str, method: str, code: str) -> None:
        if (labels := (host, method, code)) not in self._requests:
            name, help = "rest_client_requests_total", "Requests to the API server."
            self._requests[labels] = self.counter(name, help, code=code, method=method, host=host)
        self._requests[labels].inc()

    def _child(self, kind: Any, metric: str, help: str, labels: dict[str, str]) -> Any:
        if metric not in self._families:
            self._families[metric] = kind(metric, help, list(labels), registry=self.registry)
        return self._families[metric].labels(**labels) if labels else self._families[metric]


class ControllerMetrics:
    def __init__(self, metrics: Metrics, name: str, workers: int) -> None:
        def counter(metric: str, help: str, **labels: str) -> Counter:
            return metrics.counter(f"controller_runtime_{metric}", help, controller=name, **labels)

        def gauge(metric: str, help: str) -> Gauge:
            return metrics.gauge(f"controller_runtime_{metric}", help, controller=name)

        self.results = {r: counter("reconcile_total", "Runs.", result=r) for r in _RESULTS}
        self.errors = counter("reconcile_errors_total", "Runs that failed.")
        self.terminal = counter("terminal_reconcile_errors_total", "Failures with no retry.")
        self.panics = counter("reconcile_panics_total", "Failures by an error not the library's.")
        self.timeouts = counter("reconcile_timeouts_total", "Runs cancelled by their timeout.")
        self.seconds = metrics.histogram(
            "controller_runtime_reconcile_time_seconds", "Length of a run.", controller=name
        )
        self.active = gauge("active_workers", "Workers in a run now.")
        gauge("max_concurrent_reconciles", "Workers.").set(workers)


class QueueMetrics(QueueObserver):
    def __init__(
        self, metrics: Metrics, name: str, queue: WorkQueue[Any], priorities: Sequence[int]
    ) -> None:
        labels = {"name": name, "controller": name}

        def histogram(metric: str, help: str) -> Histogram:
            return metrics.histogram(f"workqueue_{metric}", help, _DECADES, **labels)

        def gauge(metric: str, help: str, **more: str) -> Gauge:
            return metrics.gauge(f"workqueue_{metric}", help, **labels, **more)

        def ages() -> list[float]:
            return [queue._clock.monotonic() - held.since for held in queue._held.values()]

        def depth(priority: int) -> int:
            return len(queue._ready.get(priority, ()))

        self._adds = metrics.counter("workqueue_adds_total", "Keys that became ready.", **labels)
        self._retries = metrics.counter("workqueue_retries_total", "Retries.", **labels)
        self._waits = histogram("queue_duration_seconds", "A ready key's wait for a worker.")
        self._work = histogram("work_duration_seconds", "How long a worker held a key.")
        unfinished = gauge("unfinished_work_seconds", "The ages of the runs in progress, summed.")
        unfinished.set_function(lambda: sum(ages()))
        longest = gauge("longest_running_processor_seconds", "The age of the oldest run.")
        longest.set_function(lambda: max(ages(), default=0))
        for level in priorities:
            gauge("depth", "Ready keys.", priority=str(level)).set_function(partial(depth, level))

    def added(self) -> None:
        self._adds.inc()

    def retried(self) -> None:
        self._retries.inc()

    def taken(self, waited: float) -> None:
        self._waits.observe(waited)

    def finished(self, worked: float) -> None:
        self._work.observe(worked)
