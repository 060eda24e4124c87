"""The console's "how to connect" programs run as they are, whatever the names hold."""

import subprocess
import sys

import pytest

from messaging.gateways.snippets import Target, snippets
from tests.protocols.jvm import QUICK_START
from tests.support.naming import unique
from waypost.destinations import Name, Topic

AWKWARD = "a'b\"c $(exit 9) `d` \\u0022 #%2F&заказ{x}"


def run(snippet, server, jvm, folder):
    source = folder / "Hello.java"
    source.write_text(snippet.code)
    command = {
        "python": [sys.executable, "-c", snippet.code],
        "java": ["java", *QUICK_START, "-cp", jvm.classpath, source],
        "shell": ["sh", "-ec", snippet.code],
    }[snippet.language]
    ended = subprocess.run(command, env=server.client_env(), capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_each_program_runs(server, jvm, tmp_path, kind):
    if kind == "queue":
        destination = Name(f"{unique('jms')}/{AWKWARD}")
        name = server.queue(bind=[destination.name])
    else:
        destination = Topic(name := server.topic(unique("t") + AWKWARD.replace("\\", "")))
    factory = server.api("GET", "lookup/ConnectionFactory")
    programs = snippets(Target(destination, kind, server.url, server.user, factory))
    outputs = {snippet.label: run(snippet, server, jvm, tmp_path) for snippet in programs}

    assert ('"hello"' if kind == "queue" else '"ID:') in outputs.pop("curl")
    assert outputs == dict.fromkeys(["Python", "Java", "STOMP"], "hello\n")
    assert all(server.password not in snippet.code for snippet in programs)
    if kind == "queue":
        assert server.api("GET", f"browse/{name}", kind=kind)["total"] == 0
