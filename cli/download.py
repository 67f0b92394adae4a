import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class What(StrEnum):
    dataset = "dataset"
    model = "model"


def download(
    what: What,
    to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", show_default="/workspace/dataset or /workspace/model"),
    ] = None,
) -> None:
    """Be a TrainJob's initializer: download $STORAGE_URI, which is hf://… or s3://…"""
    from trimtab.jobtools import initializer
    from trimtab.jobtools.storage import explain

    directory = (to or Path("/workspace", what)).resolve()
    try:
        typer.echo(initializer.download(what.value, directory, os.environ))
    except (initializer.Hopeless, OSError) as error:
        typer.echo(f"error: {explain(error)}", err=True)
        raise typer.Exit(1 if isinstance(error, OSError) else 2) from None
