"""Starts each broker on loopback, durable and otherwise as it is shipped."""

import getpass
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.naming import free_port
from tests.support.server import Server
from tests.support.waiting import wait_until

PACKAGES = "activemq rabbitmq-server librabbitmq-client-java default-jdk-headless maven libaio1"
ARTEMIS_LOGIN = "benchmark", "benchmark"
_ARTEMIS = "org.apache.activemq:apache-artemis:2.40.0:tar.gz:bin"

_ACTIVEMQ = Path("/usr/share/activemq")
_ACTIVEMQ_CONFIG = Path("/etc/activemq/instances-available/main/activemq.xml")
_RABBITMQ = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


def waypost(folder: Path, **env: str) -> Server:
    """Waypost with its own settings, not those of the tests."""
    return Server(folder / "waypost", DJANGO_SETTINGS_MODULE="config.settings", **env)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _running(command: list[str], folder: Path, port: int, **env: str) -> Iterator[None]:
    log = folder / "output.log"
    with log.open("wb") as output:
        process = psutil.Popen(
            command, cwd=folder, env=os.environ | env, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        wait_until(lambda: _accepts(port), 120, log.read_text, interval=0.2)
        yield
    finally:
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


@contextmanager
def activemq(folder: Path) -> Iterator[str]:
    """Debian's configuration (KahaDB, which syncs before it confirms) and JVM options."""
    base, port = folder / "activemq", free_port()
    base.mkdir()
    config = _ACTIVEMQ_CONFIG.read_text().replace("127.0.0.1:61616", f"127.0.0.1:{port}")
    (base / "activemq.xml").write_text(config)
    command = [
        "java", "-Xms512M", "-Xmx512M", "-Dorg.apache.activemq.UseDedicatedTaskRunner=true",
        f"-Dactivemq.home={_ACTIVEMQ}", f"-Dactivemq.base={base}", f"-Dactivemq.conf={base}",
        f"-Dactivemq.data={base}/data", "-jar", f"{_ACTIVEMQ}/bin/activemq.jar",
        "start", f"xbean:file:{base}/activemq.xml",
    ]  # fmt: skip
    with _running(command, base, port):
        yield f"tcp://127.0.0.1:{port}"


@contextmanager
def artemis(folder: Path) -> Iterator[str]:
    """Its own distribution, as `artemis create` configures it and tunes it to the disk."""
    home, base, port = folder / "artemis-home", folder / "artemis", free_port()
    unpack = ["mvn", "-q", "-B", "dependency:unpack", f"-Dartifact={_ARTEMIS}"]
    subprocess.run([*unpack, f"-DoutputDirectory={home}"], cwd=folder, check=True)
    user, password = ARTEMIS_LOGIN
    create = [
        "sh", *home.glob("*/bin/artemis"), "create", base, "--silent", "--require-login",
        "--user", user, "--password", password, "--host", "127.0.0.1", "--default-port", str(port),
        "--no-web",
        *(f"--no-{name}-acceptor" for name in ("amqp", "hornetq", "mqtt", "stomp")),
    ]  # fmt: skip
    subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
    with _running([str(base / "bin/artemis"), "run"], base, port):
        yield f"amqp://127.0.0.1:{port}"


@contextmanager
def rabbitmq(folder: Path) -> Iterator[int]:
    base, port, mapper_port = folder / "rabbitmq", free_port(), free_port()
    base.mkdir()
    (base / "plugins").write_text("[].\n")
    (base / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
    env = {
        "HOME": str(base),
        "ERL_EPMD_PORT": str(mapper_port),
        "RABBITMQ_NODENAME": f"benchmark-{getpass.getuser()}@localhost",
        "RABBITMQ_CONFIG_FILE": str(base / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(base / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(base / "data"),
        "RABBITMQ_LOG_BASE": str(base / "log"),
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
    }
    # Erlang would otherwise start its port mapper as a daemon that outlives the benchmark.
    mapper = ["epmd", "-address", "127.0.0.1", "-port", str(mapper_port)]
    (base / "mapper").mkdir()
    with (
        _running(mapper, base / "mapper", mapper_port),
        _running([str(_RABBITMQ)], base, port, **env),
    ):
        yield port


def are_installed() -> bool:
    return _ACTIVEMQ_CONFIG.exists() and _RABBITMQ.exists()
