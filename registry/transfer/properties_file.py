"""The `jndi.properties` of ActiveMQ Classic, Artemis and Qpid JMS."""

import difflib
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import javaproperties

from registry import addresses, names, patterns
from registry.catalog import Catalog
from registry.definitions import Principal, Right
from registry.models import ConnectionFactory
from registry.transfer.document import Document, Item, Line, Name, mistake, typed
from waypost.errors import IllegalArgument, NamingError

_CONTEXT_FACTORY = "org.apache.activemq.jndi.ActiveMQInitialContextFactory"
_INITIAL = "java.naming.factory.initial"
_DEFAULT_FACTORIES = (
    "ConnectionFactory, XAConnectionFactory, QueueConnectionFactory, TopicConnectionFactory"
)
_DOMAINS = {"QueueConnectionFactory": "queue", "TopicConnectionFactory": "topic"}
_SETTINGS = {
    "clientID": "client_id",
    "prefetchPolicy.all": "prefetch",
    "prefetchPolicy.queuePrefetch": "prefetch",
}
_FACTORY_KEY = re.compile(r"connection[Ff]actory\.(.+)")  # Artemis's, and Qpid's
# How a key starts that sets a property of one factory, or of all, in ActiveMQ's and Qpid's files.
_OF_ONE, _OF_ALL = ("connection.", "property.connectionfactory."), "default.connectionfactory."

Properties = dict[str, tuple[Line, str]]  # each key's line and value


def read(content: bytes, known: Catalog) -> Document:
    document = Document(items={"queue": {}, "topic": {}}, lossless=False)
    properties: Properties = {}
    for line, key, value in entries(content):
        if re.fullmatch(r"(['\"]).*\1", value) and key != "password":
            raise mistake(line, "Take the quotes away: here they are part of the value.")
        if key in properties:
            document.notes.append(line.says(f"{key} replaces {properties[key][0]}."))
        properties[key] = line, value
    if not properties:
        raise IllegalArgument("The file has no properties.")
    if not any(map(_has_a_meaning, properties)):
        raise IllegalArgument("The file names no queue, topic or connection factory.")
    factories = _read_factories(document, properties, known)
    # What is set for one factory wins over what is set for all, so it comes later.
    for key in sorted(properties, key=lambda key: key.startswith(_OF_ONE)):
        line, value = properties[key]
        kind, dot, name = key.partition(".")
        if dot and kind in ("queue", "topic"):
            _read_destination(document, kind, name, value, line)
        elif key.startswith(_OF_ONE):
            name = key.removeprefix(next(filter(key.startswith, _OF_ONE)))
            owner = max((f for f in factories if name.startswith(f"{f}.")), key=len, default=None)
            if owner is None:
                document.notes.append(line.says(f"{key} is not kept: the file lacks that factory."))
            else:
                _read_setting(document, [factories[owner]], name[len(owner) + 1 :], value, line)
        else:
            _read_setting(document, [*factories.values()], key.removeprefix(_OF_ALL), value, line)
    return document


def _has_a_meaning(key: str) -> bool:
    starts = ("queue.", "topic.", "java.naming.", "connectionFactoryNames")
    return key.startswith(starts) or key in _SETTINGS or bool(_FACTORY_KEY.fullmatch(key))


def entries(content: bytes, file: str = "") -> Iterator[tuple[Line, str, str]]:
    line = Line(1, file)
    # Comments may be in any encoding, since they are never read.
    text = content.decode("utf-8-sig", "surrogateescape")
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                if patterns.UNSTORABLE.search(element.key + element.value):
                    raise mistake(line, "Save the file as UTF-8, or write characters as \\uXXXX.")
                yield line, element.key, element.value.strip()
            line = Line(line.number + len(re.findall(r"\r\n?|\n", element.source)), file)
    except javaproperties.InvalidUEscapeError as error:
        raise mistake(line, f"{error}.") from error


