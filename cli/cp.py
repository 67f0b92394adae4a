import asyncio
import signal
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options

if TYPE_CHECKING:
    from trimtab.jobtools.transfer.stream import Header

_FORMS = """Each of SOURCE and DEST is one of these:

\b
  PATH              on this machine
  KIND/NAME         a job's or the best Trial's output, a Model or a Dataset
  KIND/NAME:PATH    a part of that, or an absolute path in the job's pods
  pvc/NAME:PATH     in a PersistentVolumeClaim
  node/NAME:PATH    on a node
  s3://BUCKET/PATH  in S3

A folder's files go into DEST, which is made if it is missing.
"""
OPTIONS = {"epilog": _FORMS}


def cp(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    dest: Annotated[str, typer.Argument(metavar="DEST")],
    force: Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")] = False,
    secret: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The Secret that opens S3.", show_default="your own keys"
        ),
    ] = "",
    node: Annotated[
        str, typer.Option(metavar="NAME", help="The node that has an object's host path.")
    ] = "",
    image: Annotated[
        str, typer.Option(help="For the pod that copies.", show_default="the manager's")
    ] = "",
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Copy a job's output or a Model to this machine, or data to a claim, a node or S3."""
    from rich import filesize, progress
    from rich.console import Console

    from trimtab.cli.status_text import plain
    from trimtab.controller import TrimtabError
    from trimtab.controller.manager.logs import configure_logs
    from trimtab.ops.connecting import connect
    from trimtab.ops.copying.copy import Copier

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("", total=None)
    copier = Copier(
        connect=partial(connect, kubeconfig, context, namespace=namespace or ""),
        force=force,
        secret=secret,
        node=node,
        image=image,
        say=lambda text: console.out(plain(text), highlight=False),
        show=lambda done, size: bar.update(task, completed=done, total=size),
    )

    async def run() -> "Header":
        copying = asyncio.ensure_future(copier.copy(source, dest))
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                asyncio.get_running_loop().add_signal_handler(number, copying.cancel)
        return await copying

    configure_logs("error")
    try:
        with bar:
            copied = asyncio.run(run())
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGTERM)
    except TrimtabError as error:
        # The text may quote the names of files that a job chose.
        raise TrimtabError(plain(str(error))) from None
    files = f"{copied.files:,} file{'s' * (copied.files != 1)}"
    typer.echo(f"Copied {files}, {filesize.decimal(copied.size)}.")
