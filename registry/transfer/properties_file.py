"""The `jndi.properties` that ActiveMQInitialContextFactory reads."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import javaproperties

from registry import addresses, names
from registry.catalog import Catalog
from registry.definitions import Principal, Right
from registry.models import ConnectionFactory
from registry.patterns import UNSTORABLE
from registry.transfer.document import Document, Item, Line, Name, mistake, typed
from waypost.errors import IllegalArgument, NamingError

_CONTEXT_FACTORY = "org.apache.activemq.jndi.ActiveMQInitialContextFactory"
_DEFAULT_FACTORIES = (
    "ConnectionFactory, XAConnectionFactory, QueueConnectionFactory, TopicConnectionFactory"
)
_DOMAINS = {"QueueConnectionFactory": "queue", "TopicConnectionFactory": "topic"}
_SETTINGS = {
    "clientID": "client_id",
    "prefetchPolicy.all": "prefetch",
    "prefetchPolicy.queuePrefetch": "prefetch",
}
# What else a real file holds: JNDI's own keys, and properties of the Java connection factory.
_FOR_JAVA = re.compile(r"java\.naming\..+|\w+Policy\.\w+|[a-z]\w*")

Properties = dict[str, tuple[Line, str]]  # each key's line and value


def read(content: bytes, known: Catalog) -> Document:
    document = Document(items={"queue": {}, "topic": {}}, lossless=False)
    properties: Properties = {}
    for line, key, value in _entries(content):
        if key in properties:
            document.notes.append(line.says(f"{key} replaces {properties[key][0]}."))
        properties[key] = line, value
    if not properties:
        raise IllegalArgument("The file has no properties.")
    factories = _read_factories(document, properties, known)
    # What is set for one factory wins over what is set for all, so it comes later.
    for key in sorted(properties, key=lambda key: key.startswith("connection.")):
        line, value = properties[key]
        kind, dot, name = key.partition(".")
        if dot and kind in ("queue", "topic"):
            _read_destination(document, kind, name, value, line)
        elif dot and kind == "connection":
            owner = max((f for f in factories if name.startswith(f"{f}.")), key=len, default=None)
            if owner is None:
                raise mistake(line, f"{key} is for a factory that connectionFactoryNames lacks.")
            _read_setting(document, [factories[owner]], name[len(owner) + 1 :], value, line)
        else:
            _read_setting(document, [*factories.values()], key, value, line)
    return document


def _entries(content: bytes) -> Iterator[tuple[Line, str, str]]:
    line = Line(1)
    # Comments may be in any encoding, since they are never read.
    text = content.decode("utf-8-sig", "surrogateescape")
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                if UNSTORABLE.search(element.key + element.value):
                    raise mistake(line, "Save the file as UTF-8, or write characters as \\uXXXX.")
                if (
                    re.fullmatch(r"(['\"]).*\1", element.value.strip())
                    and element.key != "password"
                ):
                    raise mistake(line, "Take the quotes away: here they are part of the value.")
                yield line, element.key, element.value.strip()
            line = Line(line.number + len(re.findall(r"\r\n?|\n", element.source)))
    except javaproperties.InvalidUEscapeError as error:
        raise mistake(line, f"{error}.") from error


def _read_factories(document: Document, properties: Properties, known: Catalog) -> dict[str, Item]:
    """The factories, by the names that they are bound to."""
    line, listed = properties.pop("connectionFactoryNames", (Line(1), _DEFAULT_FACTORIES))
    items = document.items["connection_factory"] = {}
    by_bound_name = {}
    for bound in filter(None, map(str.strip, listed.split(","))):
        item = Item(bound, line, {"domain": _DOMAINS[bound]} if bound in _DOMAINS else {})
        with suppress(NamingError):
            entry = names.walk(known.bindings.get, names.split(bound))
            if entry.type == "connection_factory":
                item = Item(known.factories[entry.target]["name"], line)
        item.lists_names = True
        by_bound_name[bound] = items.setdefault(item.name, item)
        document.bind(bound, Name("connection_factory", item.name, line))
    return by_bound_name


def _read_destination(document: Document, kind: Any, name: str, value: str, line: Line) -> None:
    physical, _, options = value.removeprefix(f"{kind}://").partition("?")
    if not physical:
        raise mistake(line, f"{kind}.{name} needs the {kind}'s physical name as its value.")
    if " #" in physical:
        raise mistake(line, "A comment needs a line of its own: here it is part of the name.")
    if options:
        document.notes.append(line.says(f"options after ? are not kept: {options}"))
    document.items[kind].setdefault(physical, Item(physical, line, lists_names=True))
    document.bind(name, Name(kind, physical, line))


def _read_setting(document: Document, items: list[Item], key: str, text: str, line: Line) -> None:
    if key in _SETTINGS:
        column: Any = ConnectionFactory._meta.get_field(_SETTINGS[key])
        for item in items:
            item.values[column.name], item.lines[column.name] = typed(column, text, line), line
    elif not _FOR_JAVA.fullmatch(key) or key in ("queue", "topic", "queues", "topics"):
        raise mistake(line, f"{key[:100]!r} is neither queue.NAME, topic.NAME nor a known key.")
    elif key in ("java.naming.provider.url", "brokerURL"):
        document.notes.append(line.says(f"{key} is not kept: factories lead to this broker."))
    elif key != "java.naming.factory.initial":
        document.notes.append(line.says(f"{key} is not kept: it is the Java program's to set."))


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
        "java.naming.factory.initial": _CONTEXT_FACTORY,
        "java.naming.provider.url": broker_url,
        "connectionFactoryNames": ", ".join(factory_names),
    }
    comment = " Add userName and password here, or pass them to createConnection()."
    return javaproperties.dumps(head | settings | destinations, comments=comment, timestamp=False)
