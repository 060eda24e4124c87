"""Pytest fixtures for applications: a private Waypost on free loopback ports.

Pytest finds them once the package is installed. They need the server's package as well, in this
environment or in the one whose `waypost` command WAYPOST_TEST_SERVER names.
"""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pytest

from waypost.errors import ConnectionLost, IllegalState
from waypost.model.destinations import Queue, Topic
from waypost.naming.rest import Access, Request, Rest
from waypost.sync.client import Connection
from waypost.sync.context import InitialContext

_START_SECONDS, _STOP_SECONDS = 120, 30
# The developer's own settings must not lead the server to a real Redis or database, nor to the
# application's packages, which may have the same names as the server's.
_NOT_INHERITED = ("WAYPOST_", "DJANGO_", "CELERY_", "PYTHONPATH", "PYTHONHOME")
_PORTS = ("WAYPOST_HTTP_PORT", "WAYPOST_OPENWIRE_PORT", "WAYPOST_STOMP_PORT")


def _find_server(program: str | Path | None) -> tuple[list[str], dict[str, str]]:
    """The `waypost` command that has the server, and any variables that it needs to start."""
    if program := program or os.environ.get("WAYPOST_TEST_SERVER"):
        if (found := shutil.which(os.path.expanduser(program))) is None:
            raise IllegalState(
                f"There is no program {str(program)!r}. WAYPOST_TEST_SERVER names the `waypost` "
                "command of an environment that has the server, such as /opt/waypost/bin/waypost."
            )
        return [os.path.abspath(found)], {}
    for point in entry_points(group="waypost.commands", name="serve"):
        # After `pip install --target`, the server itself is found only through PYTHONPATH.
        home = os.path.abspath(str(point.dist.locate_file(""))) if point.dist else ""
        entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        on_path = home in map(os.path.abspath, entries)
        return [sys.executable, "-P", "-m", "waypost.cli"], {"PYTHONPATH": home} if on_path else {}
    raise IllegalState(
        "A private Waypost needs the server, and only the client is installed. Install the "
        "server's package, `waypost`, in place of `waypost-client` (`pip install .` in a checkout "
        "of Waypost). Or install it in another environment, and set WAYPOST_TEST_SERVER to the "
        "`waypost` command there."
    )


class PrivateServer:
    """`waypost serve` in a folder of its own, for the length of a `with` block.

    `program` is the `waypost` command to run: by default WAYPOST_TEST_SERVER, or else that of this
    environment. Raises IllegalState if there is no server to run.
    """

    def __init__(self, folder: Path, *, program: str | Path | None = None) -> None:
        self._command, needed = _find_server(program)
        with contextlib.ExitStack() as stack:
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
            ports = [str(each.getsockname()[1]) for each in held]
        self.url = f"http://127.0.0.1:{ports[0]}"
        self.user, self.password = "admin", secrets.token_urlsafe()
        self._log = folder / "waypost.log"
        self._environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)},
            **needed,
            **dict(zip(_PORTS, ports, strict=True)),
            "WAYPOST_DATA_DIR": str(folder / "data"),
            "WAYPOST_ADMIN_PASSWORD": self.password,
        }

    @property
    def environment(self) -> dict[str, str]:
        """The variables that lead a client, a worker or the command line to this server."""
        login = {"WAYPOST_USER": self.user, "WAYPOST_PASSWORD": self.password, "WAYPOST_TOKEN": ""}
        return {"WAYPOST_URL": self.url, **login}

    def context(self) -> InitialContext:
        return InitialContext(self.url, user=self.user, password=self.password)

    def queue(self, name: str, **settings: Any) -> Queue:
        """Create a queue, bound under its own name unless `bind` lists others."""
        self._rest.call(Request("POST", "queues", {"name": name, **settings}))
        return Queue(name)

    def topic(self, name: str, **settings: Any) -> Topic:
        """Create a topic, bound under its own name unless `bind` lists others."""
        self._rest.call(Request("POST", "topics", {"name": name, **settings}))
        return Topic(name)

    def __enter__(self) -> "PrivateServer":
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [*self._command, "serve"],
                cwd=self._log.parent,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._rest = Rest(Access(self.url, user=self.user, password=self.password))
        try:
            self._wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._rest.client.close()
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        finally:
            self._process.kill()

    def _wait_until_ready(self) -> None:
        import httpx

        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if self._rest.client.get(f"{self.url}/readyz").is_success:
                    return
            time.sleep(0.1)
        raise ConnectionLost(f"`waypost serve` did not start:\n{self._log.read_text()}")


@pytest.fixture(scope="session")
def waypost_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[PrivateServer]:
    """One private Waypost for the test run. WAYPOST_URL and the login point at it meanwhile."""
    try:
        server = PrivateServer(tmp_path_factory.mktemp("waypost"))
    except IllegalState as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture
def waypost_connection(waypost_server: PrivateServer) -> Iterator[Connection]:
    """A new connection to the private Waypost, closed after the test."""
    with waypost_server.context() as names, names.lookup("ConnectionFactory").connect() as made:
        yield made
