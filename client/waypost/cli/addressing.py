"""What the message commands share: naming a destination, and choosing messages."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

import typer

from waypost.cli import output, remote
from waypost.naming.rest import path_of

Where = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="A bound name; or queue://NAME, topic://NAME, subscription://ID or consumed://QUEUE.",
        show_default=False,
    ),
]
Selector = Annotated[str | None, typer.Option(help="Only messages that this selects.")]
Text = Annotated[str | None, typer.Option(help="Only messages with this in the body, in any case.")]
MessageId = Annotated[str | None, typer.Option("--id", help="Only the message with this id.")]
CorrelationId = Annotated[str | None, typer.Option(help="Only those with this correlation id.")]
Since = Annotated[
    datetime | None, typer.Option(help="Only those stored or consumed since this local time.")
]
Until = Annotated[
    datetime | None, typer.Option(help="Only those stored or consumed until this local time.")
]

_KINDS = ("name", "queue", "topic", "subscription", "consumed", "temp-queue", "temp-topic")
_PREVIEW = 80


def route(verb: str, where: str) -> tuple[str, str]:
    """The path of a call on a destination, and the `kind` that goes in its query."""
    kind, separator, name = where.partition("://")
    if not separator or kind not in _KINDS:
        kind, name = "name", where
    return f"{verb}/{path_of(name)}", kind


def call(method: str, verb: str, where: str, body: Any = None, **params: Any) -> Any:
    path, kind = route(verb, where)
    return remote.call(method, path, body, kind=kind, **params)


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def slow_call(verb: str, where: str, content: bytes | None = None, /, **params: Any) -> Any:
    """A POST that may take the server longer than other calls are given."""
    path, kind = route(verb, where)
    answer = remote.transfer("POST", path, content, **given(kind=kind, **params))
    return json.loads(answer) if answer else None


def stream(verb: str, where: str, **params: Any) -> Iterator[bytes]:
    """The lines of a streamed answer, as they come."""
    import httpx

    path, kind = route(verb, where)
    rest, rest_of_line = remote.rest(), bytearray()
    try:
        with rest.client.stream(
            "GET", path, params=given(kind=kind, **params), timeout=None
        ) as got:
            if not got.is_success:
                got.read()
                rest.access.read(got)
            for chunk in got.iter_bytes():
                lines, newline, tail = chunk.rpartition(b"\n")
                if newline:
                    yield from filter(None, (bytes(rest_of_line) + lines).split(b"\n"))
                    rest_of_line.clear()
                rest_of_line += tail
    except httpx.RequestError as error:
        raise rest.access.unreachable(error) from None


def epoch_ms(moment: datetime | None) -> int | None:
    return int(moment.timestamp() * 1000) if moment else None


def summary(message: dict[str, Any]) -> dict[str, Any]:
    """A message as a row of a table."""
    body = message["body"]
    if body is None:
        text = f"({message['body_type']})" if "body_base64" in message else ""
    else:
        text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    shown = output.as_text(text[:_PREVIEW]) + "…" * (len(text) > _PREVIEW)
    return message | {"body": shown}
