"""Reads addresses of the form HOST:PORT."""

from trimtab.controller.errors import ConfigError


def is_on(address: str | None) -> bool:
    """As in controller-runtime, the address `0` turns a server off."""
    return address not in (None, "", "0")


def split_address(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise ConfigError(f"{address!r} is no address: write HOST:PORT, or :PORT for every host")
    return host.strip("[]"), int(port)


def check_webhook_url(url: str | None) -> None:
    if url and not url.startswith("https://"):
        raise ConfigError(f"a webhook URL starts with https://, unlike {url!r}")
