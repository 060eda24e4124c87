"""Definitions as files: export them, and apply a file atomically.

`export(by, format, origin)` gives text. `apply(content, format, by, dry_run=True)` gives the
changes that a file would make, and without `dry_run` makes them.
"""

from typing import Literal

from registry.addresses import Origin
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.transfer import properties_file, yaml_file
from registry.transfer.applying import apply_document
from registry.transfer.changes import Change, Outcome
from waypost.errors import IllegalArgument

__all__ = ["MAX_BYTES", "Change", "Format", "Outcome", "apply", "export"]

Format = Literal["yaml", "properties"]
MAX_BYTES = 4 * 1024 * 1024


def export(by: Principal, format: Format, origin: Origin) -> str:
    """All that the caller may see. It holds no passwords or tokens."""
    if format == "properties":
        return properties_file.write(current_catalog(), by, origin)
    return yaml_file.write(current_catalog(), by)


def apply(
    content: bytes,
    format: Format,
    by: Principal,
    *,
    dry_run: bool = False,
    prune: bool = False,
    force: bool = False,
    expect: str = "",
) -> Outcome:
    """Make the registry agree with a file, or raise an error that names the line and do nothing.

    `prune` also removes what the file leaves out, and `force` lets that take messages with it.
    `expect` is the fingerprint of a dry run: if the changes now differ, none is made.
    """
    if len(content) > MAX_BYTES:
        raise IllegalArgument(f"The file has {len(content)} bytes; the limit is {MAX_BYTES}.")
    if format == "properties":
        document = properties_file.read(content, current_catalog())
    else:
        document = yaml_file.read(content)
    return apply_document(document, by, dry_run=dry_run, prune=prune, force=force, expect=expect)
