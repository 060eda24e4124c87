"""Where the layers above plug in, since the registry may not import them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from registry.definitions import Definition


@dataclass(frozen=True, slots=True)
class NodeAddress:
    """Where a node listens."""

    host: str
    http_port: int
    openwire_port: int
    stomp_port: int


change_listeners: list[Callable[[int], object]] = []
delete_guards: list[Callable[[Definition, bool], object]] = []
deletion_listeners: list[Callable[[Definition], object]] = []
depth_sources: list[Callable[[Definition], int]] = []
node_sources: list[Callable[[], Iterable[NodeAddress]]] = []


def on_change(listener: Callable[[int], object]) -> None:
    """Call `listener(revision)` after each commit that changes the catalog."""
    change_listeners.append(listener)


def guard_delete(guard: Callable[[Definition, bool], object]) -> None:
    """Call `guard(definition, force)` before any deletion of a destination. Raising stops it."""
    delete_guards.append(guard)


def on_deleted(listener: Callable[[Definition], object]) -> None:
    """Call `listener(definition)` once a destination's deletion has been committed."""
    deletion_listeners.append(listener)


def provide_depth(source: Callable[[Definition], int]) -> None:
    """Ask `source(definition)` how many messages a deletion would take. It changes nothing."""
    depth_sources.append(source)


def provide_nodes(source: Callable[[], Iterable[NodeAddress]]) -> None:
    """Ask `source()` for the other live nodes whenever a connection factory is looked up."""
    node_sources.append(source)
