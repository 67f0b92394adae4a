import asyncio
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from trimtab.cli import options


def demo(
    kubeconfig: Annotated[
        Path | None, typer.Option(help="Use this cluster, which has the manager.")
    ] = None,
    context: options.KubeContext = None,
    image: Annotated[
        str | None, typer.Option(help="trimtab's full image.", show_default="the manager's")
    ] = None,
    data_dir: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="One of the manager's allowed roots.", show_default="/data"
        ),
    ] = None,
) -> None:
    """Run five kinds of learning job, on a throwaway local cluster or on one that you name."""
    from trimtab.controller import TrimtabError
    from trimtab.ops.connecting import connect
    from trimtab.ops.demo import run_demo, run_demo_on

    start = time.monotonic()

    def report(source: str, text: str) -> None:
        label = typer.style(f"{time.monotonic() - start:5.1f}s  {source:<16}", dim=True)
        typer.echo(f"{label} {text}")

    async def run_on_cluster() -> dict[str, str | Exception]:
        [directory] = options.checked_roots([data_dir or "/data"], "--data-dir")
        # SIGTERM acts as Ctrl-C, so that the demo still removes its namespace.
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        async with connect(kubeconfig, context) as client:
            options.announce(client)
            return await run_demo_on(client, report, image=image, directory=directory)

    if kubeconfig or context:
        results = asyncio.run(run_on_cluster())
        _show(results)
        if failed := [name for name, each in results.items() if isinstance(each, Exception)]:
            raise TrimtabError(f"of the demo's jobs, {' and '.join(failed)} failed")
    elif image or data_dir:
        raise typer.BadParameter("--image and --data-dir need --kubeconfig or --context")
    else:
        _show(run_demo(report))
        typer.echo("\nTo run jobs of your own, start with `trimtab up`.")


def _show(results: Mapping[str, str | Exception]) -> None:
    typer.echo()
    for name, result in results.items():
        typer.secho(f"{name}: {'failed: ' * isinstance(result, Exception)}{result}", bold=True)
