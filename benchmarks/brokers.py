"""Starts each broker on loopback, durable and otherwise as it is shipped."""

import getpass
import os
import platform
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from tests.support.naming import free_port
from tests.support.server import ROOT, Server
from tests.support.waiting import wait_until

PACKAGES = "activemq rabbitmq-server librabbitmq-client-java default-jdk-headless maven libaio1"
ARTEMIS_LOGIN = "benchmark", "benchmark"
_ARTEMIS = "org.apache.activemq:apache-artemis:2.40.0:tar.gz:bin"

Ports = dict[str, int]  # by the scheme of each protocol

_HERE = Path(__file__).parent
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
def running(command: list[str], folder: Path, port: int, **env: str) -> Iterator[None]:
    log = folder / "output.log"
    with log.open("wb") as output:
        process = psutil.Popen(
            command, cwd=folder, env=os.environ | env,
            stdin=subprocess.PIPE, stdout=output, stderr=subprocess.STDOUT,
        )  # fmt: skip
    try:
        wait_until(lambda: _accepts(port), 120, log.read_text, interval=0.2)
        yield
    finally:
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


@contextmanager
def activemq(folder: Path) -> Iterator[Ports]:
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
    with running(command, base, port):
        yield {"tcp": port}


@cache
def jars(folder: Path, profile: str) -> list[Path]:
    to = folder / f"{profile}-jars"
    subprocess.run(
        ["mvn", "-q", "-B", "-f", _HERE, "-P", profile, f"-Dto={to}"], check=True, stdout=sys.stderr
    )
    return sorted(to.glob("*.jar"))


@contextmanager
def activemq_6(folder: Path) -> Iterator[Ports]:
    """With its defaults, KahaDB among them, and the memory that its start script gives it."""
    base, ports = folder / "activemq-6", {name: free_port() for name in ("tcp", "amqp", "stomp")}
    base.mkdir()
    command = [
        "java", "-Xms64M", "-Xmx1G", "-cp", ":".join(map(str, jars(folder, "activemq"))),
        str(ROOT / "tests/protocols/java/ActiveMq.java"), str(base),
        *(f"{scheme}://127.0.0.1:{port}" for scheme, port in ports.items()),
    ]  # fmt: skip
    with running(command, base, ports["stomp"]):
        yield ports


@contextmanager
def artemis(folder: Path) -> Iterator[Ports]:
    """The release of pom.xml, as an earlier one's `artemis create` configures it for this disk."""
    home, base, port = folder / "artemis-home", folder / "artemis", free_port()
    unpack = ["mvn", "-q", "-B", "dependency:unpack", f"-Dartifact={_ARTEMIS}"]
    subprocess.run(
        [*unpack, f"-DoutputDirectory={home}"], cwd=folder, check=True, stdout=sys.stderr
    )
    user, password = ARTEMIS_LOGIN
    create = [
        "sh", *home.glob("*/bin/artemis"), "create", base, "--silent", "--require-login",
        "--user", user, "--password", password, "--host", "127.0.0.1", "--default-port", str(port),
        "--no-web",
        *(f"--no-{name}-acceptor" for name in ("amqp", "hornetq", "mqtt", "stomp")),
    ]  # fmt: skip
    subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
    [native] = home.glob(f"*/bin/lib/linux-{platform.machine()}")
    command = [
        "java", "-Xms512M", "-Xmx2G", "-cp", ":".join(map(str, jars(folder, "artemis"))),
        f"-Dartemis.instance={base}", f"-Djava.library.path={native}",
        f"-Djava.security.auth.login.config={base}/etc/login.config",
        str(_HERE / "java/artemis/Broker.java"), str(base / "etc/broker.xml"),
    ]  # fmt: skip
    with running(command, base, port):
        yield dict.fromkeys(("tcp", "amqp", "stomp"), port)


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
        running(mapper, base / "mapper", mapper_port),
        running([str(_RABBITMQ)], base, port, **env),
    ):
        yield port


def are_installed() -> bool:
    return _ACTIVEMQ_CONFIG.exists() and _RABBITMQ.exists()
