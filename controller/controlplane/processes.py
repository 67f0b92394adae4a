"""Server processes that end when their owner does."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from trimtab.controller.errors import TrimtabError
from trimtab.controller.retrying import poll_blocking

# The guard holds the read end of a pipe from its owner. The pipe closes however the owner ends,
# SIGKILL included, and unlike PR_SET_PDEATHSIG this is not tied to one thread, or to Linux.
_GUARD = """
import os, subprocess, sys, threading
stop, *command = sys.argv[1:]
child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (os.read(0, 1), child.send_signal(int(stop))), daemon=True).start()
os._exit(child.wait() & 255)
"""


class Process:
    """A running program whose output goes to `log`. Errors name it after that file.

    The program gets `stop_signal` from `kill` or when its owner ends, and must exit on that signal.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        stop_signal: int = signal.SIGKILL,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self.name = log.stem
        self.log = log
        with log.open("ab") as output:
            self.guard = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _GUARD, str(stop_signal), *command],
                env={**os.environ, **(variables or {})},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                # Ctrl-C must reach only the owner, which stops things in order.
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self.guard.poll() is None

    def check(self) -> None:
        if not self.running:
            raise TrimtabError(f"{self.name} exited:\n{self.last_lines()}")

    def wait_until(self, ready: Callable[[], bool], *, timeout: float = 120) -> None:
        def is_ready() -> bool:
            if not (answer := ready()):
                self.check()
            return answer

        if not poll_blocking(is_ready, 0.05, patience=timeout):
            raise TrimtabError(f"{self.name} did not become ready:\n{self.last_lines()}")

    def last_lines(self, count: int = 10) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-count:])

    def kill(self) -> None:
        assert self.guard.stdin
        self.guard.stdin.close()
        self.guard.wait()
