"""A manager's metrics, under controller-runtime's names so that its dashboards work."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client import generate_latest as render

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30, 45, 60)


class Metrics:
    """Each manager has a registry of its own, so that several can share a process."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._families: dict[str, Any] = {}
        self._requests: dict[tuple[str, str, str], Counter] = {}

    def text(self) -> bytes:
        """The manager's metrics, and any in prometheus-client's default registry."""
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
