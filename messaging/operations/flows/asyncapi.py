"""The flows as an AsyncAPI 3 document. Each destination is a channel, and each use an operation."""

import re
from collections.abc import Iterator
from typing import Any

from messaging.operations.callers import Caller
from messaging.operations.flows.graph import Edge, Graph, Node

_ROUTES = {"forwards": "x-forwards-to", "feeds": "x-feeds", "buries": "x-buries-in"}


def document(caller: Caller, graph: Graph) -> dict[str, Any]:
    reaching, leaving = graph.neighbours()
    ids = _Ids()
    destinations = [node for node in graph.nodes.values() if node.kind in ("queue", "topic")]
    channel_ids = {node.id: ids.new(node.kind, node.name) for node in destinations}
    channels, operations = {}, {}
    for node in destinations:
        names = [graph.nodes[e.source] for e in reaching.get(node.id, ()) if e.how == "names"]
        channels[channel_ids[node.id]] = channel = _channel(node, names)
        for edge in leaving.get(node.id, ()):
            if edge.how in _ROUTES:
                detail = "what" if edge.how == "buries" else "selector"
                route = {"channel": channel_ids[edge.target]} | _given(**{detail: edge.label})
                channel.setdefault(_ROUTES[edge.how], []).append(route)
        for action, user, more in _uses(graph, node, names, reaching, leaving):
            operations[ids.new(user, action, node.name)] = {
                "action": action,
                "channel": {"$ref": f"#/channels/{channel_ids[node.id]}"},
                "x-user": user,
                **more,
            }
    title = f"Waypost: team {caller.team.name}" if caller.team else "Waypost"
    return {
        "asyncapi": "3.0.0",
        "info": {"title": title, "version": str(caller.catalog.revision)},
        "channels": channels,
        "operations": operations,
    }


def _channel(node: Node, names: list[Node]) -> dict[str, Any]:
    binding = {"destination": node.name, "bindingVersion": "0.0.1"}
    binding |= {"destinationType": "queue"} if node.kind == "queue" else {}
    return {
        "address": None if re.search("[{}?#]", node.name) else node.name,  # AsyncAPI's own syntax
        "title": node.name,
        "bindings": {"jms": binding},
        "x-kind": node.kind,
        **_given(names=[each.name for each in names], prefix="x-"),
    }


def _uses(
    graph: Graph,
    node: Node,
    names: list[Node],
    reaching: dict[str, list[Edge]],
    leaving: dict[str, list[Edge]],
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for end in (node, *names):
        for edge in (each for each in reaching.get(end.id, ()) if each.how == "sends"):
            name = "" if end is node else end.name
            yield "send", graph.nodes[edge.source].name, _given(name=name, prefix="x-")
    for edge in leaving.get(node.id, ()):
        other = graph.nodes[edge.target]
        if edge.how == "consumes":
            yield "receive", other.name, {}
        elif edge.how == "collects":
            users = [graph.nodes[each.target].name for each in leaving.get(other.id, ())]
            assert other.backlog is not None
            assert other.backlog.subscription is not None
            more = _given(subscription=other.name, selector=edge.label, prefix="x-")
            yield from (
                ("receive", u, more) for u in users or [other.backlog.subscription.owner.name]
            )


def _given(prefix: str = "", **fields: Any) -> dict[str, Any]:
    return {prefix + name: value for name, value in fields.items() if value}


class _Ids:
    """Ids that need no escaping in a reference, and differ from each other."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, *words: str) -> str:
        new = plain = re.sub(r"[^A-Za-z0-9._-]", "_", ".".join(words))
        number = 1
        while new in self._taken:
            new = f"{plain}-{(number := number + 1)}"
        self._taken.add(new)
        return new
