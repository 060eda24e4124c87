"""Each example prints what its docstring says."""

import ast
import subprocess
import sys
import textwrap

import pytest

from tests.support.server import ROOT

EXAMPLES = ROOT / "examples"
PRINTING = sorted(path.name for path in EXAMPLES.glob("*.py") if "\nPrints:\n" in path.read_text())


@pytest.fixture(scope="module")
def environment(server):
    server.cli("apply", EXAMPLES / "definitions.yaml", "--yes")
    return server.client_env()


def run(environment, name, *arguments):
    command = [sys.executable, "-W", "error", EXAMPLES / name, *arguments]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout


@pytest.mark.parametrize("name", PRINTING)
def test_example(environment, name):
    docstring = ast.get_docstring(ast.parse((EXAMPLES / name).read_text()))
    expected = textwrap.dedent(docstring.partition("Prints:\n")[2])
    assert run(environment, name).splitlines() == expected.splitlines()


def test_two_phase_commit(environment, postgres_url):
    printed = run(environment, "two_phase_commit.py", postgres_url)
    assert printed.endswith("committed Waypost\nannounced: order 7\n")


def test_quoting_worker(server, environment, sync_client, programs):
    programs.start("-m", "waypost.cli", "worker", "quoting", cwd=EXAMPLES)
    request = {"product": "tea", "quantity": 3}
    assert sync_client.session().request("examples/quotes", request).body == {"price": 12}
