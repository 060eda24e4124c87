"""W3C trace context, carried in message properties of the same names as the HTTP headers."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

_FIELDS = ("traceparent", "tracestate", "baggage")

current_trace: ContextVar[dict[str, str] | None] = ContextVar("waypost_trace", default=None)


@contextlib.contextmanager
def trace_context(carrier: Mapping[str, Any]) -> Iterator[None]:
    """Give every send inside the block the trace context of `carrier`.

    The carrier may be a request's headers or a message's properties. A send that has a
    `traceparent` of its own keeps it.
    """
    found = {name: value for name in _FIELDS if isinstance(value := carrier.get(name), str)}
    token = current_trace.set(found)
    try:
        yield
    finally:
        current_trace.reset(token)
