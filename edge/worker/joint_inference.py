"""The edge worker of a joint inference service."""

import atexit
import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from trimtab.edge.worker import http, mining, peers
from trimtab.edge.worker.environment import WorkerError, parameter, required, say
from trimtab.edge.worker.hard_examples import Keeper, job_keeper
from trimtab.edge.worker.mining import Miner
from trimtab.edge.worker.reporting import AgentAway, Report
from trimtab.edge.worker.serving import announce_readiness
from trimtab.jobtools.signals import heed_sigterm

_EDGE_FIRST, _MINING_FIRST = "inference-then-mining", "mining-then-inference"
_LONGEST_ERROR = 300


@dataclass(frozen=True)
class Answer:
    result: Any
    """The cloud's result if the cloud answered, and otherwise the edge's result."""
    is_hard: bool
    from_cloud: bool
    edge_result: Any = None
    """`None` if the edge model was not run."""


class JointInference:
    """Call it with an input. It runs `predict`, and asks the cloud worker about hard inputs.

    Inputs and the cloud's results travel as JSON and bytes. If the cloud gives no answer within
    `timeout` seconds, the edge's result is used, and the cloud is left alone for as long again.

    If the service keeps hard examples, `label` makes an example's class of the cloud's result.
    Without `label` or a cloud's result, or if `label` returns `None`, the example waits for one.
    """

    def __init__(
        self,
        predict: Callable[[Any], Any],
        *,
        miner: Miner | None = None,
        timeout: float | None = None,
        label: Callable[[Any], object] | None = None,
    ) -> None:
        heed_sigterm()
        mode = parameter("MINING_MODE", _EDGE_FIRST)
        if mode not in (_EDGE_FIRST, _MINING_FIRST):
            raise WorkerError(f"MINING_MODE is {_EDGE_FIRST} or {_MINING_FIRST}, not {mode!r}")
        self._mines_input = mode == _MINING_FIRST
        self._predict, self._is_hard = predict, miner or mining.miner()
        self._cloud = _Cloud(timeout or parameter("CLOUD_TIMEOUT_SECONDS", 5.0))
        self._tally = _Tally(parameter("LC_PERIOD", 30.0))
        self._keeper, self._label = job_keeper(), label
        announce_readiness()

    def __call__(self, data: Any) -> Answer:
        edge = None if self._mines_input else self._predict(data)
        is_hard = bool(self._is_hard(data if self._mines_input else edge))
        reply = self._cloud.ask(data) if is_hard else None
        if reply is None and self._mines_input:
            edge = self._predict(data)
        self._tally.add(is_hard, self._cloud.complaint if is_hard and reply is None else None)
        if is_hard and self._keeper:
            self._keep(self._keeper, data, reply)
        return Answer(reply["result"] if reply else edge, is_hard, bool(reply), edge)

    def _keep(self, keeper: Keeper, data: Any, reply: dict[str, Any] | None) -> None:
        try:
            keeper.keep(data, self._label(reply["result"]) if reply and self._label else None)
        except Exception as error:
            # The caller has an answer, which a mistake in `label` must not cost.
            keeper.complain(f"`label` raised {type(error).__name__}: {error}")


class _Cloud:
    def __init__(self, timeout: float) -> None:
        self._peer = peers.Peer(required("BIG_MODEL_IP"), parameter("BIG_MODEL_PORT", 5000))
        self._timeout, self._resting_until, self.complaint = timeout, 0.0, ""
        # A cloud worker with Sedna's library answers only at the second. What works moves first.
        self._paths = ["/model/predict", f"/{parameter('JOB_NAME', 'sedna')}/predict"]

    def ask(self, data: Any) -> dict[str, Any] | None:
        if time.monotonic() < self._resting_until:
            return None
        # The call gets a thread, as no socket timeout covers a name look-up or a trickling reply.
        call = Future[dict[str, Any]]()
        try:
            body = http.wrapped("data", data)
            threading.Thread(target=self._call, args=[body, call], daemon=True).start()
            reply = call.result(self._timeout)
        except (*http.UNREACHABLE, ValueError, TypeError) as error:
            # Only a timeout pauses the asking, since other failures are quick and cost little.
            if isinstance(error, TimeoutError):
                self._resting_until = time.monotonic() + self._timeout
            self._complain(str(error) or "no answer in time")
            return None
        self.complaint = ""
        return reply

    def _call(self, body: bytes, call: Future[dict[str, Any]]) -> None:
        try:
            for path in self._paths:
                with self._peer.request("POST", path, body, timeout=self._timeout) as reply:
                    answer = reply.read()
                if reply.status != 404:
                    self._paths = sorted(self._paths, key=lambda each: each != path)
                    break
            call.set_result({"result": _result_in(reply.status, answer)})
        except Exception as error:
            call.set_exception(error)

    def _complain(self, problem: str) -> None:
        if problem != self.complaint:
            self.complaint = problem
            say(f"answering from the edge, as the cloud worker failed: {problem}")


def _result_in(status: int, answer: bytes) -> Any:
    why = "it has no result"
    with suppress(ValueError, TypeError, KeyError):
        if status == 200:
            return http.unwrapped("result", answer)
        why = json.loads(answer)["error"]
    raise ValueError(f"it answered {status}: {why}"[:_LONGEST_ERROR])


class _Tally:
    """Counts since the process started, so a report that is lost or repeated does no harm."""

    def __init__(self, period: float) -> None:
        self._counts, self._lock = Counter[str](), threading.Lock()
        self._last_error = ""
        self._reported: dict[str, int] = {}
        self._started = datetime.now(UTC).isoformat()
        threading.Thread(target=self._report_every, args=[period], daemon=True).start()
        atexit.register(self._report)

    def add(self, is_hard: bool, cloud_error: str | None) -> None:
        with self._lock:
            self._counts["inferenceNumber"] += 1
            self._counts["hardExampleNumber"] += is_hard
            self._counts["cloudFailureNumber"] += cloud_error is not None
            self._last_error = cloud_error or self._last_error

    def _report_every(self, period: float) -> None:
        while True:
            time.sleep(period)
            self._report()

    def _report(self) -> None:
        with self._lock:
            counts = dict(self._counts)
        if counts != self._reported:
            with suppress(AgentAway):
                more = {"startTime": self._started, "cloudError": self._last_error}
                Report("inference", "running", counts | more).send(2)
                self._reported = counts
