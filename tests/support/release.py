"""The source of the released version, from this checkout's history."""

import subprocess
import tarfile
from io import BytesIO

from tests.support.server import ROOT

COMMIT = "2314373"  # 0.1.0, which has format 1


def is_available():
    return not subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT).returncode


def unpack(folder):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def python_path(checkout):
    return f"{checkout}:{checkout / 'client'}"
