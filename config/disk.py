"""Getting a file onto the disk, so that it outlasts a power failure."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path


def sync(path: Path) -> None:
    """Sync a file's content, or a folder's list of files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # On macOS, fsync leaves the data in the drive's cache.
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            with suppress(OSError):  # Not every file system has it.
                fcntl.fcntl(descriptor, full_sync)
    finally:
        os.close(descriptor)
