"""A manager's metrics, under controller-runtime's names so that its dashboards work.

They are plain numbers until they are scraped. prometheus-client's own instruments take locks for
threads, which one event loop does not need, and every run updates six of them.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar, cast

if TYPE_CHECKING:
    from prometheus_client import Metric

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 20, 30, 45, 60)

# The end of a sample's name, its further labels and its value.
_Sample: TypeAlias = tuple[str, dict[str, str], float]


class Number:
    """A counter or a gauge."""

    def __init__(self, suffix: str = "") -> None:
        self._value, self._suffix = 0.0, suffix
        self._read: Callable[[], float] = lambda: self._value

    def inc(self, amount: float = 1) -> None:
        self._value += amount

    def set_function(self, read: Callable[[], float]) -> None:
        self._read = read

    def samples(self) -> Iterator[_Sample]:
        yield self._suffix, {}, self._read()


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds, self._counts, self._sum = bounds, [0] * (len(bounds) + 1), 0.0

    def observe(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def samples(self) -> Iterator[_Sample]:
        from prometheus_client.utils import INF, floatToGoString

        for bound, count in zip([*self._bounds, INF], accumulate(self._counts), strict=True):
            yield "_bucket", {"le": floatToGoString(bound)}, count  # type: ignore[no-untyped-call]
        yield "_count", {}, sum(self._counts)
        yield "_sum", {}, self._sum


_I = TypeVar("_I", Number, Histogram)


class _Family(NamedTuple):
    name: str
    help: str
    type: str


class Metrics:
    """Each manager has its own, so that several can share a process."""

    def __init__(self) -> None:
        self._families: dict[_Family, dict[tuple[tuple[str, str], ...], Number | Histogram]] = {}
        self._requests: dict[tuple[str, str, str], Number] = {}

    def text(self) -> bytes:
        """The manager's metrics, and any in prometheus-client's default registry."""
        from prometheus_client import REGISTRY, generate_latest

        return generate_latest(self) + generate_latest(REGISTRY)

    def collect(self) -> "Iterator[Metric]":
        from prometheus_client import Metric

        for family, series in self._families.items():
            metric = Metric(*family)
            for labels, instrument in series.items():
                for suffix, more, value in instrument.samples():
                    metric.add_sample(family.name + suffix, dict(labels) | more, value)
            yield metric

    def counter(self, metric: str, help: str, /, **labels: str) -> Number:
        family = _Family(metric.removesuffix("_total"), help, "counter")
        return self._series(family, labels, partial(Number, "_total"))

    def gauge(self, metric: str, help: str, /, **labels: str) -> Number:
        return self._series(_Family(metric, help, "gauge"), labels, Number)

    def histogram(
        self, metric: str, help: str, buckets: Sequence[float] = _SECONDS, /, **labels: str
    ) -> Histogram:
        family = _Family(metric, help, "histogram")
        return self._series(family, labels, partial(Histogram, buckets))

    def count_request(self, host: str, method: str, code: str) -> None:
        if (labels := (host, method, code)) not in self._requests:
            name, help = "rest_client_requests_total", "Requests to the API server."
            self._requests[labels] = self.counter(name, help, code=code, method=method, host=host)
        self._requests[labels].inc()

    def _series(self, family: _Family, labels: dict[str, str], new: Callable[[], _I]) -> _I:
        series = self._families.setdefault(family, {})
        if (key := tuple(labels.items())) not in series:
            series[key] = new()
        return cast("_I", series[key])
