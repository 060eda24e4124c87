"""Data goes only to a Redis or Valkey that can hold it, or is refused with the cause.

Debian has one release of Redis, so these give real snapshots the header of another.
"""

import os
import re
import sqlite3
import zipfile
from contextlib import closing

import pytest

import waypost
from tests.server.passing import bodies, round_trip, session_on
from tests.server.test_backup import findings
from tests.support import release
from tests.support.server import Server

BODY = "x" * 1_000_000
LATER_REDIS = b"REDIS0099\xfa\x09redis-ver\x0699.0.1"
LATER_VALKEY = b"VALKEY999\xfa\x0avalkey-ver\x0699.1.0"


def with_header(snapshot, header):
    return header + snapshot[snapshot.index(b"\xfa\x0aredis-bits") :]


@pytest.fixture
def stopped(make_server):
    """A server that is not running, on a data folder of Waypost 0.1.0."""
    server = make_server()
    release.unpack_data(1, server.data_dir)
    return server


@pytest.mark.parametrize(
    ("header", "writer", "advice"),
    [
        (LATER_REDIS, "Redis 99.0.1", "Put redis-server 99.0.1 or later"),
        (LATER_VALKEY, "Valkey 99.1.0", "Put valkey-server 99.1.0 or later"),
    ],
    ids=["redis", "valkey"],
)
def test_a_folder_that_no_program_here_reads_names_its_own(stopped, header, writer, advice):
    [base] = stopped.data_dir.glob("redis/appendonlydir/*.base.rdb")
    base.write_bytes(with_header(base.read_bytes(), header))
    [line] = stopped.refusal().splitlines()
    assert f"written by {writer}" in line
    assert advice in line
    assert advice in findings(stopped)[1]["Redis"]["detail"]


@pytest.mark.parametrize("banner", ["Valkey server v=9.1.0", "Redis server v=6.2.0"])
def test_a_folder_keeps_its_program_when_another_comes_first(stopped, tmp_path, banner):
    other = tmp_path / "bin" / "redis-server"
    other.parent.mkdir()
    other.write_text(f'#!/bin/sh\necho "{banner}"\n[ "$1" = --version ]\n')
    other.chmod(0o755)
    stopped.env["PATH"] = os.pathsep.join([str(other.parent), stopped.env["PATH"]])
    assert stopped.start().api("GET", "status/jms/orders")["depth"] > 0


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """Twenty messages of a megabyte."""
    folder = tmp_path_factory.mktemp("backup")
    with Server(folder) as server:
        queue = waypost.Queue(server.queue("orders"))
        with session_on(server) as session:
            for _ in range(20):
                session.send(queue, BODY)
        server.cli("backup", folder / "backup.zip")
    return folder / "backup.zip"


def altered(backup, folder, member, change):
    with zipfile.ZipFile(backup) as old, zipfile.ZipFile(folder / "altered.zip", "w") as new:
        new.comment = old.comment
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return folder / "altered.zip"


def refusal(server, file):
    """What a forced restore says. It must leave the data where it was."""
    before = (server.data_dir / "registry.sqlite3").read_bytes()
    ended = server.cli("restore", file, "--force", check=False)
    assert ended.returncode == 1, ended
    assert (server.data_dir / "registry.sqlite3").read_bytes() == before
    assert not [*server.data_dir.glob("replaced-*")]
    [line] = ended.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda snapshot: with_header(snapshot, LATER_REDIS), "written by Redis 99.0.1"),
        (lambda snapshot: snapshot[:-200], "cannot load the messages"),
        (lambda snapshot: b"", "not a Redis snapshot"),
    ],
    ids=["later", "cut short", "empty"],
)
def test_a_snapshot_that_cannot_be_loaded_is_refused(stopped, backup, tmp_path, change, cause):
    assert cause in refusal(stopped, altered(backup, tmp_path, "messages.rdb", change))


def test_a_backup_of_a_newer_waypost_is_refused(stopped, backup, tmp_path):
    def migrate(registry):
        (file := tmp_path / "newer.sqlite3").write_bytes(registry)
        with closing(sqlite3.connect(file)) as database, database:
            row = "('registry', '9999_later', '2030-01-01')"
            database.execute(f"INSERT INTO django_migrations (app, name, applied) VALUES {row}")
        return file.read_bytes()

    newer = altered(backup, tmp_path, "registry.sqlite3", migrate)
    assert "newer Waypost" in refusal(stopped, newer)


def test_too_little_memory_is_refused_with_a_figure_that_is_enough(stopped, backup):
    for limit in ("2mb", "16mb"):
        stopped.env["WAYPOST_REDIS_MAXMEMORY"] = limit
        advice = refusal(stopped, backup)
        assert f"may use {limit[:-2]} MiB here" in advice
    stopped.env["WAYPOST_REDIS_MAXMEMORY"] = re.search(r"MAXMEMORY to (\w+)", advice)[1]
    stopped.cli("restore", backup, "--force")
    assert bodies(stopped.start(), "orders") == [BODY] * 20
    round_trip(stopped)
