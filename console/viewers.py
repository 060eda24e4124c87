"""Show a body as text, JSON, XML or hex. Bodies are anyone's bytes, so all work is bounded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from xml.parsers.expat import ExpatError

import defusedxml.minidom
import msgspec
import pygments
from django.utils.safestring import mark_safe
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from messaging.operations import wording

VIEWS = {"text": "Text", "json": "JSON", "xml": "XML", "hex": "Hex"}

TEXT_WINDOW = 256 * 1024
HEX_WINDOW = 4096
FORMAT_LIMIT = 256 * 1024
COLOUR_LIMIT = 32 * 1024
# Indenting multiplies a document's size by its depth.
DEPTH_LIMIT = 64


@dataclass(frozen=True)
class Rendering:
    """A window on a body. `content` is plain text, or markup in which all of it is escaped."""

    view: str
    content: str
    start: int
    end: int
    previous: int | None = None
    following: int | None = None
    note: str = ""


def render(data: bytes, view: str, offset: int = 0) -> Rendering:
    """Render `data` from `offset`. A body that cannot be shown in `view` is shown as text."""
    if view == "hex":
        return _window(data, view, offset, HEX_WINDOW, _hex)
    note = ""
    if view in _INDENTERS:
        try:
            return Rendering(view, coloured(_indent(data, view), view), 0, len(data))
        except ValueError as error:
            note = f"This is not shown as {VIEWS[view]}: {error}"
    return _window(data, "text", offset, TEXT_WINDOW, _text, note)


def likely_view(data: bytes, *, binary: bool) -> str:
    """The view to open with."""
    view = {b"{": "json", b"[": "json", b"<": "xml"}.get(data[:256].lstrip()[:1])
    if view and not render(data, view).note:
        return view
    return "hex" if binary else "text"


def coloured(source: str, language: str) -> str:
    """Source code with spans for the style sheet. Long text stays plain."""
    if len(source) > COLOUR_LIMIT:
        return source
    lexer = get_lexer_by_name(language, stripnl=False, ensurenl=False)
    return mark_safe(pygments.highlight(source, lexer, HtmlFormatter(nowrap=True)).rstrip("\n"))


def _window(
    data: bytes,
    view: str,
    offset: int,
    width: int,
    show: Callable[[bytes, int, int], str],
    note: str = "",
) -> Rendering:
    start = max(0, min(offset, len(data) - 1)) // width * width
    end = min(start + width, len(data))
    previous, following = start - width if start else None, end if end < len(data) else None
    return Rendering(view, show(data, start, end), start, end, previous, following, note)


def _text(data: bytes, start: int, end: int) -> str:
    def boundary(at: int) -> int:
        """Step over continuation bytes, so that no character is split between two windows."""
        whole = (i for i in range(at, at + 4) if i >= len(data) or data[i] & 0xC0 != 0x80)
        return at and next(whole, at)

    return data[boundary(start) : boundary(end)].decode(errors="replace").replace("\0", "␀")


def _hex(data: bytes, start: int, end: int) -> str:
    lines = []
    for at in range(start, end, 16):
        row = data[at : at + 16]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{at:08x}  {row[:8].hex(' '):23}  {row[8:].hex(' '):23}  {letters}")
    return "\n".join(lines)


def _indent(data: bytes, view: str) -> str:
    if len(data) > FORMAT_LIMIT:
        raise ValueError(f"it is over {wording.size(FORMAT_LIMIT)}.")
    try:
        return _INDENTERS[view](data)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except defusedxml.DTDForbidden:
        raise ValueError("it has a document type declaration.") from None
    except (msgspec.DecodeError, ExpatError, LookupError) as error:
        raise ValueError(f"{error}.") from None


_TOO_DEEP = f"it nests more than {DEPTH_LIMIT} deep."


def _check_depth(root: Any, children: Callable[[Any], Iterable[Any]]) -> None:
    level = [root]
    for _ in range(DEPTH_LIMIT + 1):
        level = [child for node in level for child in children(node)]
    if level:
        raise ValueError(_TOO_DEEP)


def _json_children(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _indent_json(data: bytes) -> str:
    _check_depth(msgspec.json.decode(data), _json_children)
    # Formatting the source, not the decoded value, keeps numbers and repeated keys as sent.
    return msgspec.json.format(data, indent=2).decode()


def _indent_xml(data: bytes) -> str:
    document = defusedxml.minidom.parseString(data.decode(), forbid_dtd=True)
    _check_depth(document, lambda node: node.childNodes)
    pretty = "".join(node.toprettyxml(indent="  ") for node in document.childNodes)
    return "\n".join(line for line in pretty.split("\n") if line.strip())


_INDENTERS = {"json": _indent_json, "xml": _indent_xml}
