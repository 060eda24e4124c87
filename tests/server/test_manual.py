"""The commands and programs in the README and the operator's pages work as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.server import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_first_steps_work(make_server, tmp_path):
    server = make_server().start()
    env = server.client_env()
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    env["no_proxy"] = "127.0.0.1"

    def run(*command):
        ended = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    _, commands = blocks("README.md", "sh")
    commands = re.sub("export .*", "", commands).replace("scripts/waypost", "waypost")
    printed = run("sh", "-ec", commands)
    assert "hello" in printed
    assert '{"type":"queue","name":"orders"}' in printed
    assert run(sys.executable, "-c", *blocks("README.md", "python")) == "{'id': 7}\n"

    [file] = blocks("docs/definitions.md", "yaml")
    # Its notifier must call nobody but this server.
    (tmp_path / "waypost.yaml").write_text(file.replace("https://hooks.example.com", server.url))
    run("waypost", "apply", "waypost.yaml", "--yes")
    assert server.api("GET", "lookup/shop/inbox") == {"type": "queue", "name": "orders"}

    run("waypost", "team", "delete", "billing", "--yes")
    run("sh", "-ec", "".join(blocks("docs/teams.md", "sh")))
    assert server.api("GET", "queues/billing.orders")["max_deliveries"] == 3


def test_every_server_variable_is_in_the_manual():
    sources = [*ROOT.glob("config/**/*.py"), *ROOT.glob("messaging/**/*.py")]
    read = {name for file in sources for name in re.findall(r'"(WAYPOST_\w+)"', file.read_text())}
    described = re.findall(r"`(WAYPOST_\w+)`", (ROOT / "docs/configuration.md").read_text())
    assert read
    assert read <= {*described}


def test_the_tour_of_the_code_names_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|\.lua|/))`", (ROOT / "docs/a-message.md").read_text())
    assert len(named) > 30
    assert [
        n for n in named if not ((ROOT / n).exists() or (ROOT / "messaging" / n).exists())
    ] == []
