"""Java's modified UTF-8, in which NUL is two bytes and an emoji is two 3-byte surrogates.

Python has no codec for it, and its UTF-8 decoder calls an error handler for every surrogate. The
node serves nobody else while it converts, so long texts go through C loops alone.
"""

import ctypes
import re
import sys
from collections.abc import Iterator

_PIECE_BYTES = 64 * 1024  # The steps for one piece stay in the processor's cache.
_LOW_BYTES = (0, 1) if sys.byteorder == "little" else (3, 2)  # of C's 32-bit wchar_t
_NEXT_CHARACTER = re.compile(rb"(?!\xed[\xb0-\xbf])[^\x80-\xbf]")  # never the second of a pair
_EXXX_TO_DXXX = bytes.maketrans(bytes(range(0xE0, 0xF0)), bytes(range(0xD0, 0xE0)))


def from_java(data: bytes) -> str:
    """Raises ValueError if the bytes are not text. Half of a surrogate pair is kept as it is."""
    return data.decode() if data.isascii() else standard(data).decode("utf-8", "surrogatepass")


def to_java(text: str) -> bytes:
    """Text as Java's modified UTF-8 readers take it. They accept a plain NUL."""
    return modified(text.encode("utf-8", "surrogatepass"))


def standard(data: bytes) -> bytes:
    """Standard UTF-8 from modified. Raises ValueError if the bytes are not text."""
    return data if data.isascii() else b"".join(map(_join_pairs, _pieces(data)))


def modified(data: bytes) -> bytes:
    """Modified UTF-8 from standard. Raises ValueError if the bytes are not text."""
    return data if data.isascii() else b"".join(map(_split_into_pairs, _pieces(data)))


def _pieces(data: bytes) -> Iterator[bytes]:
    start = 0
    while following := _NEXT_CHARACTER.search(data, start + _PIECE_BYTES):
        yield data[start : following.start()]
        start = following.start()
    yield data[start:]


def _join_pairs(piece: bytes) -> bytes:
    if b"\xc0" in piece:
        piece = piece.replace(b"\xc0\x80", b"\0")
    if b"\xed" not in piece:
        piece.decode()  # only to check it
        return piece
    # Every U+Dxxx, surrogates included, and nothing else starts with the byte ED. With another
    # first byte they pass the decoder as ordinary characters, and are put right in UTF-16.
    if b"\xee" not in piece:  # U+Exxx is for private use, so it is nearly always free.
        units = _as_units(piece, b"\xee")
        units[1::2] = units[1::2].translate(_EXXX_TO_DXXX)
    else:
        # As 1 | C is D, OR-ing two disguises undoes them, and leaves other characters as they are.
        units, others = _as_units(piece, b"\xe1"), _as_units(piece, b"\xec")
        high_bytes = int.from_bytes(units[1::2]) | int.from_bytes(others[1::2])
        units[1::2] = high_bytes.to_bytes(len(units) // 2)
    return units.decode("utf-16-le", "surrogatepass").encode("utf-8", "surrogatepass")


def _as_units(piece: bytes, disguise: bytes) -> bytearray:
    return bytearray(piece.translate(bytes.maketrans(b"\xed", disguise)).decode(), "utf-16-le")


def _split_into_pairs(piece: bytes) -> bytes:
    text = piece.decode("utf-8", "surrogatepass")
    units = text.encode("utf-16-le", "surrogatepass")
    if len(units) == 2 * len(text):
        return piece
    # Widened to 32 bits, each half of a pair is a character of its own. The UTF-32 codec would
    # call its error handler for each; ctypes takes them as they are.
    wide = bytearray(2 * len(units))
    wide[_LOW_BYTES[0] :: 4], wide[_LOW_BYTES[1] :: 4] = units[::2], units[1::2]
    return ctypes.wstring_at(bytes(wide), len(units) // 2).encode("utf-8", "surrogatepass")
