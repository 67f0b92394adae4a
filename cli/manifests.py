"""`trimtab manifests` and `trimtab render`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.agent import AllowedRoots, ImageHub, edge_settings
from trimtab.cli.manager import (
    Features,
    Image,
    Namespaces,
    Progress,
    WebhookUrl,
    check_namespace,
    feature_names,
)

if TYPE_CHECKING:
    from trimtab.apis import Resource


def manifests(
    features: Features = None,
    crds: Annotated[bool, typer.Option("--crds", help="Print only the CRDs.")] = False,
    runtimes: Annotated[
        bool, typer.Option("--runtimes", help="Print only the stock runtimes, which need the CRDs.")
    ] = False,
    image: Image = "trimtab:latest",
    install_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Where the manager runs.", callback=check_namespace)
    ] = "trimtab-system",
    namespace: Namespaces = None,
    webhook_url: WebhookUrl = None,
    trainjob_progress: Progress = False,
    allowed_root: AllowedRoots = None,
    image_hub: ImageHub = None,
) -> None:
    """Print the CRDs, RBAC and Deployment of the manager, and the edge agents."""
    from trimtab.features import load_features
    from trimtab.ops.install import definitions
    from trimtab.ops.manager import installation
    from trimtab.runtimes.stock import stock_runtimes

    if crds and runtimes:
        raise typer.BadParameter("apply the CRDs first, so give --crds and --runtimes in turn")
    names = feature_names(features)
    if crds:
        _print(definitions(load_features(names)))
    elif runtimes:
        _print(stock_runtimes(image))
    else:
        _print(
            installation(
                names,
                image=image,
                namespace=install_namespace,
                serves=namespace or (),
                webhook_url=webhook_url,
                trainjob_progress=trainjob_progress,
                edge=edge_settings(allowed_root, image_hub),
            )
        )


def render(
    files: Annotated[
        list[Path],
        typer.Argument(help="Manifests, directories of them, or - for standard input."),
    ],
) -> None:
    """Check manifests and print the objects that their jobs become. Needs no cluster."""
    from trimtab.ops.render import render

    _print(render(files))


def _print(objects: Iterable["Resource"]) -> None:
    from trimtab.controller import yaml_text

    # As bytes: manifests are UTF-8 whatever the terminal's locale.
    typer.echo(yaml_text.dump(each.to_dict() for each in objects).encode(), nl=False)
