"""Answers predictions over HTTP."""

import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

from trimtab.edge.worker import http, peers
from trimtab.edge.worker.environment import parameter, say

_LARGEST_BODY = 2**28


@cache
def announce_readiness() -> None:
    """Open the port of the pod's readiness probe. Unlike a file, a port ends with the process."""
    if port := parameter("READY_PORT", 0):
        server = http.Server("", port, http.Handler)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()


def serve(predict: Callable[[Any], Any], *, port: int | None = None, host: str = "") -> None:
    """Answer a POST of `{"data": x}` with `{"result": predict(x)}`, and any GET with 200.

    Each request has its own thread. On SIGTERM the server finishes the requests under way, and
    exits. The default port is the one at which edge workers look for the cloud worker.
    """

    class Predictions(http.Handler):
        def do_GET(self) -> None:
            self.reply(200, {"ready": True})

        def do_POST(self) -> None:
            try:
                if (body := self.read_body(_LARGEST_BODY)) is None:
                    self.reply(413, {"error": f"a request may have {_LARGEST_BODY} bytes"})
                    return
                data = http.unwrapped("data", body)
            except (ValueError, TypeError, KeyError):
                self.reply(400, {"error": 'expected JSON such as {"data": [1, 2]}'})
                return
            try:
                answer = http.wrapped("result", predict(data))
            except Exception as error:
                traceback.print_exc()
                self.reply(500, {"error": f"{type(error).__name__}: {error}"})
            else:
                self.send_json(200, answer)

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    port = parameter("BIG_MODEL_BIND_PORT", 5000) if port is None else port
    with peers.Server(host, port, Predictions) as server:
        say(f"serving on port {server.server_address[1]}")
        server.serve_forever()
