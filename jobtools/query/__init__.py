"""Runs the query of a `presto` or `hive` Task, and prints its rows."""

import json
from collections.abc import Mapping
from pathlib import Path

from trimtab.jobtools.query import hive, presto
from trimtab.jobtools.query.session import Login, QueryFailed, Unreachable
from trimtab.plugins.tasks.queries import REQUEST_VERSION

__all__ = ["QueryFailed", "Unreachable", "run"]


def run(file: Path, environment: Mapping[str, str]) -> None:
    """Raises `QueryFailed`. An exception from a signal's handler cancels the query."""
    try:
        request = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise QueryFailed(f"cannot read {file}: {error}") from None
    if not isinstance(request, dict) or request.get("version") != REQUEST_VERSION:
        raise QueryFailed(f"{file} is no request of version {REQUEST_VERSION}")
    # A Secret made from a file often ends in a line break.
    names = "QUERY_USER", "QUERY_PASSWORD", "QUERY_TOKEN"
    user, password, token = (environment.get(name, "").rstrip("\r\n") for name in names)
    engine = hive if request["engine"] == "hive" else presto
    try:
        engine.run(request, Login(user or request["user"], password, token))
    except ImportError as error:
        needs = "trimtab's full image, not the slim one, or the extra trimtab[tasks]"
        raise QueryFailed(f"{request['engine']} queries need {needs}: {error}") from None
