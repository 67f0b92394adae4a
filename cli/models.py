import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli import options

if TYPE_CHECKING:
    from trimtab.apis.apiextensions.v1 import CustomResourceDefinition


def models(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="CRDs, directories of them, or - for standard input."),
    ] = None,
    from_cluster: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A CRD or an API group of the cluster. May be repeated."),
    ] = None,
    version: Annotated[
        str | None, typer.Option(help="The version of the kinds.", show_default="the stored one")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it here.")
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Print a Python module with typed models of other projects' CRDs."""
    from trimtab.ops.connecting import connect
    from trimtab.ops.models import fetch_definitions, module_for, read_definitions

    async def fetch(names: list[str]) -> list["CustomResourceDefinition"]:
        async with connect(kubeconfig, context) as client:
            return await fetch_definitions(client, names)

    if not (files or from_cluster):
        raise typer.BadParameter("give a FILE, or --from-cluster NAME")
    definitions = list(read_definitions(files or ()))
    definitions += asyncio.run(fetch(from_cluster)) if from_cluster else []
    # As bytes, because Python's source is UTF-8 whatever the terminal's locale.
    text = module_for(definitions, version).encode()
    if output is None:
        return typer.echo(text, nl=False)
    try:
        output.write_bytes(text)
    except OSError as error:
        raise typer.BadParameter(f"cannot write {output}: {error.strerror}") from None
    return None
