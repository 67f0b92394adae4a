import signal
import threading
from pathlib import Path

import typer


def collect(source: str) -> None:
    """Be a Trial's sidecar: log the metrics in the files that SOURCE, a JSON text, names."""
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
