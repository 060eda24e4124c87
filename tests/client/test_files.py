"""Reading a file of messages as text."""

import io

import pytest

from waypost.cli import repairs
from waypost.errors import MessageFormat
from waypost.model.files import read_lines

LINE = '{"body": "Café \u2028 🍵"}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_as_editors_save_it_gives_the_same_lines(encoding, ending):
    file = io.BytesIO((LINE * 2).replace("\n", ending).encode(encoding))
    assert list(read_lines(file, first_line=7)) == [(7, LINE), (8, LINE)]


@pytest.mark.parametrize("good_lines", [0, 1, 5000])
@pytest.mark.parametrize(
    ("encoding", "bad", "cause"),
    [
        ("utf-8", "Café\n".encode("cp1252"), r"utf-8 \(invalid continuation byte\)"),
        ("utf-8-sig", "🍵".encode()[:2], r"utf-8 \(unexpected end of data\)"),
        ("utf-16", b"\x00\xd8a\x00", r"utf-16 \(illegal UTF-16 surrogate\)"),
    ],
)
def test_bytes_that_cannot_be_decoded_are_named_by_line_and_cause(good_lines, encoding, bad, cause):
    file = io.BytesIO((LINE * good_lines).encode(encoding) + bad)
    message = f"Line {good_lines + 1} is not valid {cause}. Save the file as UTF-8."
    with pytest.raises(MessageFormat, match=message):
        list(read_lines(file))


def test_a_large_file_is_sent_in_parts_of_whole_lines(monkeypatch):
    line = LINE.encode()
    monkeypatch.setattr(repairs, "_PART_BYTES", len(line) + 1)
    parts = repairs._parts((LINE * 5).encode("utf-16"))
    assert list(parts) == [(1, line * 2), (3, line * 2), (5, line)]
