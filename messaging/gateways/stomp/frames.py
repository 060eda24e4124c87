"""STOMP frames to bytes and back, with no I/O."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from waypost.errors import MessageTooLarge, ProtocolError

VERSIONS = ("1.0", "1.1", "1.2")
MAX_HEAD_BYTES = 128 * 1024
HEARTBEAT = b"\n"
WEBSOCKET_PATH = "/ws/v1/stomp"

# STOMP 1.2, Value Encoding: these stay unescaped, so that a 1.0 peer can read them.
_NEVER_ESCAPED = ("CONNECT", "STOMP", "CONNECTED")
_FILLER = re.compile(rb"[\r\n\0]*")
_END_OF_HEAD = re.compile(rb"\n\r?\n|\0")
_ESCAPE = re.compile(r"\\(.?)", re.DOTALL)
_UNESCAPED = {"n": "\n", "r": "\r", "c": ":", "\\": "\\"}

# No version can spell NUL, and 1.0 has no escapes. Text must still never end a header or frame.
_UNSAFE = {"\n": r"\n", "\0": "\N{REPLACEMENT CHARACTER}"}
_SINCE_1_1 = _UNSAFE | {":": r"\c", "\\": r"\\"}
_VALUE_ESCAPES = {
    "1.0": _UNSAFE | {"\r": r"\r"},
    "1.1": _SINCE_1_1,
    "1.2": _SINCE_1_1 | {"\r": r"\r"},
}
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def _escaper(escapes: dict[str, str]) -> Callable[[str], str]:
    special = re.compile(f"[{re.escape(''.join(escapes))}]")
    return partial(special.sub, lambda found: escapes[found[0]])


# By version, the functions that escape a header's name and its value.
_ESCAPERS = {
    version: (_escaper(escapes | {":": r"\c"}), _escaper(escapes))
    for version, escapes in _VALUE_ESCAPES.items()
}


class Frame(NamedTuple):
    command: str
    headers: dict[str, str]
    body: bytes = b""

    def required(self, name: str) -> str:
        if name not in self.headers:
            raise ProtocolError(f"{self.command} needs the header {name!r}.")
        return self.headers[name]

    def flag(self, name: str, default: bool = False) -> bool:
        if name not in self.headers:
            return default
        value = self.headers[name].strip().lower()
        if value not in ("true", "false", "1", "0"):
            raise ProtocolError(f"The header {name!r} must be true or false, not {value[:40]!r}.")
        return value in ("true", "1")

    def number(self, name: str, default: int, least: int = 0) -> int:
        if name not in self.headers:
            return default
        value = self.headers[name].strip()
        if not _NUMBER.fullmatch(value) or int(value) < least:
            raise ProtocolError(
                f"The header {name!r} must be a whole number from {least}, not {value[:40]!r}."
            )
        return int(value)


def pack(command: str, headers: Mapping[str, str], body: bytes = b"", *, version: str) -> bytes:
    """A frame's bytes. The caller gives `content-length` if the body may hold a NUL."""
    names, values = _ESCAPERS["1.0" if command in _NEVER_ESCAPED else version]
    lines = [f"{names(name)}:{values(value)}\n" for name, value in headers.items()]
    return b"".join((f"{command}\n{''.join(lines)}\n".encode(errors="replace"), body, b"\0"))


class Decoder:
    """Turns a byte stream, cut anywhere, into frames. Set `version` once it is agreed."""

    def __init__(self, max_body_bytes: int) -> None:
        self.version = "1.0"
        self._max_body_bytes = max_body_bytes
        self._buffer = bytearray()
        self._searched = 0  # how much of the buffer is known not to hold the end that we await
        self._head: Frame | None = None
        self._length = -1

    def feed(self, data: bytes) -> None:
        """Take more of the stream."""
        self._buffer += data

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.next, None)

    def next(self) -> Frame | None:
        """The next frame, if it is complete. After an error the stream is lost."""
        if not self._buffer:
            return None
        head = self._head = self._head or self._read_head()
        if head is None:
            return None
        buffer, end = self._buffer, self._length
        if end < 0:
            end = buffer.find(0, self._searched)
            self._searched = end = len(buffer) if end < 0 else end
        if end > self._max_body_bytes:
            raise MessageTooLarge(f"The body is over the limit of {self._max_body_bytes} bytes.")
        if end >= len(buffer):
            return None
        if buffer[end]:
            raise ProtocolError("The body is longer than content-length, which counts bytes.")
        body = bytes(buffer[:end])
        del buffer[: end + 1]
        self._head, self._searched = None, 0
        return Frame(head.command, head.headers, body)

    def _read_head(self) -> Frame | None:
        buffer = self._buffer
        if filler := _FILLER.match(buffer):
            del buffer[: filler.end()]
        found = _END_OF_HEAD.search(buffer, self._searched, MAX_HEAD_BYTES)
        if found is None:
            if len(buffer) >= MAX_HEAD_BYTES:
                raise MessageTooLarge(f"The headers are over the limit of {MAX_HEAD_BYTES} bytes.")
            self._searched = max(len(buffer) - 2, 0)
            return None
        if found[0] == b"\0":
            raise ProtocolError("A frame ended before the blank line that follows its headers.")
        try:
            text = buffer[: found.start()].decode()
        except UnicodeDecodeError:
            raise ProtocolError("A frame's command and headers must be UTF-8.") from None
        del buffer[: found.end()]
        self._searched = 0
        head = self._parse(text)
        self._length = head.number("content-length", -1)
        return head

    def _parse(self, text: str) -> Frame:
        first, *lines = text.split("\n")
        # Before 1.2 a CR is data, but someone who types frames ends every line with one.
        if "\r" in text and (self.version == "1.2" or first.endswith("\r")):
            lines = [line.removesuffix("\r") for line in lines]
        command = first.strip()
        headers: dict[str, str] = {}
        is_trimmed = self.version == "1.0" and command not in _NEVER_ESCAPED
        is_escaped = self.version != "1.0" and command not in _NEVER_ESCAPED and "\\" in text
        for line in lines:
            name, colon, value = line.partition(":")
            if not name or not colon:
                raise ProtocolError(f"The header line {line[:40]!r} is not name:value.")
            if is_escaped:
                name, value = _ESCAPE.sub(_unescape, name), _ESCAPE.sub(_unescape, value)
            if name not in headers:
                headers[name] = value.strip() if is_trimmed else value
        return Frame(command, headers)


def _unescape(match: re.Match[str]) -> str:
    if match[1] not in _UNESCAPED:
        raise ProtocolError(f"{match[0]} is not an escape; write a backslash in a header as \\\\.")
    return _UNESCAPED[match[1]]
