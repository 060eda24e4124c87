"""The packages in node/, which scripts/test installs with npm."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("node")


def installed(path):
    """A file or folder of one of them. The test skips if it is not there."""
    if not (found := FOLDER / "node_modules" / path).exists():
        pytest.skip(f"{path} is not installed (scripts/test installs it with npm).")
    return found
