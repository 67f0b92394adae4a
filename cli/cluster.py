"""`trimtab up` and `trimtab down`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import options

Directory = Annotated[
    Path | None,
    typer.Option("--dir", help="The cluster's directory.", show_default="~/.local/state/trimtab"),
]


def up(
    directory: Directory = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Return once ready, and leave the cluster running.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Bring back the last run's objects and claims.")
    ] = False,
    network: Annotated[
        bool, typer.Option("--network", help="Let pods reach whatever this machine can.")
    ] = False,
    path: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR", help="A directory to put first on the pods' PATH. May be repeated."
        ),
    ] = None,
    assignments: options.Assignments = None,
) -> None:
    """Run a local cluster with trimtab's CRDs, runtimes and manager."""
    from trimtab.controller.controlplane.binaries import binary
    from trimtab.ops import lifetime
    from trimtab.ops.settings import with_assignments

    settings = with_assignments({}, assignments or ())
    stop = f"trimtab down --dir {shlex.quote(str(directory))}" if directory else "trimtab down"

    def announce(kubeconfig: Path) -> None:
        typer.echo("The cluster is ready. To use it:\n")
        typer.echo(f"  export KUBECONFIG={shlex.quote(str(kubeconfig))}")
        typer.echo(f"  alias kubectl={shlex.quote(str(binary('kubectl')))}  # if you have none\n")
        typer.echo(f"Stop it with `{stop}`." if detach else f"Stop it with Ctrl-C or `{stop}`.")

    chosen = lifetime.Options(path=path or [], settings=settings, network=network, resume=resume)
    wanted = directory or lifetime.default_directory(), chosen
    if detach:
        announce(lifetime.start_detached(*wanted))
    else:
        lifetime.serve(*wanted, announce)


def down(directory: Directory = None) -> None:
    """Stop the local cluster and all its pods."""
    from trimtab.ops import lifetime

    directory = directory or lifetime.default_directory()
    stopped = lifetime.stop(directory)
    typer.echo(f"{'Stopped the cluster' if stopped else 'No cluster is running'} in {directory}.")
