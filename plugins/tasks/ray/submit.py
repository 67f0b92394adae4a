"""Runs as `python -c` in the user's image: submits its arguments as a Ray job, and ends as it does.

`ray job submit` would join them in a way that lets the head's shell expand them.
"""

import asyncio
import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# The first process of a container gets only the signals that it handles. Ray is slow to import.
signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))

from ray.job_submission import JobSubmissionClient  # noqa: E402

_PATIENCE_SECONDS = 120


def patiently(call: Callable[[], Any]) -> Any:
    """A head opens its port before it takes jobs. A lost head is to get the blame itself."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return call()
        except (OSError, RuntimeError) as error:
            if "status code 400" in str(error):
                raise
            time.sleep(1)
    return call()


def submit() -> None:
    # An earlier try may have got through.
    if not client.list_jobs():
        runtime_env = json.loads(os.environ["JOB_RUNTIME_ENV"])
        command = shlex.join(sys.argv[1:])
        client.submit_job(submission_id="task", entrypoint=command, runtime_env=runtime_env)


async def print_log() -> None:
    async for text in client.tail_job_logs("task"):
        print(text, end="", flush=True)


client = patiently(JobSubmissionClient)
patiently(submit)
with suppress(Exception):
    asyncio.run(print_log())
while not (job := patiently(lambda: client.get_job_info("task"))).status.is_terminal():
    time.sleep(1)
if job.status != "SUCCEEDED":
    print(job.message, file=sys.stderr)
    sys.exit(1)
