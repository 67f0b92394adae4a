"""Keeps the agent from the addresses at which a cloud hands out its node's credentials."""

import errno
import socket
from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

# The metadata services that are not link-local: AWS's and Google's on IPv6, Alibaba's and Azure's.
_METADATA = {*map(ip_address, ("fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254"))}
_METADATA |= {*map(ip_address, ("100.100.100.200", "168.63.129.16"))}
_HOLDING_IPV4 = ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")


class OffLimits(PermissionError):
    pass


def is_off_limits(host: str) -> bool:
    """Whether `host` is a forbidden address. A name passes, and is checked once it is resolved."""
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return False
    if isinstance(address, IPv6Address) and any(address in each for each in _HOLDING_IPV4):
        address = ip_address(address.packed[-4:])
    return address.is_link_local or address in _METADATA


def check(host: str) -> None:
    if is_off_limits(host):
        problem = f"{host} is a link-local or metadata address, to which the agent never connects"
        raise OffLimits(errno.EACCES, problem)


def new_socket(address: tuple[Any, ...]) -> socket.socket:
    """aiohttp's `socket_factory`. It sees each address that is dialled, also after a redirect."""
    family, type, protocol, _, (host, *_) = address
    # aiohttp leaves some spellings of an address, such as one large number, to the C library.
    for *_, numeric in socket.getaddrinfo(host, None, family, type):
        check(str(numeric[0]))
    return socket.socket(family, type, protocol)
