"""OpenTelemetry spans, for a program that has set a tracer provider. No other program pays."""

import sys
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from trimtab.controller.user_code import text_of

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, SpanKind

T = TypeVar("T")


def is_on() -> bool:
    # A program that has not imported the API cannot have set a provider.
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return False
    unset = trace.ProxyTracerProvider, trace.NoOpTracerProvider
    return not isinstance(trace.get_tracer_provider(), unset)


async def in_new_trace(name: str, attributes: Mapping[str, str], work: Awaitable[T]) -> T:
    import structlog
    from opentelemetry import context, trace

    with _span(name, attributes, trace.SpanKind.INTERNAL, context.Context()) as span:
        trace_id = trace.format_trace_id(span.get_span_context().trace_id)
        with structlog.contextvars.bound_contextvars(trace_id=trace_id):
            return await work


@contextmanager
def request_span(name: str, attributes: Mapping[str, str]) -> Iterator[tuple["Span", str]]:
    """Yields the span, and the `traceparent` header with which the server can join the trace."""
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    with _span(name, attributes, trace.SpanKind.CLIENT, None) as span:
        headers: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(headers)
        yield span, headers.get("traceparent", "")


def mark_failed(span: "Span", type: str, text: str = "") -> None:
    from opentelemetry import trace

    span.set_attribute("error.type", type)
    span.set_status(trace.StatusCode.ERROR, text or None)


@contextmanager
def _span(
    name: str, attributes: Mapping[str, str], kind: "SpanKind", parent: "Context | None"
) -> Iterator["Span"]:
    from opentelemetry import trace

    # The SDK's own record of an exception would fail on one that cannot be printed.
    with trace.get_tracer("trimtab").start_as_current_span(
        name, parent, kind, attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except Exception as error:
            mark_failed(span, type(error).__name__, text_of(error))
            raise
