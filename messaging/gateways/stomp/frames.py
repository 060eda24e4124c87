"""STOMP frames to bytes and back, with no I/O."""

import re
from collections.abc import Iterator, Mapping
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
    "1.0": str.maketrans(_UNSAFE | {"\r": r"\r"}),
    "1.1": str.maketrans(_SINCE_1_1),
    "1.2": str.maketrans(_SINCE_1_1 | {"\r": r"\r"}),
}
_NAME_ESCAPES = {version: table | {ord(":"): r"\c"} for version, table in _VALUE_ESCAPES.items()}


class Frame(NamedTuple):
    command: str
    headers: dict[str, str]
    body: bytes = b""

    def required(self, name: str) -> str:
        if name not in self.headers:
            raise ProtocolError(f"{self.command} needs the header {name!r}.")
        return self.headers[name]

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.headers.get(name, str(default)).strip().lower()
        if value not in ("true", "false", "1", "0"):
            raise ProtocolError(f"The header {name!r} must be true or false, not {value[:40]!r}.")
        return value in ("true", "1")

    def number(self, name: str, default: int, least: int = 0) -> int:
        value = self.headers.get(name, str(default)).strip()
        if not re.fullmatch(r"-?[0-9]{1,18}", value) or int(value) < least:
            raise ProtocolError(
                f"The header {name!r} must be a whole number from {least}, not {value[:40]!r}."
            )
        return int(value)


def pack(command: str, headers: Mapping[str, str], body: bytes = b"", *, version: str) -> bytes:
    """A frame's bytes. The caller gives `content-length` if the body may hold a NUL."""
    if command in _NEVER_ESCAPED:
        version = "1.0"
    names, values = _NAME_ESCAPES[version], _VALUE_ESCAPES[version]
    lines = [
        f"{name.translate(names)}:{value.translate(values)}" for name, value in headers.items()
    ]
    return "\n".join([command, *lines, "\n"]).encode(errors="replace") + body + b"\0"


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
            command, *lines = buffer[: found.start()].decode().split("\n")
        except UnicodeDecodeError:
            raise ProtocolError("A frame's command and headers must be UTF-8.") from None
        del buffer[: found.end()]
        self._searched = 0
        # Before 1.2 a CR is data, but someone who types frames ends every line with one.
        if self.version == "1.2" or command.endswith("\r"):
            lines = [line.removesuffix("\r") for line in lines]
        head = Frame(command.strip(), {})
        for line in lines:
            head.headers.setdefault(*self._read_header(head, line))
        declared = "content-length" in head.headers
        self._length = head.number("content-length", 0) if declared else -1
        return head

    def _read_header(self, head: Frame, line: str) -> tuple[str, str]:
        name, colon, value = line.partition(":")
        if not name or not colon:
            raise ProtocolError(f"The header line {line[:40]!r} is not name:value.")
        if head.command in _NEVER_ESCAPED:
            return name, value
        if self.version == "1.0":
            return name, value.strip()
        if "\\" in line:
            return _ESCAPE.sub(_unescape, name), _ESCAPE.sub(_unescape, value)
        return name, value


def _unescape(match: re.Match[str]) -> str:
    if match[1] not in _UNESCAPED:
        raise ProtocolError(f"{match[0]} is not an escape; write a backslash in a header as \\\\.")
    return _UNESCAPED[match[1]]
