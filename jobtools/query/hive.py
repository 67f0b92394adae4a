"""Queries on HiveServer2, one after another."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from yarl import URL

from trimtab.jobtools.query.session import (
    Login,
    QueryFailed,
    check_reachable,
    print_rows,
    statements,
)

_PORT = 10000
_POLL_SECONDS, _RETRY_SECONDS, _REPLY_SECONDS = 0.2, 1, 300


def run(request: Mapping[str, Any], login: Login) -> None:
    from impala import dbapi

    # It logs each failure with a traceback before it raises it.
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


class _Session:
    """One for all queries, so that a setting or a temporary table holds for the later ones."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._cursor: Any = None

    def execute(self, statement: str, deadline: float | None) -> None:
        from impala.error import Error

        cursor = self._cursor = self._cursor or self._connect()
        try:
            cursor.execute_async(statement)
            while cursor.is_executing():
                if deadline and time.monotonic() > deadline:
                    cursor.cancel_operation()
                    raise QueryFailed("timeoutSec has passed, so it was cancelled")
                time.sleep(_POLL_SECONDS)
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
    left = deque(statements(query["query"]))
    for retries in reversed(range(query["retryCount"] + 1)):
        deadline = time.monotonic() + query["timeoutSec"] if query["timeoutSec"] else None
        try:
            while left:
                session.execute(left[0], deadline)
                left.popleft()
            return
        except Exception as error:
            # A Java stack trace follows.
            problem = f"{title}: " + str(error).partition("\n\tat ")[0]
            if not retries:
                raise QueryFailed(problem) from None
            print(f"{problem}; trying again", file=sys.stderr)
            time.sleep(_RETRY_SECONDS)
