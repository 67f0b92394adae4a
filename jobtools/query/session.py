"""What the engines' clients have in common."""

import json
import socket
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

_MOST_ROWS = 1000
_CONNECT_SECONDS = 20


class QueryFailed(Exception):
    """The query did not succeed. The message is shown to the user."""


class Unreachable(QueryFailed):
    """Nothing was sent, so it is safe to try again."""


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)
    token: str = field(repr=False)


def check_reachable(host: str, port: int) -> None:
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Unreachable(f"cannot reach {host}:{port}: {error}") from None


def print_rows(columns: Sequence[Sequence[Any]] | None, rows: Iterable[Sequence[Any]]) -> None:
    """Print the names and first rows as JSON lines. Fetch all rows, or the query might not end."""
    if columns:
        print(json.dumps([each[0] for each in columns]))
    count = 0
    for count, row in enumerate(rows, 1):
        if count <= _MOST_ROWS:
            print(json.dumps(row, default=str))
    shown = f", of which {_MOST_ROWS} are shown" if count > _MOST_ROWS else ""
    sys.stdout.flush()
    print(f"{count} rows{shown}", file=sys.stderr)
