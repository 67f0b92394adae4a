"""Lets a command clean up in one way, however it is asked to stop."""

import signal


def stop_as_on_ctrl_c() -> None:
    """Make SIGTERM act as Ctrl-C, also in a script's background job, which ignores SIGINT."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Under `asyncio.run`, SIGINT has a handler that cancels the main task, so SIGTERM is passed on.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
