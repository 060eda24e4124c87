"""The pytest fixtures that applications use, and the command line in an application's company."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

from tests.support.server import ROOT

USERS_TEST = """
import waypost

def test_round_trip(waypost_server, waypost_connection):
    waypost_server.queue("orders", bind=["jms/orders"])
    session = waypost_connection.session()
    session.send("jms/orders", "x")
    with waypost.InitialContext() as names:
        assert session.consumer(names.lookup("jms/orders")).receive(timeout=20).body == "x"
"""


def test_a_users_test_gets_a_private_server(programs):
    (programs.folder / "test_app.py").write_text(USERS_TEST)
    # Were the private server to inherit this setting, it could not start.
    run = programs.start("-m", "pytest", "-q", WAYPOST_REDIS_URL="unix:///nonexistent/redis.sock")
    assert run.process.wait(170) == 0, run.log()
    assert "1 passed" in run.log()


@pytest.fixture
def application(tmp_path):
    """A project that has a package named `config`, as the server has."""
    folder = tmp_path / "application"
    (folder / "config").mkdir(parents=True)
    (folder / "config" / "__init__.py").touch()
    (folder / "test_app.py").write_text(USERS_TEST)
    return folder


@pytest.fixture(scope="module")
def client_only(tmp_path_factory):
    """The Python of an environment with the client and our other packages, but not the server."""
    folder = tmp_path_factory.mktemp("client-only")
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "waypost" not in path.name:
            (packages / path.name).symlink_to(path)
    (packages / "waypost").symlink_to(ROOT / "client" / "waypost")
    (info := packages / "waypost_client-9.8.7.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: waypost-client\nVersion: 9.8.7\n")
    (info / "entry_points.txt").write_text("[pytest11]\nwaypost = waypost.testing\n")
    return folder / "bin" / "python"


def run(python, folder, *arguments, **variables):
    """The exit status and all the output of a Python program."""
    ended = subprocess.run(
        [python, *arguments],
        cwd=folder,
        env={"PATH": os.environ["PATH"], **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=170,
    )
    return ended.returncode, ended.stdout


def test_the_server_does_not_import_from_the_application(application):
    status, output = run(sys.executable, application, "-m", "pytest", PYTHONPATH=str(application))
    assert (status, "1 passed" in output) == (0, True), output


def test_the_server_may_live_in_another_environment(client_only, application):
    variables = {
        "PYTHONPATH": str(application),
        "WAYPOST_TEST_SERVER": str(Path(sys.executable).with_name("waypost")),
    }
    status, output = run(client_only, application, "-m", "pytest", **variables)
    assert (status, "1 passed" in output) == (0, True), output


def test_without_a_server_the_fixture_says_what_to_install(client_only, application):
    status, output = run(client_only, application, "-m", "pytest")
    assert status == 1
    assert "Install the server's package" in output
    assert "WAYPOST_TEST_SERVER" in output


def test_the_fixture_names_a_server_program_that_is_missing(client_only, application):
    status, output = run(client_only, application, "-m", "pytest", WAYPOST_TEST_SERVER="./nothing")
    assert (status, "There is no program './nothing'" in output) == (1, True), output


def test_without_a_server_serve_says_what_to_install(client_only, tmp_path):
    status, output = run(client_only, tmp_path, "-m", "waypost.cli", "serve", "--demo")
    assert (status, "Install the server's package" in output) == (1, True), output


def test_an_applications_config_package_spares_the_clients_commands(application):
    status, output = run(sys.executable, application, "-m", "waypost.cli", "--help")
    assert (status, "browse" in output) == (0, True), output
    status, output = run(sys.executable, application, "-m", "waypost.cli", "doctor")
    assert (status, "package named `config`" in output) == (1, True), output


def test_version(client_only, tmp_path):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    command = ("-m", "waypost.cli", "--version")
    assert run(sys.executable, tmp_path, *command) == (0, f"waypost {version}\n")
    assert run(client_only, tmp_path, *command) == (0, "waypost-client 9.8.7\n")
