"""The process that serves all nodes. `LocalCluster` starts it."""

import asyncio
import sys
from pathlib import Path

from trimtab.controller.errors import TrimtabError
from trimtab.local.directory import ClusterDirectory
from trimtab.local.namespaces import isolate
from trimtab.local.nodes import serve_nodes
from trimtab.local.requirements import unavailable


def main(directory: str, server_url: str, *path: str) -> None:
    try:
        isolate()
    except OSError as error:
        raise unavailable(
            f"it needs unprivileged user namespaces ({error}). Look at the sysctls "
            "user.max_user_namespaces, kernel.unprivileged_userns_clone and "
            "kernel.apparmor_restrict_unprivileged_userns, or at the container's seccomp profile"
        ) from None
    asyncio.run(serve_nodes(ClusterDirectory(directory), server_url, [Path(each) for each in path]))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except TrimtabError as error:
        sys.exit(str(error))
