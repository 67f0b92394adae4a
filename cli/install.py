"""`trimtab install` and `trimtab uninstall`."""

import asyncio
from typing import Annotated

import typer

from trimtab.cli import options

Timeout = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to wait.")]
# An apply under the manager's own name would remove the `caBundle` that the manager sets.
_FIELD_MANAGER = "trimtab-install"
OPTIONS = options.installing("namespace", "shards")


def install(
    ctx: typer.Context,
    features: options.Features = None,
    image: Annotated[
        str | None,
        typer.Option(help="An image that has trimtab installed. Only a local cluster needs none."),
    ] = None,
    install_namespace: options.InstallNamespace = "trimtab-system",
    webhook_port: options.WebhookPort = 9443,
    assignments: options.Assignments = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    timeout: Timeout = 300,
) -> None:
    """Put the manager into a cluster, or upgrade it, and wait until it serves."""
    from trimtab.features.report import Lack
    from trimtab.ops.connecting import connect
    from trimtab.ops.install import install
    from trimtab.ops.preflight import preflight
    from trimtab.runtimes.containers import DEFAULT_IMAGE

    installation = options.installation(
        ctx,
        assignments,
        features=features or (),
        image=image or DEFAULT_IMAGE,
        namespace=install_namespace,
        webhook_port=webhook_port,
    )

    async def run() -> list[Lack]:
        async with connect(kubeconfig, context, field_manager=_FIELD_MANAGER) as client:
            plan = await preflight(client, installation, has_image=bool(image))
            options.announce(client)
            typer.echo("\n".join(plan))
            return await install(client, installation, timeout, typer.echo)

    lacks = asyncio.run(run())
    for lack in lacks:
        typer.echo(lack)
    typer.echo(f"trimtab is ready, with {', '.join(installation.serving(lacks)) or 'no feature'}.")


def uninstall(
    crds: Annotated[
        bool, typer.Option("--crds", help="Also delete trimtab's CRDs, and so all users' jobs.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    timeout: Timeout = 300,
) -> None:
    """Remove the manager and its features' parts. Users' objects, CRDs and namespaces stay."""
    from trimtab.ops.connecting import connect
    from trimtab.ops.uninstall import Removal, refuse_local

    told = []

    def tell(line: str) -> None:
        told.append(line)
        typer.echo(line)

    async def run() -> None:
        async with connect(kubeconfig, context) as client:
            await refuse_local(client)
            options.announce(client)
            await (await Removal.of(client, timeout, tell)).uninstall(crds=crds)

    asyncio.run(run())
    if any(line.startswith("deleted ") for line in told):
        typer.echo("trimtab is removed." + " Its CRDs and users' objects were kept." * (not crds))
    else:
        typer.echo("trimtab is not installed in this cluster.")
