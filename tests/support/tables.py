"""An SQLite file whose tables are made and empty. Migrating is a third of a first start."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path


@functools.cache
def empty_database():
    with tempfile.TemporaryDirectory() as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith("WAYPOST")}
        env |= {"WAYPOST_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "config.settings"}
        manage = Path(__file__).resolve().parents[2] / "manage.py"
        command = [sys.executable, manage, "migrate", "--skip-checks", "--verbosity", "0"]
        subprocess.run(command, env=env, check=True)
        return Path(folder, "registry.sqlite3").read_bytes()


def put_into(data_dir):
    data_dir.mkdir(mode=0o700, parents=True)
    (file := data_dir / "registry.sqlite3").touch(0o600)
    file.write_bytes(empty_database())
