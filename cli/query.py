import os
import signal
import sys
from pathlib import Path

import typer

# A pod's termination message keeps only the end of the log, and the error must fit in it.
_LONGEST_ERROR = 1500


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
