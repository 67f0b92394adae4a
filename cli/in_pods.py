"""The commands that the pods of jobs run: `download`, `query` and `collect`."""

import os
import signal
import sys
import threading
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

# A pod's termination message keeps only the end of the log, and the error must fit in it.
_LONGEST_ERROR = 1500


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


def query(file: Path) -> None:
    """Be the pod of a presto or hive Task: run the request in FILE, and print its rows."""
    from trimtab.jobtools import query
    from trimtab.plugins.tasks.queries import UNREACHABLE

    # SIGTERM raises SystemExit, so that the query is cancelled on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        query.run(file, os.environ)
    except query.QueryFailed as error:
        typer.echo(f"error: {' '.join(str(error).split())[:_LONGEST_ERROR]}", err=True)
        raise typer.Exit(UNREACHABLE if isinstance(error, query.Unreachable) else 1) from None


def collect(source: str) -> None:
    """Be a Trial's sidecar: log the metrics that are written or pushed where SOURCE says."""
    from pydantic import ValidationError

    from trimtab.apis.schema import describe
    from trimtab.jobtools import collector
    from trimtab.plugins.metrics.collectors import READY_FILE, Source

    try:
        wanted = Source.from_json(source)
    except ValidationError as error:
        raise typer.BadParameter(describe(error)) from None
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    Path(READY_FILE).touch()
    collector.collect(wanted, stop)
