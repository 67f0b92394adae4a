"""`trimtab agent`, and the options that other commands share with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from trimtab.features.edge.settings import EdgeSettings

AllowedRoots = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH",
        help="A directory of the nodes that edge jobs may use. May be repeated.",
        show_default="/data, /model, /models, /output",
    ),
]

ImageHub = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TYPE[:VERSION]=IMAGE", help="The image for a workerSpec. May be repeated."
    ),
]


def edge_settings(roots: list[str] | None, hub: list[str] | None, **more: Any) -> "EdgeSettings":
    from trimtab.features.edge.settings import DEFAULT_ROOTS, EdgeSettings

    images = {}
    for entry in hub or ():
        key, _, images[key] = entry.partition("=")
        if not (key and images[key]):
            raise typer.BadParameter(f"{entry!r} is not TYPE=IMAGE", param_hint="--image-hub")
    return EdgeSettings(roots=roots or DEFAULT_ROOTS, image_hub=images, **more)


def agent(
    manager: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the manager listens for agents.")
    ],
    token_file: Annotated[Path, typer.Option(help="Holds a token that is bound to this pod.")],
    ca_file: Annotated[Path, typer.Option(help="Holds the certificate that signed the manager's.")],
    host_mount: Annotated[Path, typer.Option(help="Where the node's / is seen.")] = Path("/"),
    allowed_root: AllowedRoots = None,
    worker_bind_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where this node's workers report.")
    ] = ":7364",
) -> None:
    """Run the agent of an edge node, until SIGINT or SIGTERM."""
    from trimtab.edge.agent.main import Agent

    Agent(
        manager=manager,
        token=token_file,
        authority=ca_file,
        host_mount=host_mount,
        roots=edge_settings(allowed_root, None).roots,
        address=worker_bind_address,
    ).serve()