def _read_factories(document: Document, properties: Properties, known: Catalog) -> dict[str, Item]:
    """The factories, by the names that they are bound to."""
    lines, urls = {}, {}
    for found in filter(None, map(_FACTORY_KEY.fullmatch, list(properties))):
        lines[found[1]], urls[found[1]] = properties.pop(found[0])
    is_classic = "org.apache.activemq.jndi" in properties.get(_INITIAL, (None, _CONTEXT_FACTORY))[1]
    usual = _DEFAULT_FACTORIES if is_classic and not lines else ""
    line, listed = properties.pop("connectionFactoryNames", (Line(1), usual))
    lines = dict.fromkeys(filter(None, map(str.strip, listed.split(","))), line) | lines
    items = document.items["connection_factory"] = {}
    by_bound_name = {}
    for bound, line in lines.items():
        item = Item(bound, line, {"domain": _DOMAINS[bound]} if bound in _DOMAINS else {})
        with suppress(NamingError):
            entry = names.walk(known.bindings.get, names.split(bound))
            if entry.type == "connection_factory":
                item = Item(known.factories[entry.target]["name"], line)
        item.lists_names = True
        by_bound_name[bound] = items.setdefault(item.name, item)
        document.bind(bound, Name("connection_factory", item.name, line))
        if bound in urls:
            _read_url(document, by_bound_name[bound], urls[bound], line)
    return by_bound_name


def _read_url(document: Document, factory: Item, url: str, line: Line) -> None:
    """Of a factory's address, only some options have a meaning here. It may hold a password."""
    for name, value in parse_qsl(url.rpartition("?")[2] if "?" in url else ""):
        if (setting := name.removeprefix("jms.")) in _SETTINGS:
            _read_setting(document, [factory], setting, value, line)
    kept = " but for its client id and prefetch" if factory.lines else ""
    document.notes.append(
        line.says(f"the address is not kept{kept}: factories lead to this broker.")
    )


def _read_destination(document: Document, kind: Any, name: str, value: str, line: Line) -> None:
    physical, _, options = value.removeprefix(f"{kind}://").partition("?")
    if not physical:
        raise mistake(line, f"{kind}.{name} needs the {kind}'s physical name as its value.")
    if " #" in physical:
        raise mistake(line, "A comment needs a line of its own: here it is part of the name.")
    is_one = not patterns.is_wildcard(physical) or patterns.is_virtual_wildcard(physical)
    if not is_one or "," in physical or "::" in physical or "#" in physical.split("."):
        document.notes.append(
            line.says(f"{kind}.{name} is not kept: {physical} is not one {kind}.")
        )
        return
    if options:
        document.notes.append(line.says(f"options after ? are not kept: {options}"))
    document.items[kind].setdefault(physical, Item(physical, line, lists_names=True))
    document.bind(name, Name(kind, physical, line))


def _read_setting(document: Document, items: list[Item], key: str, text: str, line: Line) -> None:
    if key in _SETTINGS:
        column: Any = ConnectionFactory._meta.get_field(_SETTINGS[key])
        for item in items:
            item.values[column.name], item.lines[column.name] = typed(column, text, line), line
    elif "." in key and difflib.get_close_matches(
        key.partition(".")[0], ["queue", "topic"], 1, 0.8
    ):
        raise mistake(line, f"{key[:100]!r} is neither queue.NAME nor topic.NAME.")
    elif key in ("java.naming.provider.url", "brokerURL"):
        document.notes.append(line.says(f"{key} is not kept: factories lead to this broker."))
    elif key != _INITIAL:
        document.notes.append(line.says(f"{key[:100]} is not kept: it is the program's to set."))


def write(known: Catalog, by: Principal, origin: addresses.Origin) -> str:
    """Every name that the caller may look up, with links resolved."""
    broker_url = addresses.describe(ConnectionFactory(), origin)["openwire_url"]
    factory_names, destinations = [], {}
    settings: dict[str, str] = {}
    for path in sorted(known.bindings):
        if not known.permits(by, Right.LOOKUP, path):
            continue
        with suppress(NamingError):  # a link that leads nowhere
            entry = names.walk(known.bindings.get, names.split(path))
            if entry.type in ("queue", "topic"):
                destinations[f"{entry.type}.{path}"] = known.by_uid[entry.target].name
            elif entry.type == "connection_factory" and "," not in path:
                row = known.factories[entry.target]
                factory_names.append(path)
                own = {
                    "brokerURL": row["openwire_url"],
                    "clientID": row["client_id"],
                    "prefetchPolicy.all": str(row["prefetch"]),
                }
                settings |= {f"connection.{path}.{key}": text for key, text in own.items() if text}
    head = {
        _INITIAL: _CONTEXT_FACTORY,
        "java.naming.provider.url": broker_url,
        "connectionFactoryNames": ", ".join(factory_names),
    }
    comment = " Add userName and password here, or pass them to createConnection()."
    return javaproperties.dumps(head | settings | destinations, comments=comment, timestamp=False)
