"""OpenTelemetry's messaging spans, once the application has set a tracer provider.

Waypost never imports OpenTelemetry first: a program that has not done so has no provider.
"""

import inspect
import sys
from collections.abc import Awaitable, Callable, Mapping
from types import TracebackType
from typing import Any

from waypost.core.composing import SendOptions
from waypost.model.destinations import Destination, Temporary
from waypost.model.message import Message
from waypost.model.tracing import current_trace, trace_of

_tracers: dict[object, Any] = {}  # by provider


def tracer() -> Any:
    """None while nothing would record its spans."""
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    if (provider := trace.get_tracer_provider()) not in _tracers:
        is_idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
        _tracers[provider] = None if is_idle else provider.get_tracer("waypost")
    return _tracers[provider]


class Span:
    """Ends with its `with` block. One that wraps nothing does nothing."""

    def __init__(self, span: Any = None) -> None:
        self._span = span

    def __enter__(self) -> "Span":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.end(error)

    def describe(self, *messages: Message) -> None:
        if self._span and len(messages) == 1:
            self._span.set_attributes(_of_message(messages[0]))
        elif self._span:
            self._span.set_attribute("messaging.batch.message_count", len(messages))

    def end(self, error: BaseException | None) -> None:
        if self._span:
            if isinstance(error, Exception):
                _fail(self._span, error)
            self._span.end()


_NO_SPAN = Span()


def sending(
    destination: Destination, options: SendOptions, body: Any = None, operation: str = "send"
) -> Span:
    """Begin a producer's span, and put its context in `options` unless the message has its own."""
    if (its_tracer := tracer()) is None:
        return _NO_SPAN
    from opentelemetry import propagate, trace

    properties = options.get("properties") or {}
    own = {**(body.properties if isinstance(body, Message) else {}), **properties}
    has_span = trace.get_current_span().get_span_context().is_valid
    parent = None if has_span or not (given := current_trace.get()) else propagate.extract(given)
    span = _start(its_tracer, operation, trace.SpanKind.PRODUCER, destination, parent, own)
    if "traceparent" not in own:
        carrier: dict[str, str] = {}
        propagate.inject(carrier, trace.set_span_in_context(span, parent))
        options["properties"] = trace_of(carrier) | dict(properties)
    return Span(span)


def received(message: Message, destination: Destination) -> None:
    from opentelemetry import trace

    span = _start(tracer(), "receive", trace.SpanKind.CLIENT, destination, None, message.properties)
    span.set_attributes(_of_message(message))
    span.end()


def process(listener: Callable[[Message], Any], message: Message, destination: Destination) -> Any:
    """Call a listener inside a consumer's span, which continues the sender's trace."""
    from opentelemetry import context, propagate, trace

    parent = propagate.extract(trace_of(message.properties))
    span = _start(
        tracer(), "process", trace.SpanKind.CONSUMER, destination, parent, message.properties
    )
    span.set_attributes(_of_message(message))
    inside = trace.set_span_in_context(span, parent)

    async def finish(result: Awaitable[Any]) -> None:
        token = context.attach(inside)
        try:
            with Span(span):
                await result
        finally:
            context.detach(token)

    token = context.attach(inside)
    try:
        result = listener(message)
    except BaseException as error:
        Span(span).end(error)
        raise
    finally:
        context.detach(token)
    if inspect.isawaitable(result):
        return finish(result)
    span.end()
    return result


def fail_current(error: BaseException) -> None:
    """For a worker, whose listener does not let a handler's error through."""
    if tracer():
        from opentelemetry import trace

        _fail(trace.get_current_span(), error)


def _start(
    its_tracer: Any,
    operation: str,
    kind: Any,
    destination: Destination,
    parent: Any,
    properties: Mapping[str, Any],
) -> Any:
    """It is linked to the span that made the message, if the properties name one."""
    from opentelemetry import propagate, trace

    made_in = trace.get_current_span(propagate.extract(trace_of(properties))).get_span_context()
    is_temporary = isinstance(destination, Temporary)  # Each has another name.
    attributes: dict[str, str | bool] = {
        "messaging.system": "waypost",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": destination.name,
    }
    if is_temporary:
        attributes["messaging.destination.temporary"] = True
    name = operation if is_temporary else f"{operation} {destination.name}"
    links = [trace.Link(made_in)] if made_in.is_valid else []
    return its_tracer.start_span(name, parent, kind, attributes, links)


def _of_message(message: Message) -> dict[str, str]:
    known = {"id": message.id, "conversation_id": message.correlation_id}
    return {f"messaging.message.{name}": value for name, value in known.items() if value}


def _fail(span: Any, error: BaseException) -> None:
    from opentelemetry import trace

    span.record_exception(error)
    span.set_attribute("error.type", type(error).__qualname__)
    span.set_status(trace.StatusCode.ERROR, str(error))
