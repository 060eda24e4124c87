"""A private PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.naming import free_port, unique
from tests.support.waiting import wait_until


def find_programs():
    """The folder with initdb and postgres, which Debian keeps off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, host="127.0.0.1"):
        self.host = host
        self.folder = Path(tempfile.mkdtemp(prefix="waypost-postgres-"))
        self.port = free_port()
        self.process = None
        self.settings = {
            "listen_addresses": host,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "max_prepared_transactions": 20,
        }
        # PostgreSQL refuses to run as root.
        self.owner = "nobody" if os.geteuid() == 0 else None
        if self.owner:
            shutil.chown(self.folder, self.owner)
        initdb = [find_programs() / "initdb", "-D", "data", "-U", "postgres", "-A", "trust"]
        options = ["--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.run(
            initdb + options, cwd=self.folder, user=self.owner, check=True, capture_output=True
        )
        with (self.folder / "data" / "pg_hba.conf").open("a") as rules:
            rules.write("host all all 127.0.0.0/8 trust\n")

    def url(self, database="postgres"):
        return f"postgresql://postgres@{self.host}:{self.port}/{database}"

    def create_database(self):
        """The URL of a new, empty database."""
        name = unique("db")
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [find_programs() / "postgres", "-D", "data", *options],
                cwd=self.folder,
                user=self.owner,
                stderr=log,
            )
        wait_until(self._answers, message="PostgreSQL answers")
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return answers(self.url())

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class PgBouncer:
    """In transaction mode, and giving each transaction another connection than the last had."""

    def __init__(self, postgres, pool_size=3):
        self.postgres, self.port = postgres, free_port()
        self.folder = Path(tempfile.mkdtemp(dir=postgres.folder))
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            f"default_pool_size = {pool_size}\n"
        )
        (self.folder / "pgbouncer.ini").chmod(0o644)

    def in_front_of(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    def __enter__(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [find_pgbouncer(), "pgbouncer.ini"],
                cwd=self.folder,
                user=self.postgres.owner,
                stderr=log,
            )
        wait_until(self._answers, message="PgBouncer answers")
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return answers(self.in_front_of(self.postgres.url()))

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
