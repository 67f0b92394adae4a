"""Runs one statement, with Trino's client or with PrestoDB's."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from yarl import URL

from trimtab.jobtools.query.session import Login, QueryFailed, check_reachable, print_rows


def run(request: Mapping[str, Any], login: Login) -> None:
    url = URL(request["endpoint"].removeprefix("presto+"))
    assert url.host and url.port
    if url.scheme != "https" and (login.password or login.token):
        raise QueryFailed(f"credentials go only over HTTPS, and the endpoint is {url}")
    check_reachable(url.host, url.port)
    options = {
        "host": url.host,
        "port": url.port,
        "http_scheme": url.scheme,
        "user": login.user,
        "source": "trimtab",
        "catalog": request["catalog"] or None,
        "schema": request["schema"] or None,
    }
    connect = _prestodb if request["endpoint"].startswith("presto+") else _trino
    cursor = connect(options, request["routingGroup"], login).cursor()
    try:
        cursor.execute(request["statement"].rstrip().removesuffix(";"))
        # PrestoDB's client knows the columns only once it has a row.
        first = cursor.fetchone()
        rest = iter(cursor.fetchone, None)
        print_rows(cursor.description, [] if first is None else chain([first], rest))
    except BaseException as error:
        with suppress(Exception):
            cursor.cancel()
        if isinstance(error, Exception):
            raise QueryFailed(str(getattr(error, "message", None) or error)) from None
        raise


def _trino(options: dict[str, Any], group: str, login: Login) -> Any:
    import trino

    basic = trino.auth.BasicAuthentication(login.user, login.password) if login.password else None
    return trino.dbapi.Connection(
        auth=trino.auth.JWTAuthentication(login.token) if login.token else basic,
        # A gateway routes by the header. A server chooses its resource group by the tag.
        http_headers={"X-Trino-Routing-Group": group} if group else None,
        client_tags=[group] if group else None,
        **options,
    )


def _prestodb(options: dict[str, Any], group: str, login: Login) -> Any:
    import prestodb

    headers = {"X-Presto-Routing-Group": group, "X-Presto-Client-Tags": group} if group else {}
    if login.token:
        headers["Authorization"] = f"Bearer {login.token}"
    auth = prestodb.auth.BasicAuthentication(login.user, login.password) if login.password else None
    return prestodb.dbapi.Connection(auth=auth, http_headers=headers, **options)
