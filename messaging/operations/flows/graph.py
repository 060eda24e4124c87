"""All the flows that a caller may see, from the registry, the directory and the sampled traffic."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from messaging.engine.admin import Admin
from messaging.hosting import runtime
from messaging.model import lanes
from messaging.model.clock import now_ms
from messaging.models import Flow, Reading
from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.flows import routes
from messaging.operations.flows.routes import How
from messaging.operations.observe import traffic
from messaging.operations.observe.figures import BROKER, SAMPLE_MS
from registry import names
from registry.definitions import Right
from waypost.errors import WaypostError

Kind = Literal["sender", "name", "queue", "topic", "subscription", "consumer", "more"]


@dataclass(frozen=True, slots=True)
class Node:
    """A user who both sends and consumes is two of these, so that the flows run one way."""

    id: str  # a backlog's key, or else the kind and the name
    kind: Kind
    name: str
    backlog: Backlog | None = None


@dataclass(slots=True)
class Edge:
    source: str
    target: str
    how: How
    label: str = ""
    rate: float | None = None  # messages a second, where they are counted


@dataclass
class Graph:
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: dict[tuple[str, str], Edge] = field(default_factory=dict)

    def add(self, kind: Kind, name: str) -> str:
        node_id = f"{kind} {name}"
        if node_id not in self.nodes:
            self.nodes[node_id] = Node(node_id, kind, name)
        return node_id

    def join(
        self, source: str, target: str, how: How, label: str = "", rate: float | None = None
    ) -> None:
        edge = self.edges.setdefault((source, target), Edge(source, target, how, label))
        if rate is not None:
            edge.rate = (edge.rate or 0) + rate

    def neighbours(self) -> tuple[dict[str, list[Edge]], dict[str, list[Edge]]]:
        """By node, the edges that reach it and those that leave it."""
        reaching, leaving = defaultdict(list), defaultdict(list)
        for edge in self.edges.values():
            reaching[edge.target].append(edge)
            leaving[edge.source].append(edge)
        return reaching, leaving

    def around(self, starts: Iterable[str]) -> "Graph":
        """All that leads to these nodes, and all that they lead to, each with its names."""
        starts = list(starts)
        kept = set(starts)
        for edges, end in zip(self.neighbours(), ("source", "target"), strict=True):
            met, waiting = set(starts), list(starts)
            while waiting:
                new = {getattr(edge, end) for edge in edges.get(waiting.pop(), ())} - met
                met |= new
                waiting += new
            kept |= met
        kept |= {e.source for e in self.edges.values() if e.how == "names" and e.target in kept}
        return self.only(kept)

    def only(self, kept: set[str]) -> "Graph":
        return Graph(
            {key: node for key, node in self.nodes.items() if key in kept},
            {ends: edge for ends, edge in self.edges.items() if kept.issuperset(ends)},
        )

    def of_team(self, caller: Caller) -> list[str]:
        """The backlogs of the team in the caller's view; all of them if there is none."""
        return [
            key
            for key, node in self.nodes.items()
            if node.backlog
            and (not caller.team or node.backlog.team(caller.catalog) == caller.team)
        ]


def whole(caller: Caller) -> Graph:
    caller, graph = caller.unfocused, Graph()
    known, standing = caller.catalog, routes.of(caller.catalog)
    for backlog in backlogs.destinations(caller):
        graph.nodes[backlog.key] = Node(backlog.key, backlog.definition.kind, backlog.name, backlog)
        for path in known.bound_names.get(backlog.key, ()):
            if caller.sees_everything or known.permits_on_name(
                caller.principal, Right.LOOKUP, path
            ):
                graph.join(graph.add("name", path), backlog.key, "names")
    for route in standing.all:
        if route.source in graph.nodes and route.target in graph.nodes:
            graph.join(*route)
    readers = _add_subscriptions(graph, caller, standing)
    for lane, user in runtime.run(_consumers):
        for key in [lanes.uid(lane)] if lanes.is_queue(lane) else readers.get(lane, ()):
            if key in graph.nodes:
                graph.join(key, graph.add("consumer", user), "consumes", rate=0)
    for flow, rate in _flows():
        if flow.backlog in graph.nodes and flow.sends:
            _add_sender(graph, caller, flow, rate)
        elif flow.backlog in graph.nodes:
            graph.join(flow.backlog, graph.add("consumer", flow.user), "consumes", rate=rate)
    return graph


def _add_subscriptions(
    graph: Graph, caller: Caller, standing: routes.Routes
) -> dict[str, list[str]]:
    """Returns the nodes that stand for each lane. One with no name is drawn as its topics."""
    readers = {}
    for backlog in backlogs.subscriptions(caller):
        entry, topic = backlog.subscription, backlog.definition
        assert entry is not None
        topics = [topic.uid] if topic.uid else standing.topics_matching(topic.name)
        readers[entry.id] = [entry.id] if entry.name else topics
        if entry.name:
            graph.nodes[entry.id] = Node(entry.id, "subscription", backlog.name, backlog)
            for uid in () if entry.retired else filter(graph.nodes.__contains__, topics):
                graph.join(uid, entry.id, "collects", entry.selector)
    return readers


async def _consumers(admin: Admin) -> set[tuple[str, str]]:
    """Each lane that has any, with their users."""
    found = (
        (each, admin.inspector.connection(each.connection)) for each in admin.inspector.consumers()
    )
    return {(each.lane, connection.user) for each, connection in found if connection}


def _flows() -> Iterator[tuple[Flow, float]]:
    """Each with its rate, which is 0 if the last sample found none of it."""
    sampled_ms = Reading.objects.filter(key=BROKER).values_list("at_ms", flat=True).first() or 0
    since_ms = max(sampled_ms, now_ms() - 6 * SAMPLE_MS)
    flows = Flow.objects.filter(at_ms__gt=now_ms() - traffic.KEPT_MS).order_by("key")
    return ((flow, flow.rate if flow.at_ms >= since_ms else 0) for flow in flows)


def _add_sender(graph: Graph, caller: Caller, flow: Flow, rate: float) -> None:
    """The name is drawn for as long as it leads where it did."""
    end = flow.backlog
    with suppress(WaypostError):
        is_shown = flow.name and caller.may(Right.LOOKUP, flow.name)
        if is_shown and caller.catalog.resolve(flow.name).uid == flow.backlog:
            end = graph.add("name", names.canonical(flow.name))
            graph.join(end, flow.backlog, "names", rate=rate)
    graph.join(graph.add("sender", flow.user), end, "sends", rate=rate)
