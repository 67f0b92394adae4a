import shlex
from pathlib import Path
from typing import Annotated

import typer


def new(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="It is made if need be.")],
    kind: Annotated[str, typer.Option(help="The custom kind that it serves.")] = "Gadget",
    group: Annotated[str, typer.Option(help="That kind's API group.")] = "example.com",
) -> None:
    """Write a working operator project, with tests."""
    from trimtab.ops.scaffold import write_project

    for file in write_project(directory, kind=kind, group=group):
        typer.echo(file)
    typer.echo(f"\nNext: cd {shlex.quote(str(directory))} && pip install -e '.[test]' && pytest")
