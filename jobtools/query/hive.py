"""Runs queries on HiveServer2, one after another."""

import logging
import math
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from yarl import URL

from trimtab.controller.retrying import poll_blocking
from trimtab.jobtools.query.session import Login, QueryFailed, check_reachable, print_rows

_PORT = 10000
_POLL_SECONDS, _RETRY_SECONDS, _REPLY_SECONDS = 0.2, 1, 300
# A quoted text or name, a comment, a semicolon, or any other run of characters.
_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|`[^`]*+`|--[^\n]*+|/\*.*?\*/|[^;'"`/-]++|.""",
    re.DOTALL,
)


def run(request: Mapping[str, Any], login: Login) -> None:
    from impala import dbapi

    # The client would log each failure with a traceback before raising it.
    logging.getLogger("impala").setLevel(logging.CRITICAL)
    url = URL(request["endpoint"])
    assert url.host
    check_reachable(url.host, url.port or _PORT)
    options = {
        "host": url.host,
        "port": url.port or _PORT,
        "database": url.path.strip("/") or None,
        "auth_mechanism": "NOSASL" if url.scheme == "hive+nosasl" else "PLAIN",
        "user": login.user,
        "password": login.password or None,
        "use_ssl": url.scheme == "hive+tls",
        "verify_cert": url.scheme == "hive+tls",
        "timeout": _REPLY_SECONDS,
        # The client's own retries could send a statement twice.
        "retries": 1,
    }
    session = _Session(lambda: dbapi.connect(**options).cursor(user=login.user))
    if request["tags"]:
        print(f"tags: {', '.join(request['tags'])}", file=sys.stderr)
    try:
        for number, query in enumerate(request["queries"], 1):
            _run_with_retries(session, query, f"query {number} of {len(request['queries'])}")
    finally:
        session.close()


def statements(script: str) -> Iterator[str]:
    """Split a script, as HiveServer2 takes one statement at a time, with no semicolon."""
    tokens: list[str] = []
    for token in (*_TOKEN.findall(script), ";"):
        if token != ";":
            tokens.append(token)
            continue
        if any(each.strip() and not each.startswith(("--", "/*")) for each in tokens):
            yield "".join(tokens).strip()
        tokens = []


class _Session:
    """All queries share a session, so that a setting or a temporary table holds for later ones."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._cursor: Any = None

    def execute(self, statement: str, deadline: float) -> None:
        from impala.error import Error

        cursor = self._cursor = self._cursor or self._connect()
        try:
            cursor.execute_async(statement)
            left = deadline - time.monotonic()
            if not poll_blocking(lambda: not cursor.is_executing(), _POLL_SECONDS, patience=left):
                cursor.cancel_operation()
                raise QueryFailed("timeoutSec has passed, so it was cancelled")
            # No public call raises the failure of a statement that has no rows.
            cursor._wait_to_finish()  # noqa: SLF001
            # Spark gives every statement a result, and the client trips over one with no columns.
            with suppress(IndexError):
                if cursor.has_result_set:
                    first = cursor.fetchmany(1)
                    print_rows(cursor.description, chain(first, cursor))
        except Exception as error:
            if not isinstance(error, Error | QueryFailed):
                # The connection is broken.
                self.close()
            raise

    def close(self) -> None:
        cursor, self._cursor = self._cursor, None
        for step in (cursor.cancel_operation, cursor.close) if cursor else ():
            with suppress(Exception):
                step()


def _run_with_retries(session: _Session, query: Mapping[str, Any], title: str) -> None:
    """A retry goes on at the statement that failed."""
    import tenacity

    left = deque(statements(query["query"]))

    def run_the_rest() -> None:
        deadline = time.monotonic() + (query["timeoutSec"] or math.inf)
        try:
            while left:
                session.execute(left[0], deadline)
                left.popleft()
        except Exception as error:
            # The message is cut where its Java stack trace begins.
            raise QueryFailed(f"{title}: " + str(error).partition("\n\tat ")[0]) from None

    def announce(state: Any) -> None:
        print(f"{state.outcome.exception()}; trying again", file=sys.stderr)

    stop = tenacity.stop_after_attempt(query["retryCount"] + 1)
    wait = tenacity.wait_fixed(_RETRY_SECONDS)
    tenacity.Retrying(stop=stop, wait=wait, before_sleep=announce, reraise=True)(run_the_rest)
