"""Tells when an inference worker is ready, though no spec says which library its image has.

Our library opens a port once it has its model. Sedna's gives no sign, so a worker whose Python has
only that library is ready once it has stayed up for a while.
"""

from pathlib import PurePosixPath

from trimtab.apis.core import v1 as core

READY_PORT = 7365
_STEADY_SECONDS = 10

_CHECK = f"""\
import importlib.util, socket, time
if importlib.util.find_spec("sedna") and not importlib.util.find_spec("trimtab"):
    time.sleep({_STEADY_SECONDS})
else:
    socket.create_connection(("127.0.0.1", {READY_PORT}))
"""
# The worker's Python may not be on the PATH, so the shell first looks for the port by itself.
_IN_SHELL = (
    f"grep -qs ':{READY_PORT:X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6"
    ' || python -c "$0" || python3 -c "$0"'
)


def probe_port(container: core.Container, port: int) -> None:
    action = core.TCPSocketAction(port=port)
    container.readiness_probe = core.Probe(tcp_socket=action, period_seconds=1)


def probe_library(container: core.Container) -> None:
    program = container.command[0] if container.command else ""
    is_python = PurePosixPath(program).name.startswith("python")
    command = [program, "-c", _CHECK] if is_python else ["sh", "-c", _IN_SHELL, _CHECK]
    probe = core.Probe.from_dict({"exec": {"command": command}})
    probe.period_seconds, probe.timeout_seconds = 1, 3 * _STEADY_SECONDS
    if container.startup_probe:
        container.readiness_probe = probe
    else:
        # A startup probe ends when it passes, so it costs a small node nothing from then on. With
        # this threshold it never restarts a worker that is slow to load.
        probe.failure_threshold = 2**31 - 1
        container.startup_probe = probe
