"""Body viewers and charts, which need no server."""

import html
import re

import pytest
from django.utils.html import conditional_escape

from console import charts, viewers


def shown(rendering):
    return html.unescape(re.sub("<[^>]*>", "", conditional_escape(rendering.content)))


def test_json_is_indented_and_its_numbers_are_left_as_sent():
    rendering = viewers.render(b'{"a":1.50,"a":[12345678901234567890]}', "json")
    assert shown(rendering) == '{\n  "a": 1.50,\n  "a": [\n    12345678901234567890\n  ]\n}'


def test_xml_is_indented():
    assert shown(viewers.render(b"<a><b x='1'>t</b></a>", "xml")) == '<a>\n  <b x="1">t</b>\n</a>'


@pytest.mark.parametrize("view", viewers.VIEWS)
@pytest.mark.parametrize("body", [b"<script>alert(1)</script>", b'["<script>alert(1)</script>"]'])
def test_markup_stays_text(view, body):
    assert "<script" not in conditional_escape(viewers.render(body, view).content)


@pytest.mark.parametrize(
    ("view", "body", "reason"),
    [
        ("xml", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "document type"),
        ("xml", b"<a>" * 20_000 + b"</a>" * 20_000, "nests"),
        ("xml", b"<a>\xff</a>", "utf-8"),
        ("json", b"[" * 100 + b"]" * 100, "nests"),
        ("json", b"[" * 100_000, "nests"),
        ("json", b"{nope}", "malformed"),
        ("json", b"[" + b"1," * 200_000 + b"1]", "over 256 KiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_formatted_is_shown_as_text_with_the_reason(view, body, reason):
    rendering = viewers.render(body, view)
    assert rendering.view == "text"
    assert reason in rendering.note


def test_windows_of_a_long_text_join_up():
    text, offset, parts = "€uro " * 100_000, 0, []
    while offset is not None:
        rendering = viewers.render(text.encode(), "text", offset)
        parts.append(rendering.content)
        offset = rendering.following
    assert len(parts) == 3
    assert "".join(parts) == text


def test_hex_shows_offsets_bytes_and_letters():
    rows = viewers.render(b"\x00" * 16 + b"Hi\xff", "hex").content.split("\n")
    assert rows[1].split() == ["00000010", "48", "69", "ff", "Hi."]


def test_a_chart_has_a_round_scale_and_breaks_where_nothing_was_measured():
    chart = charts.draw("Depth", {"depth": [0, 350, None, 200, 100]}, 3_600_000)
    assert chart.levels == ["400", "200", "0"]
    assert chart.lines[0].stroke == "M0,200 250,25h0M750,100 1000,150h0"
    assert chart.lines[0].latest == "100"
