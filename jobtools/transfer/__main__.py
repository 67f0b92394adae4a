"""`python -m trimtab.jobtools.transfer ACTION PATH`, where `PATH` may be a URL.

A problem is one line on standard error, and the exit code is then not 0.
"""

import json
import os
import sys
from pathlib import Path

from trimtab.jobtools.initializer.request import Hopeless
from trimtab.jobtools.initializer.s3 import credentials_from
from trimtab.jobtools.storage import RemotePlace, explain, urls
from trimtab.jobtools.transfer.receiving import receive, writable_folder
from trimtab.jobtools.transfer.sending import listed, send
from trimtab.jobtools.transfer.stream import DENIED, S3_PREFIX, Denial, Refusal


def main(action: str, path: str) -> int:
    try:
        _do(action, path)
    except (OSError, Refusal, Hopeless, ValueError) as error:
        print(explain(error), file=sys.stderr, flush=True)
        if action.startswith("check") and isinstance(error, PermissionError) and error.filename:
            print(json.dumps(_denial(Path(error.filename))))
            return DENIED
        if action in ("receive", "overwrite"):
            print("failed", flush=True)
            # If a command leaves much of its input unread, Kubernetes may never report its end.
            while sys.stdin.buffer.read(1 << 20):
                pass
        return 1
    return 0


def _do(action: str, path: str) -> None:
    place = _remote(path.rstrip("/")) if urls.is_remote(path) else Path(path)
    if action == "check-reading":
        listed(place)
    elif action == "check-writing":
        writable_folder(Path(path))
    elif action == "send":
        send(place, sys.stdout.buffer)
    else:
        receive(sys.stdin.buffer, place, is_folder=path[-1] == "/", force=action == "overwrite")


def _remote(url: str) -> RemotePlace:
    if urls.is_web(url):
        return RemotePlace(url)
    ours = {k.removeprefix(S3_PREFIX): v for k, v in os.environ.items() if k.startswith(S3_PREFIX)}
    try:
        return RemotePlace(url, credentials_from({k: v.strip() for k, v in ours.items()})())
    except ImportError as error:
        raise Refusal(f"{error}; S3 needs trimtab[edge]") from None


def _denial(path: Path) -> Denial:
    """If `path` cannot even be looked at, a folder above it is in the way."""
    path = Path(os.path.realpath(path))
    blocking = next(each for each in (path, *path.parents) if os.path.exists(each))  # noqa: PTH110
    found = blocking.stat()
    is_listable = blocking.is_dir() and os.access(blocking, os.R_OK)
    is_empty = is_listable and all(each.name == "lost+found" for each in blocking.iterdir())
    return Denial(found.st_uid, found.st_gid, is_empty)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
