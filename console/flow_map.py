"""Geometry for the map, which templates/console/panels/flows.html draws. Flows run left to right.

grandalf puts the nodes in columns, and orders and aligns them so that few edges cross.
"""

import itertools
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace

from console import cells
from console.addresses import name_url, url
from messaging.operations import wording
from messaging.operations.flows.graph import Edge, Node
from messaging.operations.flows.views import Drawing

HEIGHT = 46
_ROW_GAP, _COLUMN_GAP, _MARGIN = 14, 54, 12
_LETTER_WIDTH, _MOST_LETTERS = 8.0, 24
_ICONS = {"sender": "user", "consumer": "user", "name": "names", "more": "more"}

Point = tuple[int, float]  # a column, and the middle's height


@dataclass(frozen=True)
class Box:
    node: Node
    x: int
    y: int
    width: int
    icon: str
    label: str
    detail: str
    trouble: str
    address: str


@dataclass(frozen=True)
class Line:
    edge: Edge
    path: str
    x: int  # of its label
    y: int
    label: str
    title: str


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    boxes: list[Box]
    lines: list[Line]


def draw(drawing: Drawing, start: str) -> Picture:
    nodes, edges = drawing.graph.nodes, drawing.graph.edges
    places, bends = _lay_out(tuple(sorted(nodes)), tuple(sorted(edges)))
    labels = {key: _shortened(node.name) for key, node in nodes.items()}
    widths: dict[int, int] = {}
    for key, (column, _) in places.items():
        letters = max(len(labels[key]), 17 if nodes[key].backlog else 9)
        widths[column] = max(widths.get(column, 0), round(letters * _LETTER_WIDTH) + 50)
    columns = [widths.get(column, 0) for column in range(max(widths, default=0) + 1)]
    lefts = list(itertools.accumulate((each + _COLUMN_GAP for each in columns), initial=_MARGIN))
    boxes = []
    for key, (column, y) in sorted(places.items(), key=lambda item: item[1]):
        node = nodes[key]
        boxes.append(
            Box(
                node, lefts[column], round(y - HEIGHT / 2), columns[column],
                _ICONS.get(node.kind, node.kind), labels[key], _detail(drawing, node),
                drawing.troubles.get(key, ""), _address(node, start),
            )
        )  # fmt: skip
    lines = []
    for ends, edge in sorted(edges.items()):
        points = [places[ends[0]], *bends.get(ends, ()), places[ends[1]]]
        spans = [(lefts[column], lefts[column] + columns[column], round(y)) for column, y in points]
        lines.append(_line(edge, spans, nodes))
    lowest = max((y for _, y in itertools.chain(places.values(), *bends.values())), default=0)
    return Picture(
        lefts[-1] - _COLUMN_GAP + _MARGIN, round(lowest + HEIGHT / 2 + _MARGIN), boxes, lines
    )


@lru_cache(maxsize=32)
def _lay_out(
    nodes: tuple[str, ...], edges: tuple[tuple[str, str], ...]
) -> tuple[dict[str, Point], dict[tuple[str, str], list[Point]]]:
    """Each node's place, and where long edges pass a column. Unconnected parts are stacked."""
    from grandalf import graphs, layouts  # which imports NumPy if that is there

    vertices = {key: graphs.Vertex(key) for key in nodes}
    for vertex in vertices.values():
        vertex.view = SimpleNamespace(w=HEIGHT, h=1)  # grandalf's layers run down, and ours across.
    # It cannot take both directions between two nodes.
    distinct = [(a, b) for a, b in edges if a < b or (a != b and (b, a) not in edges)]
    joined = {ends: graphs.Edge(*map(vertices.__getitem__, ends)) for ends in distinct}
    parts = graphs.Graph(list(vertices.values()), list(joined.values())).C
    places: dict[str, Point] = {}
    passing: dict[object, Point] = {}
    top = float(_MARGIN)
    bends: dict[tuple[str, str], list[Point]] = {}
    for part in sorted(parts, key=lambda part: (-len(part.sV), min(v.data for v in part.sV))):
        layout = layouts.SugiyamaLayout(part)
        layout.xspace, layout.dw = _ROW_GAP, 4
        layout.init_all(roots=[v for v in part.sV if not v.e_in()] or [next(iter(part.sV))])
        layout.draw()
        least = min(v.view.xy[0] - v.view.w / 2 for layer in layout.layers for v in layer)
        bottom = top
        for column, layer in enumerate(layout.layers):
            free = top  # Its alignment can leave two nodes of a layer overlapping.
            for vertex in layer:
                y = max(top + vertex.view.xy[0] - least, free + vertex.view.w / 2)
                passing[vertex], free = (column, y), y + vertex.view.w / 2 + _ROW_GAP
            bottom = max(bottom, free)
        places |= {vertex.data: passing[vertex] for vertex in part.sV}
        for edge, controls in layout.ctrls.items():
            if edge != "cons":
                ends = edge.v[0].data, edge.v[1].data
                between = sorted(passing[v] for v in controls.values() if v not in edge.v)
                bends[ends] = between if places[ends[0]] < places[ends[1]] else between[::-1]
        top = bottom + _ROW_GAP
    return places, bends


def _line(edge: Edge, spans: list[tuple[int, int, int]], nodes: dict[str, Node]) -> Line:
    """For each column on its way, a span is the left, the right, and the height of the line."""
    is_back = spans[0][0] > spans[-1][0]
    ways = [(right, left, y) if is_back else (left, right, y) for left, right, y in spans]
    path = f"M{ways[0][1]},{ways[0][2]}"
    for (_, x, y), (to_x, on_x, to_y) in itertools.pairwise(ways):
        middle = (x + to_x) // 2
        path += f"C{middle},{y} {middle},{to_y} {to_x},{to_y}"
        path += f"H{on_x}" if to_x != ways[-1][0] else ""
    source, target = nodes[edge.source], nodes[edge.target]
    rate = f"{cells.rate(edge.rate)}/s" if edge.rate else ""
    is_selector = edge.label and edge.how != "buries"
    words = [
        f"{source.name} to {target.name}",
        f"where {edge.label}" if is_selector else edge.label,
        rate,
    ]
    x, y = (ways[0][1] + ways[1][0]) // 2, (ways[0][2] + ways[1][2]) // 2 - 5
    label = rate or ("selector" if is_selector else edge.label.partition(" ")[0])
    return Line(edge, path, x, y, label, ", ".join(filter(None, words)))


def _shortened(name: str) -> str:
    """Names mostly differ at their ends."""
    return name if len(name) <= _MOST_LETTERS else f"{name[:8]}…{name[9 - _MOST_LETTERS :]}"


def _detail(drawing: Drawing, node: Node) -> str:
    if not (found := drawing.figures.get(node.id)):
        return {"name": "bound name", "more": "not drawn"}.get(node.kind, node.kind)
    if found.is_away:
        return "shard away"
    depth = (
        wording.counted(found.depth)
        if found.depth < 10_000
        else f"{cells.rate(found.depth)} messages"
    )
    parts = [depth] * (node.kind != "topic") + [f"{cells.rate(found.in_rate)}/s"] * bool(
        found.in_rate
    )
    return " · ".join(parts) or node.kind


def _address(node: Node, start: str) -> str:
    """A click goes on from a destination. One more opens its page."""
    if node.backlog:
        return url("destination", node.id) if node.id == start else url("flows", start=node.id)
    return name_url(node.name) if node.kind == "name" else ""
