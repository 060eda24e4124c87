"""Reading a user's file of JSON Lines as text, for the command line and the server alike."""

import io
import json
from collections.abc import Iterator
from typing import IO

from waypost.errors import MessageFormat


def read_lines(
    file: IO[bytes], first_line: int = 1, longest: int = -1
) -> Iterator[tuple[int, str]]:
    """Each line with its number, decoded as `json.loads` would decode the file.

    A line of more than `longest` characters comes in pieces. Raises MessageFormat, naming the line.
    """
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    text, number = io.TextIOWrapper(file, encoding), first_line
    try:
        while line := text.readline(longest):
            yield number, line
            number += 1
    except UnicodeDecodeError as error:
        # The decoder reads ahead, so the fault may lie some lines further on.
        number += error.object[: error.start].decode(error.encoding, "replace").count("\n")
        raise MessageFormat(
            f"Line {number} is not valid {encoding.removesuffix('-sig')} ({error.reason}). "
            "Save the file as UTF-8."
        ) from None
