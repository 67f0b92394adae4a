"""Logs the errors of an outage as one line now and then."""

import structlog

from trimtab.controller.clock import Clock

_QUIET_SECONDS = 30

log = structlog.get_logger()


class OutageLog:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._failures = 0
        self._logged_at = float("-inf")
        self._was_logged = False

    def failed(self, error: BaseException) -> None:
        self._failures += 1
        if self._clock.monotonic() - self._logged_at >= _QUIET_SECONDS:
            self._logged_at, self._was_logged = self._clock.monotonic(), True
            log.warning("the API server is unavailable", failures=self._failures, error=str(error))

    def recovered(self) -> None:
        if self._was_logged:
            log.info("the API server answers again", failures=self._failures)
            self._failures, self._was_logged = 0, False
