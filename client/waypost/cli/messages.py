"""`waypost send`, `receive`, `browse`, `find` and `tail`."""

import base64
import enum
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from waypost.cli import addressing, output, remote
from waypost.cli.addressing import CorrelationId, MessageId, Selector, Text, Where
from waypost.cli.output import Json
from waypost.errors import IllegalArgument, NameNotFound, RequestTimeout, from_code

_LONGEST_POLL = 300


class BodyType(enum.StrEnum):
    TEXT = "text"
    BYTES = "bytes"
    MAP = "map"
    STREAM = "stream"
    OBJECT = "object"
    NONE = "none"


class State(enum.StrEnum):
    READY = "ready"
    DELAYED = "delayed"
    HELD = "held"


def _properties(pairs: list[str]) -> dict[str, Any]:
    properties = {}
    for pair in pairs:
        name, separator, value = pair.partition("=")
        if not separator:
            raise IllegalArgument(
                f"A property is NAME=TEXT or NAME:=JSON, and {pair!r} is neither."
            )
        try:
            properties[name.removesuffix(":")] = json.loads(value) if name.endswith(":") else value
        except ValueError as error:
            raise IllegalArgument(f"The value in {pair!r} is not JSON: {error}.") from None
    return properties


def read_file(file: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    except OSError as error:
        raise IllegalArgument(f"Cannot read {file}: {error.strerror}.") from None


def send(
    name: Where,
    body: Annotated[str | None, typer.Argument(help="Standard input, if left out.")] = None,
    file: Annotated[Path, typer.Option(help="Take the body from this file.")] = Path("-"),
    body_type: Annotated[
        BodyType, typer.Option("--as", help="A map, stream or object is given as JSON.")
    ] = BodyType.TEXT,
    properties: Annotated[
        list[str] | None,
        typer.Option("--property", "-p", help="region=eu for a string, count:=3 for JSON."),
    ] = None,
    priority: Annotated[int | None, typer.Option(help="From 0 to 9; 4 by default.")] = None,
    ttl: Annotated[float | None, typer.Option(help="Seconds until it expires.")] = None,
    delay: Annotated[float | None, typer.Option(help="Seconds until it is delivered.")] = None,
    persistent: bool = True,
    correlation_id: str | None = None,
    reply_to: Annotated[str | None, typer.Option(help="Such as queue://replies.")] = None,
    type: Annotated[str | None, typer.Option(help="The JMSType header.")] = None,
    request: Annotated[
        float | None, typer.Option(help="Wait so many seconds for a reply, and print it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Send one message. It is on disk when the command ends."""
    if body is not None and str(file) != "-":
        raise IllegalArgument("Give the body or --file, not both.")
    if body is not None or body_type is BodyType.NONE:
        content = (body or "").encode(errors="surrogateescape")
    else:
        content = read_file(file)
    answer = addressing.slow_call(
        "send" if request is None else "request",
        name,
        content,
        body_type=body_type,
        properties=json.dumps(_properties(properties or [])),
        priority=priority,
        ttl=ttl,
        delay=delay,
        persistent=persistent,
        correlation_id=correlation_id,
        reply_to=reply_to,
        type=type,
        timeout=request,
    )
    if request is None:
        output.report(answer, as_json, f"Sent {answer['id']}.")
    else:
        _print(answer, as_json)


def _print(message: dict[str, Any], as_json: bool) -> None:
    """A pipe gets the body's own bytes; a terminal gets nothing that it would act on."""
    body = message["body"]
    if as_json:
        print(json.dumps(message))
    elif body is None and "body_base64" in message and not sys.stdout.isatty():
        sys.stdout.buffer.write(base64.b64decode(message["body_base64"]))
    elif not isinstance(body, str):
        print(json.dumps(body) if body is not None else message.get("body_base64", ""))
    elif sys.stdout.isatty():
        print("\n".join(map(output.as_text, body.splitlines())))
    else:
        exact = base64.b64decode(message["body_base64"]) if "body_base64" in message else None
        sys.stdout.buffer.write((exact or body.encode()) + b"\n")
    sys.stdout.flush()


def receive(
    name: Where,
    wait: Annotated[float, typer.Option(help="Seconds to wait for each message.")] = 5,
    count: Annotated[int, typer.Option(min=0, help="How many; 0 is until none comes.")] = 1,
    selector: Selector = None,
    subscription: Annotated[
        str | None, typer.Option(help="On a topic: a durable subscription, made if need be.")
    ] = None,
    client_id: Annotated[str | None, typer.Option(help="For an unshared subscription.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, a message a line.")] = False,
) -> None:
    """Receive messages and print their bodies. Each is acknowledged once it has been printed."""
    options = {"selector": selector, "subscription": subscription, "client_id": client_id}
    for received in range(count) if count else itertools.count():
        left, message = wait, None
        while message is None and left >= 0:
            message = addressing.slow_call(
                "receive", name, wait=min(left, _LONGEST_POLL), **options
            )
            left = left - _LONGEST_POLL or -1
        if message is None:
            if received and not count:
                return
            raise RequestTimeout(f"No message came in {wait:g} s.")
        receipt = message.pop("receipt")
        _print(message, as_json)
        remote.call("POST", f"leases/{receipt}/ack")


def _pages(fetch: Any) -> Iterator[dict[str, Any]]:
    """Each page of a search, telling a terminal how far it has come."""
    cursor, searched = "", 0
    while cursor is not None:
        page = fetch(cursor)
        cursor, searched = page["cursor"], searched + page["searched"]
        if sys.stderr.isatty():
            progress = f"Searched {searched:,} of {page['total']:,}" if cursor else ""
            print(f"\r{progress:60}\r", end="", file=sys.stderr)
        yield page


def browse(
    name: Where,
    selector: Selector = None,
    text: Text = None,
    message_id: MessageId = None,
    correlation_id: CorrelationId = None,
    state: Annotated[State, typer.Option(help="held means in flight.")] = State.READY,
    limit: Annotated[int | None, typer.Option(min=1, help="At most so many.")] = None,
    as_json: Json = False,
) -> None:
    """List messages in delivery order, without taking any."""
    options = {"selector": selector, "text": text, "id": message_id, "state": state}
    options |= {"correlation_id": correlation_id, "limit": str(min(limit or 1000, 1000))}
    pages = _pages(lambda cursor: addressing.call("GET", "browse", name, cursor=cursor, **options))
    messages = itertools.islice((each for page in pages for each in page["messages"]), limit)
    if as_json:
        # One array, written as it comes, since a queue may be larger than memory.
        opening = "["
        for message in messages:
            print(opening, json.dumps(message), sep="\n", end="")
            opening = ","
        print("[]" if opening == "[" else "\n]")
    else:
        columns = ["id", "priority", "held_by" if state is State.HELD else "properties", "body"]
        output.table([*map(addressing.summary, messages)], False, *columns, empty="No messages.")


def find(message_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Find a message by its id, in whichever queue or subscription it is."""
    for page in _pages(lambda cursor: remote.call("GET", "find", id=message_id, cursor=cursor)):
        if place := page["place"]:
            found = {"in": f"{place['kind']}://{place['name']}", **page["message"]}
            return output.record(found, as_json)
    raise NameNotFound(f"No message that you may browse has the id {message_id}.")


def tail(
    name: Where,
    selector: Selector = None,
    seconds: Annotated[float, typer.Option(help="How long to watch.")] = 3600,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, a message a line.")] = False,
) -> None:
    """Print a topic's messages as they are sent, without taking any from its subscribers."""
    for line in addressing.stream("tail", name, selector=selector, seconds=seconds):
        message = json.loads(line)
        if "code" in message:
            raise from_code(message["code"], message["message"])
        if "skipped" in message:
            print(f"({message['skipped']:,} skipped)", file=sys.stderr)
        else:
            _print(message, as_json)
