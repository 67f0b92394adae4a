"""How long a key waits before it is tried again."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Protocol

# More doublings than this would overflow a float.
_MOST_DOUBLINGS = 1000


class RateLimiter(Protocol):
    """Spaces out the retries of a `WorkQueue` or a `Controller`."""

    def delay(self, key: Hashable, failures: int, now: float) -> float:
        """Seconds until the next try. `failures` counts earlier ones; `now` is monotonic."""


class ExponentialBackoff:
    """`first` seconds, doubled by each failure of the key, up to `longest`."""

    def __init__(self, first: float = 0.005, longest: float = 1000) -> None:
        if not 0 < first <= longest:
            raise ValueError(f"need 0 < first <= longest, not {first} and {longest}")
        self._first, self._longest = first, longest

    def delay(self, key: Hashable, failures: int, now: float) -> float:
        return min(self._first * 2.0 ** min(failures, _MOST_DOUBLINGS), self._longest)


class TokenBucket:
    """Spreads the retries of all keys: `burst` at once, then `per_second`."""

    def __init__(self, per_second: float = 10, burst: int = 100) -> None:
        if per_second <= 0 or burst < 1:
            raise ValueError(f"need per_second > 0 and burst >= 1, not {per_second} and {burst}")
        self._per_second, self._burst = per_second, burst
        self._full_at = float("-inf")

    def delay(self, key: Hashable, failures: int, now: float) -> float:
        self._full_at = max(self._full_at, now) + 1 / self._per_second
        return max(0.0, self._full_at - now - self._burst / self._per_second)


class SlowestOf:
    """The longest delay that any of `limiters` asks for."""

    def __init__(self, *limiters: RateLimiter) -> None:
        self._limiters = limiters

    def delay(self, key: Hashable, failures: int, now: float) -> float:
        return max((each.delay(key, failures, now) for each in self._limiters), default=0.0)


def default_limiter() -> RateLimiter:
    return SlowestOf(ExponentialBackoff(), TokenBucket())


class PerNamespace:
    """A default limiter for each namespace, so that the failures in one delay no other's retry."""

    def __init__(self) -> None:
        self._limiters = defaultdict[str, RateLimiter](default_limiter)

    def delay(self, key: Hashable, failures: int, now: float) -> float:
        return self._limiters[getattr(key, "namespace", "")].delay(key, failures, now)
