"""The markup that a long list repeats in every row. A template would take several times as long,
and a page must not slow as its list fills.
"""

import functools
import itertools
from datetime import UTC, datetime

from django.templatetags.static import static
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from console import charts
from console.addresses import url
from messaging.model.clock import now_ms
from messaging.model.stored import Stored
from messaging.model.tickets import LARGE_BYTES
from messaging.operations import documents, wording
from messaging.operations.observe import search
from messaging.operations.observe.figures import Figures
from waypost.envelope import BROKER_PREFIX, DEAD_REASON, JSON, BodyType, Envelope

_PREVIEW = 160
# For a search, which lists the messages of every tab together.
_STATES = {
    "held": SafeString('<span class="badge topic">in flight</span> '),
    "delayed": SafeString('<span class="badge">delayed</span> '),
}


@functools.cache
def icon(name: str) -> SafeString:
    sprite = static("console/icons.svg")
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name
    )


def _as_ms(when: datetime | int) -> int:
    return int(when.timestamp() * 1000) if isinstance(when, datetime) else when


def moment(when: datetime | int) -> str:
    """A date or epoch milliseconds, in full. Senders set times, so any number may come."""
    try:
        return (
            f"{datetime.fromtimestamp(_as_ms(when) / 1000, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"
        )
    except (ValueError, OverflowError, OSError):
        return f"{when} ms"


def relative(when: datetime | int) -> SafeString:
    """Such as "3 min ago" or "in 20 s", with the full time on hover."""
    gap_s = int((now_ms() - _as_ms(when)) / 1000)
    text = wording.duration(abs(gap_s) * 1000)
    text = "just now" if not gap_s else f"{text} ago" if gap_s > 0 else f"in {text}"
    return format_html('<span class="nowrap" title="{}">{}</span>', moment(when), text)


def clock(when: datetime) -> SafeString:
    """To the second, in UTC."""
    day, time, _ = moment(when).split()
    return format_html(
        '<span class="nowrap">{}</span> <span class="nowrap">{}</span>', day, time[:8]
    )


def rate(per_second: float) -> str:
    return "<0.1" if 0 < per_second < 0.05 else charts.compact(per_second)


def name_cell(found: Figures) -> SafeString:
    backlog, entry = found.backlog, found.backlog.subscription
    badges = {
        ("warning", "paused"): backlog.definition.paused,
        ("warning", "past threshold"): found.alert and not found.backlog.is_set_aside,
        ("error", "shard away"): found.is_away,
        ("", "declared" if entry and entry.declared else "durable"): entry and entry.durable,
        ("", "shared"): entry and entry.shared,
    }
    return format_html(
        '<td class="name"><span class="kind {0}" title="{0}">{1}</span> '
        '<a href="{2}">{3}</a>{4}</td>',
        backlog.kind,
        icon(backlog.kind),
        url("destination", backlog.key),
        backlog.name,
        format_html_join("", ' <span class="badge {}">{}</span>', (b for b in badges if badges[b])),
    )


def figure_cells(found: Figures) -> SafeString:
    counts = (f"{count:,}" for count in (found.depth, found.held, found.consumers))
    age = wording.duration(found.age_ms // 1000 * 1000) if found.oldest_ms else "–"
    texts = [*counts, rate(found.in_rate), rate(found.out_rate), age]
    if found.is_away:
        texts = ["–"] * len(texts)
    # A phone has room for the depth and the age.
    kinds = ("", *[" wide-only"] * 4, "")
    cells = (
        (kind + " zero" * (text in ("0", "–")), text)
        for kind, text in zip(kinds, texts, strict=True)
    )
    return format_html_join("", '<td class="number{}">{}</td>', cells)


def preview(envelope: Envelope) -> str:
    """The start of a body, in one line."""
    data, kind = envelope.body or b"", envelope.body_type
    if kind in (BodyType.MAP, BodyType.STREAM):
        fields = len(data) <= LARGE_BYTES and documents.readable_body(kind, data, None) is not None
        return search.body_text(envelope)[:_PREVIEW] if fields else f"(a large {kind.name.lower()})"
    text = " ".join(data[: 4 * _PREVIEW].decode(errors="replace").split())[:_PREVIEW]
    is_text = kind is BodyType.TEXT or envelope.content_type == JSON
    if not is_text and ("\ufffd" in text or not text.isprintable()):
        return data[:32].hex(" ")
    return text or ("(no body)" if envelope.body is None else "(blank)")


def property_list(envelope: Envelope) -> str:
    own = (item for item in envelope.properties.items() if not item[0].startswith(BROKER_PREFIX))
    return " · ".join(f"{name}={value}"[:60] for name, value in itertools.islice(own, 6))


def message_cell(base: str, stored: Stored) -> SafeString:
    envelope = stored.envelope
    reason = str(envelope.properties.get(DEAD_REASON, ""))[:_PREVIEW]
    below = " · ".join(filter(None, (reason, property_list(envelope)))) or envelope.id[:_PREVIEW]
    return format_html(
        '<td class="tick"><input type="checkbox" name="ticket" value="{1}" aria-label="Tick"></td>'
        '<td class="preview"><a class="mono" href="{0}messages/{1}/">{2}</a>'
        '<span class="muted small">{3}</span></td>',
        base,
        stored.ticket,
        preview(envelope),
        below,
    )


def ready_cells(stored: Stored) -> SafeString:
    return format_html(
        '<td class="wide-only"><span class="badge">{}</span></td>'
        '<td class="number wide-only">{}</td>'
        '<td class="number wide-only">{}</td><td class="number muted">{}{}</td>',
        stored.envelope.body_type.name.lower(),
        stored.envelope.priority,
        wording.size(stored.size),
        _STATES.get(stored.state, ""),
        relative(stored.consumed_ms or stored.envelope.timestamp_ms),
    )
