"""The part of the graph that is asked for, and a piece of that which is small enough to draw."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from messaging.models import Reading
from messaging.operations.alerts import viewing
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.flows import graph as graphs
from messaging.operations.flows.graph import Edge, Graph, Node
from messaging.operations.observe import figures
from messaging.operations.observe.figures import Figures

_MOST_NODES = 60
_MOST_NEIGHBOURS = 8  # on one side of a node


@dataclass
class Drawing:
    graph: Graph
    figures: dict[str, Figures]  # by node
    troubles: dict[str, str]
    left_out: int  # backlogs in its scope that are not drawn


def scoped(caller: Caller, start: Backlog | None) -> Graph:
    """Around a backlog, or else around the team in the caller's view, or else all."""
    graph = graphs.whole(caller)
    return graph.around(_starts(graph, caller, start)) if start or caller.team else graph


def _starts(graph: Graph, caller: Caller, start: Backlog | None) -> list[str]:
    if not start:
        return graph.of_team(caller)
    return [start.key if start.key in graph.nodes else start.definition.uid]


def drawing(caller: Caller, start: Backlog | None) -> Drawing:
    """Where there is too much to draw, what is in trouble or has been busy comes first."""
    graph = _without_plain_names(graphs.whole(caller))
    alerts = {
        each.alert.key: each.alert.text
        for each in viewing.alerts(caller.unfocused)
        if not each.silence
    }
    # When it last changed, and not its rate, which would reshuffle the map all the time.
    used = dict(Reading.objects.values_list("key", "at_ms"))
    latest = max(used.values(), default=0)

    def rank(key: str) -> tuple[bool, bool, bool, str]:
        is_quiet = used.get(key, 0) < latest - 600_000
        backlog = graph.nodes[key].backlog
        is_well = not (key in alerts or (backlog and backlog.definition.paused))
        return is_well, is_quiet, key not in used, graph.nodes[key].name

    starts = sorted(filter(graph.nodes.__contains__, _starts(graph, caller, start)), key=rank)
    drawn = _grown(graph, starts, rank)
    found = figures.read([n.backlog for n in drawn.nodes.values() if n.backlog], at_once=True)
    by_key = {each.backlog.key: each for each in found}
    troubles = {key: _trouble(each) or alerts.get(key, "") for key, each in by_key.items()}
    for edge in drawn.edges.values():
        if edge.how == "collects" and edge.target in by_key:
            edge.rate = by_key[edge.target].in_rate
    left_out = sum(key not in drawn.nodes for key in starts)
    return Drawing(drawn, by_key, {key: text for key, text in troubles.items() if text}, left_out)


def _without_plain_names(graph: Graph) -> Graph:
    """A destination's own name says nothing more, unless someone sends through it."""
    for ends, edge in list(graph.edges.items()):
        name, target = map(graph.nodes.__getitem__, ends)
        if edge.how == "names" and edge.rate is None and name.name == target.name:
            del graph.edges[ends]
    return graph


def _trouble(found: Figures) -> str:
    if found.is_away:
        return "Its shard of the store is away."
    if found.alert:
        return f"It {found.alert}."
    return "It is paused." if found.backlog.definition.paused else ""


def _grown(
    graph: Graph, starts: list[str], rank: Callable[[str], tuple[bool, bool, bool, str]]
) -> Graph:
    """From one start after another, upstream and downstream. A stub counts what is left out."""
    reaching, leaving = graph.neighbours()
    sides = {"source": reaching, "target": leaving}
    kept: dict[str, None] = {}
    walked: dict[tuple[str, str], list[str]] = {}
    for start in starts:
        if len(kept) >= _MOST_NODES * 3 // 4:  # so that the last has room for its neighbours
            break
        kept[start] = None
        waiting = deque((start, side) for side in sides)
        while waiting:
            if (step := waiting.popleft()) in walked:
                continue
            key, side = step
            walked[step] = sorted((getattr(e, side) for e in sides[side].get(key, ())), key=rank)
            for other in walked[step][:_MOST_NEIGHBOURS]:
                if other in kept or len(kept) < _MOST_NODES:
                    kept[other] = None
                    waiting.append((other, side))
    drawn = graph.only(set(kept))
    for (key, side), others in walked.items():
        if count := sum(other not in kept for other in others):
            stub = Node(f"more {side} {key}", "more", f"{count:,} more")
            ends = (stub.id, key) if side == "source" else (key, stub.id)
            drawn.nodes[stub.id], drawn.edges[ends] = stub, Edge(*ends, "names")
    return drawn
