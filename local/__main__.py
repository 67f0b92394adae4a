"""The process that serves all nodes. `LocalCluster` starts it."""

import asyncio
import sys
from pathlib import Path

from trimtab.controller.errors import TrimtabError
from trimtab.local.directory import ClusterDirectory
from trimtab.local.namespaces import isolate
from trimtab.local.nodes import serve_nodes
from trimtab.local.requirements import unavailable


def main(directory: str, server_url: str, *options: str) -> None:
    """`options` are `--network` and the absolute directories to put on the pods' PATH."""
    try:
        isolate()
    except OSError as error:
        raise unavailable(
            f"it needs unprivileged user namespaces ({error}). Look at the sysctls "
            "user.max_user_namespaces, kernel.unprivileged_userns_clone and "
            "kernel.apparmor_restrict_unprivileged_userns, or at the container's seccomp profile"
        ) from None
    path = [Path(each) for each in options if each != "--network"]
    layout, reach_outside = ClusterDirectory(directory), "--network" in options
    asyncio.run(serve_nodes(layout, server_url, path, reach_outside=reach_outside))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except* TrimtabError as errors:
        print(errors.exceptions[0], file=sys.stderr)
        sys.exit(1)
