"""The Linux namespaces that hold the nodes, made without privileges."""

import ctypes
import os
import signal
import socket
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn, TypeVar

T = TypeVar("T")

_NEW_MOUNTS = 0x00020000
_NEW_USERS = 0x10000000
_NEW_PIDS = 0x20000000
_NEW_NETWORK = 0x40000000
_NO_SUID_DEV_EXEC = 0b1110
_SET_PARENT_DEATH_SIGNAL = 1
_DROP_CAPABILITY = 24
_SET_NO_NEW_PRIVILEGES = 38


def isolate() -> None:
    """Go on as root of new user, mount and PID namespaces. Call it before any thread starts.

    The kernel kills everything in a PID namespace when its first process ends, and the first
    process ends with the caller. So no pod outlives the nodes, however they end. On SIGTERM the
    calling process is the last to end, so whoever waits for it has waited for every pod.
    """
    user, group = os.geteuid(), os.getegid()
    _libc("unshare", _NEW_USERS | _NEW_MOUNTS | _NEW_PIDS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    # SIGTERM is blocked until it has a handler, or it could orphan a child not yet tied to us.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if first := os.fork():
        signal.signal(signal.SIGTERM, lambda *_: os.kill(first, signal.SIGKILL))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    if first:
        _reap_until(first)
    _libc("prctl", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    _libc("mount", b"proc", b"/proc", b"proc", _NO_SUID_DEV_EXEC, None)
    # The first process inherits every orphan, so it does nothing but reap.
    if second := os.fork():
        _reap_until(second)


def enter(descriptor: int) -> None:
    """Move the calling thread into a namespace. A PID namespace takes only its later children."""
    _libc("setns", descriptor, 0)


def keep_capabilities(kept: Collection[int]) -> None:
    """Let the programs that this process executes have no capabilities but `kept`."""
    for number in range(int(Path("/proc/sys/kernel/cap_last_cap").read_bytes()) + 1):
        if number not in kept:
            _libc("prctl", _DROP_CAPABILITY, number, None, None, None)
    _libc("prctl", _SET_NO_NEW_PRIVILEGES, 1, None, None, None)


class NetworkNamespace:
    """A private network stack, which lasts until `close` and the end of all that uses it.

    A namespace belongs to a thread, and a socket stays in the one where it was made. So one event
    loop serves sockets of the host and of every pod.
    """

    def __init__(self) -> None:
        def create() -> int:
            _libc("unshare", _NEW_NETWORK)
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

        self.descriptor = _in_new_thread(create)

    def enter(self) -> None:
        """Move the calling thread here. It cannot return to the host's network."""
        enter(self.descriptor)

    def call(self, function: Callable[[], T]) -> T:
        def inside() -> T:
            self.enter()
            return function()

        return _in_new_thread(inside)

    def socket(self, kind: int = socket.SOCK_STREAM) -> socket.socket:
        made = self.call(lambda: socket.socket(socket.AF_INET, kind))
        made.setblocking(False)
        return made

    def close(self) -> None:
        os.close(self.descriptor)
        # The descriptor may be reused for another namespace, which a late caller must not enter.
        self.descriptor = -1


def _in_new_thread(function: Callable[[], T]) -> T:
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def _reap_until(child: int) -> NoReturn:
    while True:
        ended, status = os.wait()
        if ended == child:
            os._exit(os.waitstatus_to_exitcode(status) & 255)


def _libc(name: str, *arguments: int | bytes | None) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
