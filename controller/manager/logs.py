"""How log lines look when the application has not set up structlog itself."""

import sys

import structlog
from structlog import dev, processors
from structlog.typing import Processor


def configure_logs(level: str = "info") -> None:
    """Text on a terminal and JSON elsewhere, both on standard error."""
    if structlog.is_configured():
        return
    # structlog's own tracebacks show local variables, and so the contents of Secrets.
    render: list[Processor] = [processors.format_exc_info, processors.JSONRenderer()]
    if sys.stderr.isatty():
        render = [dev.ConsoleRenderer(exception_formatter=dev.plain_traceback)]
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            processors.add_log_level,
            processors.TimeStamper(fmt="iso"),
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
