"""What the commands print: tables for people, and JSON for programs."""

import codecs
import io
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

from waypost.errors import IllegalArgument

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?Z")


def tolerate_any_text() -> None:
    """Print a character that the locale lacks as an escape, such as \\xe9, instead of failing."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Input that goes beyond an ASCII locale, such as a password, can only be meant as UTF-8.
    if (
        isinstance(sys.stdin, io.TextIOWrapper)
        and codecs.lookup(sys.stdin.encoding).name == "ascii"
    ):
        sys.stdin.reconfigure(encoding="utf-8", errors=sys.stdin.errors)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def report(data: Any, as_json: bool, sentence: str) -> None:
    """The result of a change."""
    print(json.dumps(data, indent=2) if as_json else sentence)


def table(rows: Sequence[Mapping[str, Any]], as_json: bool, *columns: str, empty: str) -> None:
    """Print these keys of each row, or the sentence `empty`. JSON has all the keys."""
    if as_json:
        print_json(rows)
    elif not rows:
        print(empty)
    else:
        headings = [column.replace("_", " ").upper() for column in columns]
        _grid(([row.get(column) for column in columns] for row in rows), headings)


def record(row: Mapping[str, Any], as_json: bool) -> None:
    """Print one object, a field a line."""
    if as_json:
        print_json(row)
    else:
        _grid(row.items(), ["", ""])


def confirm(question: str, yes: bool) -> None:
    """Return only if the user agrees. Where nobody can be asked, it takes --yes."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise IllegalArgument(f"{question} Pass --yes to go ahead.")
    typer.confirm(question, abort=True, err=True)


def ask_secret(what: str, *, twice: bool = False) -> str:
    """From the terminal or a line of standard input, since arguments are visible to other users."""
    if sys.stdin.isatty():
        return str(typer.prompt(what, hide_input=True, confirmation_prompt=twice))
    return sys.stdin.readline().rstrip("\r\n")


def as_text(value: Any) -> str:
    """One line that a terminal shows and does not act on."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    if isinstance(value, dict):
        return "; ".join(
            f"{as_text(key)}: {as_text(item)}" for key, item in value.items() if item != ""
        )
    text = "" if value is None else str(value)
    if time := _TIME.fullmatch(text):
        return f"{time[1]} {time[2]} UTC"
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _grid(rows: Iterable[Iterable[Any]], headings: list[str]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold") for heading in headings)
    grid = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    console = Console(width=None if sys.stdout.isatty() else 10_000)  # a pipe gets whole lines
    for row in rows:
        # Escaped here and not on the way out, so that the columns are measured as they are shown.
        cells = (as_text(value).encode(console.encoding, "backslashreplace") for value in row)
        grid.add_row(*(Text(cell.decode(console.encoding)) for cell in cells))
    console.print(grid)
