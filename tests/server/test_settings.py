"""Every variable is read in one place, by one set of rules."""

import ast
import fcntl
import subprocess
import sys

import pytest

from config.environment import Environment, StartError
from tests.server.passing import round_trip
from tests.support.server import ROOT


def test_an_empty_store_is_accepted_by_any_spelling_of_a_switch(make_server, make_redis):
    store = make_redis()
    server = make_server(WAYPOST_REDIS_URL=store.url).start()
    server.kill()
    store.client.flushall()
    server.env["WAYPOST_ACCEPT_EMPTY_STORE"] = "on"
    round_trip(server.start())


@pytest.mark.parametrize(
    "name", ["ACCEPT_EMPTY_STORE", "MAX_CONNECTIONS", "MAX_MESSAGE_BYTES", "REDIS_MAXMEMORY"]
)
def test_a_value_that_means_nothing_is_refused(name):
    with pytest.raises(StartError, match=f"WAYPOST_{name} must be"):
        Environment.read({f"WAYPOST_{name}": "perhaps"})


def test_sizes_have_the_units_of_redis(make_redis):
    client = make_redis().client
    for size in ("3000000", "3000k", "3000KB", "3m", "3mb", "3G", "3gb"):
        client.config_set("maxmemory", size)
        ours = Environment.read({"WAYPOST_REDIS_MAXMEMORY": size}).redis_maxmemory_bytes
        assert ours == client.info("memory")["maxmemory"]


def test_no_other_module_reads_a_variable():
    readers = {
        str(file.relative_to(ROOT))
        for package in ("config", "console", "messaging", "registry")
        for file in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and ast.unparse(node) in ("os.environ.get", "os.getenv")
    }
    assert readers <= {"config/environment.py"}


def test_sqlite_asks_the_drive_to_empty_its_cache(server):
    script = (
        "from django.db import connection;"
        "print(connection.cursor().execute('PRAGMA fullfsync').fetchone())"
    )
    command = [sys.executable, ROOT / "manage.py", "shell", "--no-imports", "-c", script]
    assert subprocess.check_output(command, env=server.env, text=True) == "(1,)\n"


def test_so_do_the_servers_own_files_where_that_takes_a_call_of_its_own(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)  # as on macOS
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    Environment.read({"WAYPOST_DATA_DIR": str(tmp_path / "data")}).secret_key()
    assert calls == [51]
