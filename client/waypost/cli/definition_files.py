"""The files and variables that `waypost apply` and `waypost validate` take."""

import enum
import os
from pathlib import Path
from typing import Annotated

import typer

from waypost.cli.messages import read_file
from waypost.errors import IllegalArgument


class Format(enum.StrEnum):
    YAML = "yaml"
    PROPERTIES = "properties"
    XML = "xml"


ChosenFormat = Annotated[
    Format | None,
    typer.Option(help="By default YAML, unless the file ends in .properties or .xml."),
]
Paths = Annotated[
    list[Path],
    typer.Argument(
        help="YAML files or folders of them, one jndi.properties, or one activemq.xml with its "
        ".properties files; - is standard input."
    ),
]
Variables = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="NAME=VALUE", help="A value for `${NAME}`. Repeatable."),
]
FromEnvironment = Annotated[
    bool, typer.Option("--env", help="Take the variables that the files use from the environment.")
]

_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")  # that a YAML file may have


def format_of(file: Path, chosen: Format | None) -> Format:
    endings = [] if file.is_dir() else [suffix[1:].lower() for suffix in file.suffixes]
    named = (format for format in (Format.PROPERTIES, Format.XML) if format in endings)
    return chosen or next(named, Format.YAML)


def read(paths: list[Path], chosen: Format | None) -> tuple[list[tuple[str, bytes]], Format]:
    """Each file's name and content, and the format of them all."""
    files = {file.resolve(): file for path in paths for file in _files_at(path)}.values()
    formats = {format_of(file, chosen) for file in files}
    if Format.XML in formats:
        formats.discard(Format.PROPERTIES)
    if len(formats) > 1:
        raise IllegalArgument("YAML is not applied together with jndi.properties or activemq.xml.")
    return [(str(file), read_file(file)) for file in files], formats.pop()


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Hidden ones are left out, since a repository's .github has YAML of another kind.
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not file.is_dir()
    ]
    if not found:
        raise IllegalArgument(f"The folder {path} has no .yaml or .yml file.")
    return found


def variables_of(
    files: list[tuple[str, bytes]], given: list[str] | None, from_environment: bool
) -> dict[str, str] | None:
    """None if the user has asked for none. Only those that a file names leave the environment."""
    if not (given or from_environment):
        return None

    def is_used(name: str) -> bool:
        uses = [f"${{{name}{end}".encode(each, "replace") for end in "}:" for each in _ENCODINGS]
        return any(use in content for _, content in files for use in uses)

    values = {k: v for k, v in os.environ.items() if from_environment and is_used(k)}
    for assignment in given or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise IllegalArgument(f"--var takes NAME=VALUE, not {assignment!r}.")
        values[name.strip()] = value
    return values
