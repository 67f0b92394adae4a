import asyncio
import shlex
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options
from trimtab.cli.ui import opened_page
from trimtab.ops.interrupts import stop_as_on_ctrl_c

if TYPE_CHECKING:
    from trimtab.local import LocalCluster
    from trimtab.ops.demo.scene import Report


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
    ui: Annotated[
        bool, typer.Option("--ui", help="Show the jobs in a browser, and keep the cluster up.")
    ] = False,
) -> None:
    """Run five kinds of learning job, on a throwaway local cluster or on one that you name."""
    from trimtab.controller import TrimtabError
    from trimtab.ops.connecting import connect
    from trimtab.ops.demo import demo_cluster, run_demo_on

    start = time.monotonic()

    def report(source: str, text: str) -> None:
        label = typer.style(f"{time.monotonic() - start:5.1f}s  {source:<16}", dim=True)
        typer.echo(f"{label} {text}")

    async def run_on_cluster() -> dict[str, str | Exception]:
        [directory] = options.checked_roots([data_dir or "/data"], "--data-dir")
        async with connect(kubeconfig, context) as client:
            options.announce(client)
            return await run_demo_on(client, report, image=image, directory=directory)

    # However it is stopped, the demo must remove its namespace or its cluster's files.
    stop_as_on_ctrl_c()
    if (kubeconfig or context) and ui:
        raise typer.BadParameter("--ui is for the local cluster; run `trimtab ui` beside this demo")
    if kubeconfig or context:
        results = asyncio.run(run_on_cluster())
        _show(results)
        if failed := [name for name, each in results.items() if isinstance(each, Exception)]:
            raise TrimtabError(f"of the demo's jobs, {' and '.join(failed)} failed")
    elif image or data_dir:
        raise typer.BadParameter("--image and --data-dir need --kubeconfig or --context")
    else:
        if ui:
            from trimtab.ui.server import libraries

            # A missing extra is reported before the cluster starts.
            libraries()
        with demo_cluster(report) as cluster:
            (_run_with_page if ui else _run)(cluster, report)
        typer.echo("\nTo run jobs of your own, start with `trimtab up`.")


def _run(cluster: "LocalCluster", report: "Report") -> None:
    from trimtab.ops.demo.jobs import run_locally

    _show(asyncio.run(run_locally(cluster, report)))


def _run_with_page(cluster: "LocalCluster", report: "Report") -> None:
    from trimtab.controller.retrying import poll
    from trimtab.ops.connecting import connect
    from trimtab.ops.demo.jobs import run_locally

    async def check() -> None:
        cluster.check()

    async def run() -> None:
        async with connect(cluster.kubeconfig, None) as client, opened_page(client) as link:
            _show(await run_locally(cluster, report))
            typer.echo(f"\n  export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}\n")
            typer.echo(f"The cluster and the page at {link} stay up until Ctrl-C.")
            await poll(check, 1)

    with suppress(KeyboardInterrupt):
        asyncio.run(run())


def _show(results: Mapping[str, str | Exception]) -> None:
    typer.echo()
    for name, result in results.items():
        typer.secho(f"{name}: {'failed: ' * isinstance(result, Exception)}{result}", bold=True)
