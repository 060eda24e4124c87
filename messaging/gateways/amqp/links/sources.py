"""What a link's source asks for, as a consumer of the engine would say it, and the reverse."""

from contextlib import suppress
from typing import Any

from messaging.gateways.amqp.codec.composites import several
from messaging.gateways.amqp.codec.performatives import Attach, Source
from messaging.gateways.amqp.codec.values import Described, Symbol, ULong
from messaging.gateways.amqp.mapping.addresses import kind_by_capabilities
from messaging.gateways.amqp.peer import Peer
from waypost.errors import InvalidDestination, InvalidSelector, NamingError, UnsupportedOperation
from waypost.model.destinations import Destination, Name, TemporaryTopic, Topic
from waypost.wire.frames import ConsumerSpec

_SELECTOR = (0x468C_0000_0004, "apache.org:selector-filter:string")
_NO_LOCAL = (0x468C_0000_0003, "apache.org:no-local-filter:list")
_UNSETTLED_STATE = 2  # the highest durability


def subscription_of(attach: Attach, capabilities: list[str]) -> tuple[str, bool]:
    """The name, and whether it is global.

    Links to one shared subscription need names of their own, so they add "|" and anything.
    """
    is_global = "global" in capabilities
    is_qualified = is_global or "shared" in capabilities
    return attach.name.partition("|")[0] if is_qualified else attach.name, is_global


def spec_of(peer: Peer, attach: Attach, source: Source, node: Destination | None) -> ConsumerSpec:
    """`node` is the destination that was made for a dynamic source."""
    capabilities, (selector, no_local) = several(source.capabilities), _filters(source)
    if node is None:
        if not source.address:
            raise InvalidDestination("A link's source needs an address, unless it is dynamic.")
        kind = kind_by_capabilities(capabilities)
        if found := peer.addresses.read_subscription(source.address, kind):
            return ConsumerSpec(found[0], selector, found[1], True, True, no_local, is_global=True)
        node = peer.addresses.read(source.address, kind)
    if not _is_topic(peer, node):
        return ConsumerSpec(node, selector)
    durable, shared = bool(source.durable), "shared" in capabilities
    name, is_global = subscription_of(attach, capabilities)
    named = name if durable or shared else None
    return ConsumerSpec(node, selector, named, durable, shared, no_local, is_global=is_global)


def browses(peer: Peer, source: Source | None) -> bool:
    """Copies are what a topic gives anyway. Of a queue, they make a browser."""
    if not (source and source.address and source.distribution_mode == "copy"):
        return False
    kind = kind_by_capabilities(several(source.capabilities))
    is_subscription = peer.addresses.read_subscription(source.address, kind)
    return not (is_subscription or _is_topic(peer, peer.addresses.read(source.address, kind)))


def _is_topic(peer: Peer, destination: Destination) -> bool:
    if isinstance(destination, Name):
        with suppress(InvalidDestination, NamingError):  # The engine will say what is wrong.
            return peer.session.catalog.resolve(destination.name).kind == "topic"
    return isinstance(destination, Topic | TemporaryTopic)


def in_effect(source: Source) -> Source:
    """Our answer to a source that has been opened as it asked."""
    filters = {
        name: Described(_descriptor(each.descriptor), _plain(each.value))
        for name, each in (source.filter or {}).items()
        if each is not None
    }
    return Source(
        source.address, source.durable, source.expiry_policy, None, source.dynamic, None,
        source.distribution_mode, filters or None, capabilities=source.capabilities,
    )  # fmt: skip


def source_of(peer: Peer, spec: ConsumerSpec) -> Source:
    """A durable subscription, for a client that has attached by its name alone."""
    filters = {}
    if spec.selector:
        filters["jms-selector"] = Described(ULong(_SELECTOR[0]), spec.selector)
    if spec.no_local:
        filters["no-local"] = Described(ULong(_NO_LOCAL[0]), [])
    return Source(
        peer.addresses.write(spec.destination), _UNSETTLED_STATE, "never",
        distribution_mode="copy", filter=filters or None,
        capabilities=["topic", *["shared"] * spec.shared, *["global"] * spec.is_global],
    )  # fmt: skip


def _filters(source: Source) -> tuple[str | None, bool]:
    """Few clients check which filters the answer leaves out, so an unknown one is refused."""
    selector, no_local = None, False
    for name, each in (source.filter or {}).items():
        descriptor = each.descriptor if type(each) is Described else None
        if descriptor in _SELECTOR:
            if type(each.value) is not str or selector is not None:
                raise InvalidSelector("A source may have one selector, which is a string.")
            selector = each.value
        elif descriptor in _NO_LOCAL:
            no_local = True
        elif each is not None:
            raise UnsupportedOperation(
                f"Waypost does not support the filter {name[:100]!r}, only {_SELECTOR[1]} and "
                f"{_NO_LOCAL[1]}."
            )
    return selector, no_local


def _descriptor(given: Any) -> Any:
    return Symbol(given) if isinstance(given, str) else ULong(int(given))


def _plain(value: Any) -> Any:
    return value if type(value) is str else []
