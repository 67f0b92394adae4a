"""Picks ports for the servers of a test or a local cluster."""

import atexit
import socket
import sys

_MOST_RESERVED = 64 if sys.platform == "linux" else 0
_reserved: list[socket.socket] = []


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports for servers to listen on.

    On Linux the latest ports stay bound, so that the kernel gives them to nobody else. A server
    that sets `SO_REUSEADDR`, as Go's and asyncio's do, can still listen on them.
    """
    for _ in range(count):
        _reserved.append(each := socket.socket())
        each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        each.bind(("127.0.0.1", 0))
    ports = [each.getsockname()[1] for each in _reserved[-count:]]
    _release(keep=_MOST_RESERVED)
    return ports


@atexit.register
def _release(keep: int = 0) -> None:
    while len(_reserved) > keep:
        _reserved.pop(0).close()
