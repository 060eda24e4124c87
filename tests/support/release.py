"""The source of the released version, from this checkout's history."""

import subprocess

from tests.support.server import ROOT

COMMIT = "2314373"  # 0.1.0, which has format 1


def is_available():
    return not subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT).returncode


def unpack(folder):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True, check=True)
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def python_path(checkout):
    return f"{checkout}:{checkout / 'client'}"


def unpack_data(number, data_dir):
    """The frozen data folder of a stored format."""
    data_dir.mkdir(parents=True, exist_ok=True)
    archive = ROOT / f"tests/engine/formats/{number}.tar.xz"
    subprocess.run(["tar", "-x", "--no-same-owner", "-f", archive, "-C", data_dir], check=True)
