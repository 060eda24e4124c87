"""Where the layers above plug in, since the registry may not import them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from registry.definitions import Declaration, Definition, Principal


@dataclass(frozen=True, slots=True)
class NodeAddress:
    """Where a node listens."""

    host: str
    http_port: int
    openwire_port: int
    stomp_port: int
    amqp_port: int


@dataclass(frozen=True, slots=True)
class Deletion:
    """A destination that is being deleted."""

    definition: Definition
    snapshot: dict[str, Any]  # JSON, from which `destinations.restore` makes it again
    messages: int
    by: Principal


# Destinations, each with how many messages may go with it. None is any number.
Condemned = Sequence[tuple[Definition, int | None]]

change_listeners: list[Callable[[int], object]] = []
declaration_guards: list[Callable[[Declaration], object]] = []
delete_guards: list[Callable[[Condemned], list[int]]] = []
deletion_listeners: list[Callable[[Deletion], object]] = []
depth_sources: list[Callable[[Sequence[Definition]], list[int]]] = []
node_sources: list[Callable[[], Iterable[NodeAddress]]] = []
primary_sources: list[Callable[[], list[list[int]]]] = []


def on_change(listener: Callable[[int], object]) -> None:
    """Call `listener(revision)` after each commit that changes the catalog."""
    change_listeners.append(listener)


def guard_declaration(guard: Callable[[Declaration], object]) -> None:
    """Call `guard` before a subscription is declared. It refuses by raising."""
    declaration_guards.append(guard)


def guard_delete(guard: Callable[[Condemned], list[int]]) -> None:
    """Call `guard` before any deletion of destinations.

    It returns how many messages go with each, or stops the deletion by raising.
    """
    delete_guards.append(guard)


def on_deleting(listener: Callable[[Deletion], object]) -> None:
    """Call `listener` inside the transaction that deletes a destination."""
    deletion_listeners.append(listener)


def provide_depth(source: Callable[[Sequence[Definition]], list[int]]) -> None:
    """Ask `source` how many messages the deletion of each would take. It changes nothing."""
    depth_sources.append(source)


def provide_nodes(source: Callable[[], Iterable[NodeAddress]]) -> None:
    """Ask `source()` for the other live nodes whenever a connection factory is looked up."""
    node_sources.append(source)


def provide_primaries(source: Callable[[], list[list[int]]]) -> None:
    """Ask `source()` which shards each primary has, whenever a destination is given one."""
    primary_sources.append(source)


def primaries() -> list[list[int]]:
    """Empty if that is not known."""
    return [shards for source in primary_sources for shards in source()]


def guarded(condemned: Condemned) -> list[int]:
    """Pass the guards, and give how many messages go with each destination."""
    return _added_up([guard(condemned) for guard in delete_guards], len(condemned))


def depths(definitions: Sequence[Definition]) -> list[int]:
    return _added_up([source(definitions) for source in depth_sources], len(definitions))


def _added_up(answers: list[list[int]], count: int) -> list[int]:
    return [sum(answer[at] for answer in answers) for at in range(count)]
