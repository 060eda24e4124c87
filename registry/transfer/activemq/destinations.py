"""The destinations that an `activemq.xml` names, and its virtual and composite ones."""

from registry import patterns
from registry.catalog import Catalog
from registry.models import Destination
from registry.models.base import validate_whole_words
from registry.transfer.activemq.elements import Element
from registry.transfer.document import Document, Item
from waypost.errors import IllegalArgument

KINDS = ("queue", "topic")

_VIRTUAL = ("destinationInterceptors", "virtualDestinationInterceptor", "virtualDestinations")


def read(document: Document, broker: Element, known: Catalog) -> None:
    for kind in KINDS:
        for element in broker.all("destinations", kind):
            with element.attempt():
                for name in physical_names(element):
                    item_of(document, kind, name, element)
    for kind in KINDS:
        for element in broker.all(*_VIRTUAL, f"composite{kind.title()}"):
            with element.attempt():
                _read_composite(document, kind, element)
    for element in broker.all(*_VIRTUAL, "virtualTopic"):
        with element.attempt():
            _read_virtual_topic(document, element, known)


def item_of(document: Document, kind: str, name: str, element: Element) -> Item:
    return document.items.setdefault(kind, {}).setdefault(name, Item(name, element.line))


def physical_names(element: Element) -> list[str]:
    """Of a <queue> or a <topic>."""
    names = _split(element.take("physicalName") or element.take("name"))
    for name in names:
        patterns.check_physical_name(name)
    return names


def patterns_of(entry: Element) -> list[tuple[str, str]]:
    """The kinds and patterns that an entry of one of ActiveMQ's maps is for."""
    kinds = [kind for kind in KINDS if kind in entry.attributes]
    if len(kinds) != 1:
        raise IllegalArgument("it must be for either a queue or a topic.")
    found = _split(entry.take(kinds[0]))
    for pattern in found:
        patterns.check_pattern(pattern)
        validate_whole_words(pattern)
    return [(kinds[0], pattern) for pattern in found]


def _split(text: str) -> list[str]:
    if "?" in text:
        raise IllegalArgument("its name has options.")
    return [name.strip() for name in text.split(",")]


def _read_composite(document: Document, kind: str, composite: Element) -> None:
    [name, *more] = _split(composite.take("name"))
    patterns.check_pattern(name)
    validate_whole_words(name)
    routes = [
        route
        for forward_to in composite.all("forwardTo")
        for target in forward_to.children
        for route in _routes_to(target)
    ]
    keeps_a_copy = not composite.flag("forwardOnly", default=True)
    if more or not routes or (keeps_a_copy and patterns.is_wildcard(name)):
        raise IllegalArgument("it needs targets and one name, with no wildcard unless forwardOnly.")
    routes += [{"kind": kind, "name": name, "selector": ""}] * keeps_a_copy
    if problems := Destination(kind=kind, forward_to=routes).problems(offline=True):
        raise problems["forward_to"]
    for route in routes:
        item_of(document, route["kind"], route["name"], composite)
    holder = ("policy", f"{kind}://{name}") if patterns.is_wildcard(name) else (kind, name)
    item_of(document, *holder, composite).values.setdefault("forward_to", []).extend(routes)


def _routes_to(target: Element) -> list[dict[str, str]]:
    target.is_read = True
    if target.tag in KINDS:
        found, selector = [(target.tag, name) for name in physical_names(target)], ""
    elif target.tag == "filteredDestination":
        found, selector = patterns_of(target), target.take("selector")
    else:
        raise IllegalArgument(f"it forwards to a <{target.tag[:60]}>.")
    return [{"kind": kind, "name": name, "selector": selector} for kind, name in found]


def _read_virtual_topic(document: Document, virtual: Element, known: Catalog) -> None:
    """Those with ActiveMQ's usual names always work. Others work for the queues that are known."""
    topics, prefix = virtual.take("name", "VirtualTopic.>"), virtual.take("prefix", "Consumer.*.")
    if virtual.take("postfix") or not prefix.endswith("."):
        raise IllegalArgument("set subscribes_to on each queue that is to get copies.")
    virtual.take_if("selectorAware", "false")
    patterns.check_pattern(queues := prefix + topics)
    if patterns.matches("Consumer.*.VirtualTopic.>", queues):
        return
    for name in sorted({*document.items.get("queue", ()), *known.queues}):
        if patterns.matches(queues, name) and not patterns.virtual_topic_of(name):
            route = {"kind": "topic", "name": name.split(".", prefix.count("."))[-1]}
            values = item_of(document, "queue", name, virtual).values
            values["subscribes_to"] = [route | {"selector": ""}]
    virtual.remarks.append(
        f"Of the queues {queues}, only those that exist now get copies. For a later one, set "
        "subscribes_to, or create it and apply this file again."
    )
