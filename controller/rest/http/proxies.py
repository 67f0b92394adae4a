"""Which proxy, if any, leads to a server."""

import ipaddress
import os

from yarl import URL


def proxy_from_environment(server: URL) -> str | None:
    """As Go chooses one: NO_PROXY may hold address ranges, and loopback is never proxied."""

    def variable(name: str) -> str:
        return os.environ.get(name.upper()) or os.environ.get(name, "")

    proxy = variable(f"{server.scheme}_proxy")
    exceptions = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if not proxy or any(_covers(each.strip(), server) for each in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(exception: str, server: URL) -> bool:
    host = server.host or ""
    exception = exception.removesuffix(f":{server.port}")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(exception, strict=False)
    except ValueError:
        domain = exception.lstrip("*.")
        return exception == "*" or bool(domain and f".{host}".endswith(f".{domain}"))
