"""`trimtab manifests` and `trimtab render`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options

if TYPE_CHECKING:
    from trimtab.apis import Resource

OPTIONS = options.installing("namespace", "shards", "webhook-url")


def manifests(
    ctx: typer.Context,
    features: options.Features = None,
    crds: Annotated[bool, typer.Option("--crds", help="Print only the CRDs.")] = False,
    runtimes: Annotated[
        bool, typer.Option("--runtimes", help="Print only the stock runtimes, which need the CRDs.")
    ] = False,
    kustomize: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a kustomize base.")
    ] = None,
    helm: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a Helm chart.")] = None,
    image: options.Image = "trimtab:latest",
    install_namespace: options.InstallNamespace = "trimtab-system",
    webhook_port: options.WebhookPort = 9443,
    assignments: options.Assignments = None,
) -> None:
    """Print the CRDs, RBAC and Deployment of the manager, and what its features bring."""
    from trimtab.controller.manifests.folders import write_folder
    from trimtab.controller.manifests.kustomize import base
    from trimtab.ops.chart import chart_files
    from trimtab.runtimes import stock

    if crds and runtimes:
        raise typer.BadParameter("apply the CRDs first, so give --crds and --runtimes in turn")
    if sum(map(bool, (crds or runtimes, kustomize, helm))) > 1:
        raise typer.BadParameter("give only one of --crds, --runtimes, --kustomize and --helm")
    if helm and install_namespace != "trimtab-system":
        raise typer.BadParameter("--install-namespace: a chart goes into the release's namespace")
    installation = options.installation(
        ctx,
        assignments,
        features=features or (),
        image=image,
        namespace=install_namespace,
        webhook_port=webhook_port,
    )
    if runtimes:
        _print(stock.stock_runtimes(image))
    elif helm:
        write_folder(helm, chart_files(installation))
    elif kustomize:
        write_folder(kustomize, base([*installation.definitions(), *installation.objects()]))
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

    # Printed as bytes, because manifests are UTF-8 whatever the terminal's locale.
    typer.echo(yaml_text.dump(each.to_dict() for each in objects).encode(), nl=False)
