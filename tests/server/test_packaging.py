"""What pip installs works outside the checkout, and the client installs alone."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.server.passing import log_in
from tests.support.server import ROOT


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "test"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return folder


def pip(*arguments):
    command = [
        sys.executable,
        "-m",
        "pip",
        *map(str, arguments),
        "--no-deps",
        "--no-build-isolation",
    ]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


def install(source, folder):
    """A new environment with `source` in it. To need no network, it borrows our dependencies.

    A path in a .pth file is not itself searched for .pth files, so the checkout stays out of it.
    """
    venv.create(folder)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "bin" / "python"
    command = [python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "-I", source]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return packages


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_serves_the_styled_console_and_passes_a_message(
    source, repository, make_server, tmp_path
):
    if source == "wheel":
        pip("wheel", repository, "--wheel-dir", tmp_path)
    wanted = next(tmp_path.glob("*.whl"), f"git+file://{repository}")
    install(wanted, tmp_path / "env")
    waypost = tmp_path / "env" / "bin" / "waypost"
    server = make_server(command=(waypost, "serve"), PYTHONPATH=None).start()

    with server.client() as browser:
        log_in(browser, server.admin)
        for page in ("/", "/admin/", "/api/v1/docs"):
            assets = re.findall(r'"(/static/[^"]+\.(?:css|js))"', browser.get(page).text)
            assert any(asset.endswith(".css") for asset in assets)
            assert {browser.get(asset).status_code for asset in assets} == {200}

    def run(*arguments):
        return subprocess.check_output([waypost, *arguments], env=server.client_env(), cwd=tmp_path)

    run("queue", "create", "orders", "--bind", "jms/orders")
    run("send", "jms/orders", "hello")
    assert [m["body"] for m in json.loads(run("browse", "jms/orders", "--json"))] == ["hello"]
    run("purge", "jms/orders", "--yes")
    assert json.loads(run("browse", "jms/orders", "--json")) == []
    assert not any(str(ROOT) in word for p in server.processes() for word in p.cmdline())


def test_the_client_installs_alone(repository, server, tmp_path):
    packages = install(repository / "client", tmp_path / "env")
    assert [path.name for path in packages.iterdir() if not path.suffix] == ["waypost"]
    env = {name: value for name, value in server.client_env().items() if name != "PYTHONPATH"}
    command = [tmp_path / "env/bin/waypost", "lookup", "ConnectionFactory", "--json"]
    found = json.loads(subprocess.check_output(command, env=env, cwd=tmp_path))
    assert found["type"] == "connection_factory"
