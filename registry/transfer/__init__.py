"""Definitions as files: export them, and apply some atomically.

`export(by, format, origin)` gives text. `apply(files, format, by, dry_run=True)` gives the
changes that files would make, and without `dry_run` makes them.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from registry.addresses import Origin
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.transfer import activemq, properties_file, validating, yaml_export, yaml_file
from registry.transfer.applying import apply_document
from registry.transfer.changes import Change, Outcome
from registry.transfer.document import Document
from registry.transfer.scope import Scope
from waypost.errors import IllegalArgument

__all__ = [
    "MAX_BYTES",
    "Change",
    "ExportFormat",
    "Format",
    "Outcome",
    "apply",
    "export",
    "validate",
]

ExportFormat = Literal["yaml", "properties"]
Format = Literal["yaml", "properties", "xml"]
Files = bytes | Sequence[tuple[str, bytes]]  # one, or each with its name
Variables = Mapping[str, str] | None  # With None, only a file's own section turns them on.
MAX_BYTES = 4 * 1024 * 1024


def export(by: Principal, format: ExportFormat, origin: Origin, team: str = "") -> str:
    """All that the caller may see, or only a team's. It holds no secrets."""
    if format == "properties":
        if team:
            raise IllegalArgument("Only YAML can be exported for one team.")
        return properties_file.write(current_catalog(), by, origin)
    return yaml_export.write(Scope.named(current_catalog(), by, team))


def apply(
    files: Files,
    format: Format,
    by: Principal,
    *,
    variables: Variables = None,
    dry_run: bool = False,
    prune: bool = False,
    force: bool = False,
    expect: str = "",
    team: str = "",
) -> Outcome:
    """Make the registry agree with files, or raise an error that names the line and do nothing.

    `prune` also removes what they leave out, within `team` if one is named, and `force` lets that
    take messages with it. `expect` is the fingerprint of a dry run: if the changes now differ,
    none is made.
    """
    if prune and format == "xml":
        raise IllegalArgument("An activemq.xml lists only a part of a broker, so it cannot prune.")
    known = current_catalog()
    if format == "xml":
        known.require_operator(
            by
        )  # How it is read tells of the users, groups and queues there are.
    document = _read(files, format, variables, known)
    return apply_document(
        document, by, dry_run=dry_run, prune=prune, force=force, expect=expect, team=team
    )


def validate(files: Files, format: Format, variables: Variables = None) -> list[str]:
    """Raise what `apply` would for the files' own mistakes, or give notes. It needs no database."""
    document = _read(files, format, variables, Catalog())
    validating.check(document)
    return document.notes


def _read(files: Files, format: Format, variables: Variables, known: Catalog) -> Document:
    named = [("", files)] if isinstance(files, bytes) else files
    if (size := sum(len(content) for _, content in named)) > MAX_BYTES:
        what = "The file has" if len(named) == 1 else "Together the files have"
        raise IllegalArgument(f"{what} {size} bytes; the limit is {MAX_BYTES}.")
    if format == "yaml":
        return yaml_file.read(named, variables)
    if format == "xml":
        return activemq.read(named, variables, known)
    if len(named) != 1 or variables is not None:
        raise IllegalArgument("A jndi.properties file is applied alone, and without variables.")
    return properties_file.read(named[0][1], known)
