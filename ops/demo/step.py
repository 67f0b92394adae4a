"""Runs one step of the demo in a pod on a node: `python -m trimtab.ops.demo.step REQUEST`."""

import json
import pkgutil
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from trimtab.ops.demo.digits import Digits

# Where the pod mounts the node's directory that holds the demo's folder.
MOUNT = "/node"


def predictions(files: Digits, url: str) -> Any:
    body = json.dumps({"data": files.test_images.tolist()}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)


def remove_folder(_: Digits, name: str) -> None:
    if (folder := Path(MOUNT, name)).exists():
        shutil.rmtree(folder)


def main(step: str, arguments: list[Any], folder: str, nodes: list[str]) -> None:
    """The pod's node plays the demo's `nodes`. Files for the other nodes are thrown away."""
    with tempfile.TemporaryDirectory() as discarded:
        files = Digits(lambda node: Path(MOUNT, folder) if node in nodes else Path(discarded))
        result = pkgutil.resolve_name(step)(files, *arguments)
    Path("/dev/termination-log").write_text(json.dumps(result))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
