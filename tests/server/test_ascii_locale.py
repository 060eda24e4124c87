"""Where the locale lacks a character, commands print an escape for it and go on."""

import pytest

from tests.support.server import Server
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its command line inherits the encoding."""
    with Server(tmp_path_factory.mktemp("ascii"), PYTHONIOENCODING="ascii") as running:
        yield running


def test_apply_shows_its_diff(server, tmp_path):
    file = tmp_path / "waypost.yaml"
    file.write_text("queues:\n  orders:\n    description: Café\n", encoding="utf-8")
    assert r"Caf\xe9" in server.cli("apply", file, "--yes").stdout
    assert server.api("GET", "queues/orders")["description"] == "Café"
    assert "Café" in server.cli("export").stdout  # A file is UTF-8 in any locale.


def test_sentences_and_tables_are_printed_and_columns_line_up(server):
    assert r"th\xe9" in server.cli("queue", "create", "thé").stdout
    server.queue("tea")
    rows = server.cli("queue", "list").stdout.splitlines()
    assert any(row.startswith(r"th\xe9 ") for row in rows)
    assert len({len(row) for row in rows}) == 1


def test_a_password_is_read_whole(server):
    server.cli("user", "create", "zoe", input="pässword-of-zoe\n")
    answer = server.http.get("/api/v1/whoami", auth=("zoe", "pässword-of-zoe"))
    assert answer.status_code == 200


def test_the_server_prints_its_banner(make_server, tmp_path):
    server = make_server(PYTHONIOENCODING="ascii", WAYPOST_DATA_DIR=tmp_path / "données").start()
    wait_until(lambda: server.is_ready() and r"donn\xe9es" in server.log(), message=server.log)
