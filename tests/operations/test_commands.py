"""The message commands of `waypost`."""

import json
import re
import subprocess

from tests.console.driving import bodies, fill, status
from tests.support.server import ROOT


def test_send_browse_receive_purge_and_undo(server):
    name = f"{server.queue()}-names/orders"
    server.queue(bind=[name])
    assert json.loads(server.cli("browse", name, "--json").stdout) == []
    server.cli("send", name, "hello")
    server.cli("send", name, "--as", "map", "-p", "n:=2", "-p", "region=eu", input='{"id": 7}')
    fill(server, status(server, name)["name"], ["\x1b[2Jclear"])
    listed = json.loads(server.cli("browse", name, "--json").stdout)
    assert [each["body"] for each in listed] == ["hello", {"id": 7}, "\x1b[2Jclear"]
    assert listed[1]["properties"] == {"n": 2, "region": "eu"}
    assert "\\x1b[2Jclear" in server.cli("browse", name).stdout
    assert server.cli("receive", name).stdout == "hello\n"

    unasked = server.cli("purge", name, check=False)
    assert (unasked.returncode, "2 messages" in unasked.stderr) == (2, True)
    job = json.loads(server.cli("purge", name, "--selector", "n = 2", "--yes", "--json").stdout)
    assert bodies(server, name) == ["\x1b[2Jclear"]
    server.cli("job", "undo", job["id"])
    assert "No consumer is connected, and 2 messages" in server.cli("status", name).stdout


def test_export_import_move_and_find(server, tmp_path):
    first, second, file = server.queue(), server.queue(), tmp_path / "orders.jsonl"
    fill(server, first, ["a\u2028b", "c"])
    server.cli("messages", "export", first, file)
    assert "Imported 2 messages" in server.cli("messages", "import", second, file).stdout
    server.cli("repair", "move", f"queue://{first}", "--to", second, "--text", "C", "--yes")
    assert bodies(server, second) == ["a\u2028b", "c", "c"]
    moved = json.loads(file.read_bytes().split(b"\n")[1])["id"]
    assert json.loads(server.cli("find", moved, "--json").stdout)["in"] == f"queue://{second}"


def test_a_damaged_utf_16_file_is_not_imported(server, tmp_path):
    queue, file = server.queue(), tmp_path / "orders.jsonl"
    file.write_bytes('{"body": "a"}\n{"body": "\ud800"}\n'.encode("utf-16", "surrogatepass"))
    refused = server.cli("messages", "import", queue, file, check=False)
    assert "Line 2 is not valid utf-16" in refused.stderr
    assert bodies(server, queue) == []


def test_exit_codes(server):
    queue = server.queue()
    assert server.cli("send", "no-such-name", "x", check=False).returncode == 3
    assert server.cli("browse", queue, login=server.login("viewer"), check=False).returncode == 4
    assert server.cli("receive", queue, "--wait", "0", check=False).returncode == 1


def test_the_manuals_curl_example_runs(server):
    name = f"{server.queue()}-jms/orders"
    server.queue(bind=[name])
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/rest.md").read_text(), re.DOTALL)[1]
    ended = subprocess.run(
        ["sh", "-ec", script.replace("jms/orders", name)],
        env=server.client_env() | {"no_proxy": "*"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert '"body":"hello"' in ended.stdout
    assert '"summary":"Deleted 1 message' in ended.stdout
    assert status(server, name)["acknowledged"] == 1
