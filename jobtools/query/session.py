"""What the engines' clients have in common."""

import json
import re
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

_MOST_ROWS = 1000
_CONNECT_SECONDS = 20
# A quoted text or name, a comment, a semicolon, or any other run of characters.
_TOKEN = re.compile(
    r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|`[^`]*+`|--[^\n]*+|/\*.*?\*/|[^;'"`/-]++|.""",
    re.DOTALL,
)


class QueryFailed(Exception):
    """Its text is for the user."""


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


def statements(script: str) -> Iterator[str]:
    """HiveServer2 takes one at a time, with no semicolon."""
    tokens: list[str] = []
    for token in (*_TOKEN.findall(script), ";"):
        if token != ";":
            tokens.append(token)
            continue
        if any(each.strip() and not each.startswith(("--", "/*")) for each in tokens):
            yield "".join(tokens).strip()
        tokens = []


def print_rows(columns: Sequence[Sequence[Any]] | None, rows: Iterable[Sequence[Any]]) -> None:
    """As JSON lines: the names, then the values. All are fetched, or the query might not finish."""
    if columns:
        print(json.dumps([each[0] for each in columns]))
    count = 0
    for count, row in enumerate(rows, 1):
        if count <= _MOST_ROWS:
            print(json.dumps(row, default=str))
    shown = f", of which {_MOST_ROWS} are shown" if count > _MOST_ROWS else ""
    sys.stdout.flush()
    print(f"{count} rows{shown}", file=sys.stderr)
