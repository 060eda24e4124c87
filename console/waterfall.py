"""Geometry for the picture of a timeline, which templates/console/timeline.html draws."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from messaging.operations import wording
from messaging.operations.tracing.gathering import Link
from messaging.operations.tracing.stories import ENDINGS, Leg, Step, Story, Trace

_MOST_LEGS = 30  # of one message
_MOST_STEPS = 100
_MS = timedelta(milliseconds=1)
_ROOM_FOR_A_LETTER = 1.0  # as a percentage of the width
_TONES = {
    "acknowledged": "success",
    **dict.fromkeys(("failed", "dead"), "error"),
    **dict.fromkeys(("expired", "deleted", "dropped", "unrouted", "duplicate"), "warning"),
}


@dataclass(frozen=True)
class Bar:
    kind: str  # "waiting", "delayed", "handled", "failed" or "returned"
    x: str  # percentages
    width: str
    middle: str
    title: str
    label: str  # if there is room for it


@dataclass(frozen=True)
class Row:
    leg: Leg
    bars: list[Bar]
    outcome: str


@dataclass(frozen=True)
class Block:
    """One message."""

    number: int
    story: Story
    causes: list[tuple[int, Link]]  # the numbers of those that led to it, and how
    rows: list[Row]
    more_rows: int
    steps: list[Step]
    more_steps: int


def tone(word: str) -> str:
    return _TONES.get(word, "")


class _Scale:
    """Gives each gap between two steps the logarithm of its length, so that all of them show."""

    def __init__(self, times: set[datetime]) -> None:
        ordered = sorted(times)
        gaps = (0.5 + math.log1p((b - a) / _MS) for a, b in itertools.pairwise(ordered))
        places = list(itertools.accumulate(gaps, initial=0.0))
        self._places = {
            at: 100 * x / (places[-1] or 1) for at, x in zip(ordered, places, strict=False)
        }

    def bar(self, kind: str, start: datetime, end: datetime) -> Bar:
        x, took = self._places[start], wording.brief((end - start) / _MS)
        width = max(self._places[end] - x, 0.4)
        label = took if width > _ROOM_FOR_A_LETTER * (len(took) + 1) else ""
        x = min(x, 100 - width)
        return Bar(
            kind, f"{x:.2f}%", f"{width:.2f}%", f"{x + width / 2:.2f}%", f"{kind} {took}", label
        )


def draw(trace: Trace) -> list[Block]:
    now = datetime.now(UTC)
    numbers = {story.id: number for number, story in enumerate(trace.stories, 1)}
    legs = [leg for story in trace.stories for leg in story.legs[:_MOST_LEGS]]
    spans = {id(leg): list(_spans(leg, now)) for leg in legs}
    scale = _Scale({at for its in spans.values() for _, *ends in its for at in ends})
    blocks = []
    for story in trace.stories:
        rows = [
            Row(leg, [scale.bar(*each) for each in spans[id(leg)]], _outcome(leg, now))
            for leg in story.legs[:_MOST_LEGS]
        ]
        causes = [(numbers[each], how) for each, how in story.causes.items() if each in numbers]
        steps = story.steps
        blocks.append(
            Block(
                numbers[story.id], story, causes, rows, len(story.legs) - len(rows),
                steps[:_MOST_STEPS], max(len(steps) - _MOST_STEPS, 0),
            )
        )  # fmt: skip
    return blocks


def _spans(leg: Leg, now: datetime) -> Iterator[tuple[str, datetime, datetime]]:
    """What a message did from each step to the next."""
    for step, following in itertools.pairwise([*leg.steps, None]):
        if step is None or step.event in ENDINGS:
            continue
        start, end = step.at, max(following.at if following else now, step.at)
        if step.event == "delivered":
            word = following.event if following else ""
            yield word if word in ("failed", "returned") else "handled", start, end
            continue
        if leg.due and start < leg.due:
            yield "delayed", start, (start := min(leg.due, end))
        if start < end:
            yield "waiting", start, end


def _outcome(leg: Leg, now: datetime) -> str:
    if not leg.is_open:
        return leg.steps[-1].event
    if leg.steps[-1].event == "delivered":
        return "in flight"
    return "delayed" if leg.due and leg.due > now else "waiting"
