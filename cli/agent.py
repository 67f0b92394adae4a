from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli.options import checked_roots


def agent(
    manager: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the manager listens for agents.")
    ],
    token_file: Annotated[Path, typer.Option(help="Holds a token that is bound to this pod.")],
    ca_file: Annotated[Path, typer.Option(help="Holds the certificate that signed the manager's.")],
    host_mount: Annotated[Path, typer.Option(help="Where the node's / is seen.")] = Path("/"),
    allowed_root: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="A directory that it may use. May be repeated."),
    ] = None,
    worker_bind_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where this node's workers report.")
    ] = ":7364",
    # Only for the local cluster, whose workers run as the agent's user and need no permissions.
    same_user: Annotated[bool, typer.Option("--same-user", hidden=True)] = False,
) -> None:
    """Run the agent of an edge node, until SIGINT or SIGTERM."""
    from trimtab.edge.agent.main import Agent

    Agent(
        manager=manager,
        token=token_file,
        authority=ca_file,
        host_mount=host_mount,
        roots=checked_roots(allowed_root, "--allowed-root"),
        address=worker_bind_address,
        is_same_user=same_user,
    ).serve()
