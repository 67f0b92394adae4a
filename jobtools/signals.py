"""Lets a program be stopped when it is the first process of a container."""

import os
import signal
import threading


def heed_sigterm() -> None:
    """End at once on SIGTERM, as any other process does. A program's own handler stays.

    The kernel drops the signal for a PID 1 with no handler, which is then killed only after the
    pod's whole grace period.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if os.getpid() == 1 and is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
