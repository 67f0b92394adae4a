import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options
from trimtab.ops.interrupts import stop_as_on_ctrl_c

if TYPE_CHECKING:
    from trimtab.controller import Client


def ui(
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            show_default="all, if you may list them",
            callback=lambda name: name and options.check_namespace(name),
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default="a free one")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Show the jobs, their curves and their logs in a browser."""
    from trimtab.ops.connecting import connect

    async def run() -> None:
        async with (
            connect(kubeconfig, context, namespace=namespace or "") as client,
            opened_page(client, namespace, port, browser=browser),
        ):
            await asyncio.Event().wait()

    stop_as_on_ctrl_c()
    with suppress(KeyboardInterrupt):
        asyncio.run(run())


@asynccontextmanager
async def opened_page(
    client: "Client", namespace: str | None = None, port: int = 0, *, browser: bool = True
) -> AsyncIterator[str]:
    import webbrowser

    from trimtab.controller.manager.logs import configure_logs
    from trimtab.ui.server import serving

    # The page itself tells of outages and of the server's warnings.
    configure_logs("error")
    async with serving(client, namespace, port) as link:
        typer.echo(f"The page is at {link} until Ctrl-C.")
        if browser:
            # Some browsers, such as those for a terminal, do not return until they are closed.
            Thread(target=webbrowser.open, args=[link], daemon=True).start()
        yield link
