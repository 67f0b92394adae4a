"""`trimtab manifests` and `trimtab render`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options
from trimtab.cli.manager import FeatureSettings

if TYPE_CHECKING:
    from trimtab.apis import Resource


def manifests(
    features: options.Features = None,
    crds: Annotated[bool, typer.Option("--crds", help="Print only the CRDs.")] = False,
    runtimes: Annotated[
        bool, typer.Option("--runtimes", help="Print only the stock runtimes, which need the CRDs.")
    ] = False,
    image: options.Image = "trimtab:latest",
    install_namespace: options.InstallNamespace = "trimtab-system",
    namespace: options.Namespaces = None,
    shards: options.Shards = 0,
    webhook_url: options.WebhookUrl = None,
    webhook_port: options.WebhookPort = 9443,
    trainjob_progress: options.Progress = False,
    stock_runtimes: options.StockRuntimes = True,
    allowed_root: options.AllowedRoots = None,
    image_hub: options.ImageHub = None,
    settings: FeatureSettings = None,
) -> None:
    """Print the CRDs, RBAC and Deployment of the manager, and the edge agents."""
    from trimtab.ops.installation import Installation
    from trimtab.runtimes import stock

    if crds and runtimes:
        raise typer.BadParameter("apply the CRDs first, so give --crds and --runtimes in turn")
    installation = Installation(
        features=features or (),
        image=image,
        namespace=install_namespace,
        serves=namespace or (),
        shards=shards,
        webhook_url=webhook_url,
        webhook_port=webhook_port,
        trainjob_progress=trainjob_progress,
        stock_runtimes=stock_runtimes,
        edge=options.edge_settings(allowed_root, image_hub),
        flags=settings or (),
    )
    if runtimes:
        _print(stock.stock_runtimes(image))
    else:
        _print([*installation.definitions(), *([] if crds else installation.objects())])


def render(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE", help="Manifests, directories of them, or - for standard input."
        ),
    ],
    operators: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Render Tasks as with the operators of ray, dask or spark installed.",
            callback=options.check_operators,
        ),
    ] = None,
) -> None:
    """Check manifests and print the objects that their jobs become. Needs no cluster."""
    from trimtab.ops.render import render

    tell = partial(typer.echo, err=True)
    _print(render(files, operators=operators or (), tell=lambda note: tell(f"note: {note}")))


def _print(objects: Iterable["Resource"]) -> None:
    from trimtab.apis import yaml_text

    # As bytes: manifests are UTF-8 whatever the terminal's locale.
    typer.echo(yaml_text.dump(each.to_dict() for each in objects).encode(), nl=False)
