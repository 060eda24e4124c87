"""Geometry for the line charts that templates/console/parts/chart.html draws as SVG."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from messaging.operations import wording

# The SVG is stretched to fit its box, so these are only a grid for whole-number coordinates.
WIDTH = 1000
HEIGHT = 200

# A value is None where nothing was measured; the line breaks there.
Values = Sequence[float | None]


@dataclass(frozen=True)
class Line:
    label: str
    latest: str
    stroke: str
    area: str


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    levels: list[str]  # top to bottom
    times: list[str]  # left to right
    peak: str


def compact(value: float) -> str:
    """Such as "0.5", "120" or "1.2M"."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{round(value / size, 1):g}{suffix}"
    return f"{round(value, 1 if value < 100 else 0):g}"


def round_count(peak: float) -> float:
    """The top of an axis: the first round number that reaches `peak` and has a round half."""
    magnitude = 10 ** math.floor(math.log10(max(peak, 1)))
    return float(next(s * magnitude for s in (1, 2, 4, 6, 8, 10) if s * magnitude >= max(peak, 2)))


def round_duration(peak_ms: float) -> float:
    """As `round_count`, in the unit of time that suits `peak_ms`."""
    unit = next((u for u in (86_400_000, 3_600_000, 60_000) if peak_ms > u), 1000)
    return round_count(peak_ms / unit) * unit


def round_brief(peak_ms: float) -> float:
    """As `round_duration`, and also for less than a second."""
    return round_count(peak_ms) if peak_ms < 1000 else round_duration(peak_ms)


def draw(
    title: str,
    series: Mapping[str, Values],
    span_ms: int,
    spell: Callable[[float], str] = compact,
    round_up: Callable[[float], float] = round_count,
) -> Chart:
    """Chart evenly spaced `series` that end now and cover `span_ms`."""
    peak = max((value or 0 for values in series.values() for value in values), default=0)
    top = round_up(peak)
    return Chart(
        title=title,
        lines=[_line(label, values, top, spell) for label, values in series.items()],
        levels=[spell(top), spell(top / 2), "0"],
        times=[f"{wording.duration(span_ms * third // 3)} ago" for third in (3, 2, 1)] + ["now"],
        peak=spell(peak),
    )


def _line(label: str, values: Values, top: float, spell: Callable[[float], str]) -> Line:
    step = WIDTH / max(len(values) - 1, 1)
    points = [
        None if value is None else (round(index * step), round(HEIGHT * (1 - value / top)))
        for index, value in enumerate(values)
    ]
    stroke = area = ""
    for _, group in itertools.groupby(points, key=lambda point: point is None):
        if run := [point for point in group if point]:
            path = "M" + " ".join(f"{x},{y}" for x, y in run)
            stroke += f"{path}h0"  # "h0" gives a lone point a length, so that it shows as a dot
            area += f"{path}V{HEIGHT}H{run[0][0]}Z"
    latest = next((value for value in reversed(values) if value is not None), None)
    return Line(label, "" if latest is None else spell(latest), stroke, area)
