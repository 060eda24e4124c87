"""W3C trace context, carried in message properties of the same names as the HTTP headers."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

_FIELDS = ("traceparent", "tracestate", "baggage")

current_trace: ContextVar[dict[str, str] | None] = ContextVar("waypost_trace", default=None)
# The id of the message that a worker is handling. The timeline links each send to it.
current_cause: ContextVar[str | None] = ContextVar("waypost_cause", default=None)


@contextlib.contextmanager
def handling(message_id: str | None, properties: Mapping[str, Any]) -> Iterator[None]:
    """Every send inside the block follows from this message, and goes on with its trace."""
    token = current_cause.set(message_id)
    try:
        with trace_context(properties):
            yield
    finally:
        current_cause.reset(token)


@contextlib.contextmanager
def trace_context(carrier: Mapping[str, Any]) -> Iterator[None]:
    """Give every send inside the block the trace context of `carrier`.

    The carrier may be a request's headers or a message's properties. A send that has a
    `traceparent` of its own keeps it.
    """
    token = current_trace.set(trace_of(carrier))
    try:
        yield
    finally:
        current_trace.reset(token)


def trace_of(carrier: Mapping[str, Any]) -> dict[str, str]:
    return {name: value for name in _FIELDS if isinstance(value := carrier.get(name), str)}
