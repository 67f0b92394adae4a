"""Reports to the agent on the worker's node."""

import os
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from trimtab.edge.worker import http
from trimtab.edge.worker.environment import WorkerError, required, say

_TIMEOUT_SECONDS, _LONGEST_WAIT = 10, 3


class AgentAway(Exception):
    pass


class Report:
    def __init__(
        self,
        kind: str,
        status: str,
        info: Mapping[str, Any] | None = None,
        results: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self._body = {"kind": kind, "status": status, "ownerInfo": info or {}, "results": results}

    def deliver(self) -> None:
        """Return once the agent has stored the report, however long that takes."""
        backoff = http.Backoff("the node's agent", _LONGEST_WAIT)
        while True:
            try:
                return self.send()
            except AgentAway as error:
                backoff.wait(str(error))

    def send(self, timeout: float = _TIMEOUT_SECONDS) -> None:
        """Try once to send the report. Outside a cluster, print it instead."""
        if not (server := os.environ.get("LC_SERVER")):
            say(f"would report {http.to_json(self._body).decode()}")
            return
        # One of these variables ends with the token, for Sedna's library. Ours sends a header.
        token = required("WORKER_TOKEN")
        server = server.removesuffix(f"/token{token}")
        name = required("WORKER_NAME").removesuffix(f".token{token}")
        # urlsplit cannot parse this, because Kubernetes fills in an IPv6 address without brackets.
        host, _, port = server.removeprefix("http://").rstrip("/").rpartition(":")
        owner = {
            "name": name,
            "namespace": required("NAMESPACE"),
            "ownerName": required("OWNER_NAME"),
            "ownerKind": required("OWNER_KIND"),
        }
        address, path = (host.strip("[]"), int(port)), f"/sedna/workers/{quote(name, safe='')}/info"
        body = http.to_json(owner | self._body)
        try:
            with http.request(address, "POST", path, body, token=token, timeout=timeout) as reply:
                status, text = reply.status, reply.read().decode(errors="replace")
        except http.UNREACHABLE as error:
            raise AgentAway(f"{server}: {error}") from None
        # A pod can start before its token has reached the agent.
        if status == 401 or status >= 500:
            raise AgentAway(text)
        if status != 200:
            raise WorkerError(f"the node's agent refused a report: {text}")


class Courier:
    """Delivers progress in order, in the background. Only the newest `keeps` reports may wait."""

    def __init__(self, keeps: int = 1) -> None:
        self._waiting: deque[Report] = deque(maxlen=keeps)
        # `_lock` guards the queue. `_sending` is held while a report is under way, and taken first.
        self._lock, self._sending = threading.Lock(), threading.Lock()

    def take(self, report: Report) -> None:
        with self._lock:
            if not self._waiting:
                threading.Thread(target=self._run, daemon=True).start()
            self._waiting.append(report)

    def finish(self, report: Report) -> None:
        """Deliver the waiting reports and then `report`. Raises `WorkerError` for a refusal."""
        with self._sending:
            with self._lock:
                rest = [*self._waiting, report]
                self._waiting.clear()
            for each in rest:
                each.deliver()

    def _run(self) -> None:
        while True:
            try:
                if not self._send_oldest():
                    return
            except AgentAway:
                time.sleep(1)

    def _send_oldest(self) -> bool:
        """Try once to send the oldest report, and return whether more are waiting."""
        with self._sending:
            with self._lock:
                if not self._waiting:
                    return False
                report = self._waiting[0]
            try:
                report.send()
            except WorkerError as error:
                say(str(error))
            with self._lock:
                # Newer reports may have pushed this report out of the queue in the meantime.
                if self._waiting[0] is report:
                    self._waiting.popleft()
                return bool(self._waiting)
