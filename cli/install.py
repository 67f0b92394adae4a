"""`trimtab install` and `trimtab uninstall`."""

import asyncio
from typing import Annotated

import typer

from trimtab.cli import options
from trimtab.cli.manager import FeatureSettings

Timeout = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to wait.")]
# Not the manager's own name, or an apply would take back the `caBundle` that the manager sets.
_FIELD_MANAGER = "trimtab-install"


def install(
    features: options.Features = None,
    image: options.Image = "trimtab:latest",
    install_namespace: options.InstallNamespace = "trimtab-system",
    namespace: options.Namespaces = None,
    shards: options.Shards = 0,
    trainjob_progress: options.Progress = False,
    stock_runtimes: options.StockRuntimes = True,
    allowed_root: options.AllowedRoots = None,
    image_hub: options.ImageHub = None,
    settings: FeatureSettings = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    timeout: Timeout = 300,
) -> None:
    """Put the manager into a cluster, or upgrade it, and wait until it serves."""
    from trimtab.controller import Client
    from trimtab.ops.install import install
    from trimtab.ops.installation import Installation

    installation = Installation(
        features=features or (),
        image=image,
        namespace=install_namespace,
        serves=namespace or (),
        shards=shards,
        trainjob_progress=trainjob_progress,
        stock_runtimes=stock_runtimes,
        edge=options.edge_settings(allowed_root, image_hub),
        flags=settings or (),
    )

    async def run() -> None:
        async with Client(kubeconfig, context=context, field_manager=_FIELD_MANAGER) as client:
            await install(client, installation, timeout, typer.echo)

    asyncio.run(run())
    typer.echo(f"trimtab is ready, with {', '.join(installation.chosen)}.")


def uninstall(
    crds: Annotated[
        bool, typer.Option("--crds", help="Also delete trimtab's CRDs, and so all users' jobs.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    timeout: Timeout = 300,
) -> None:
    """Remove the manager and the agents. Users' objects, CRDs and namespaces stay."""
    from trimtab.controller import Client
    from trimtab.ops.install import uninstall

    removed = []

    def tell(line: str) -> None:
        removed.append(line)
        typer.echo(line)

    async def run() -> None:
        async with Client(kubeconfig, context=context) as client:
            await uninstall(client, crds=crds, timeout=timeout, tell=tell)

    asyncio.run(run())
    if removed:
        typer.echo("trimtab is removed." + " Its CRDs and users' objects were kept." * (not crds))
    else:
        typer.echo("trimtab is not installed in this cluster.")
