"""A broker with the program that drives it."""

import subprocess
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks import brokers, workloads
from benchmarks.workloads import Workload
from tests.support import javac
from tests.support.naming import unique
from tests.support.server import Server

_JAVA = Path(__file__).parent / "java"


@dataclass
class Contender:
    driver: subprocess.Popen[str]
    prepare: Callable[[Workload], str] = lambda workload: unique("benchmark")

    def run(self, workload: Workload, destination: str = "") -> float:
        """Messages a second or, for a workload at a fixed rate, the p99 latency in ms."""
        print(
            workload.line(destination or self.prepare(workload)), file=self.driver.stdin, flush=True
        )
        answer = self.driver.stdout.readline()
        if not answer:
            raise SystemExit(f"The driver failed on: {workload.title}")
        seconds, _, p99_ns = map(float, answer.split())
        return p99_ns / 1e6 if workload.rate else workload.count / seconds


def start(
    stack: ExitStack, folder: Path, names: Collection[str], **env: str
) -> tuple[Server, dict[str, Contender]]:
    """Start the named contenders, and only the brokers that they need."""
    server = stack.enter_context(brokers.waypost(folder, **env))
    rabbitmq = cache(lambda: stack.enter_context(brokers.rabbitmq(folder)))

    @cache
    def java(client: str = "activemq") -> list[str]:
        sources = [*_JAVA.glob("*.java"), _JAVA / client / "Provider.java"]
        build = javac.build_for_qpid if client == "qpid" else javac.build
        return ["java", "-cp", build(folder / f"{client}-classes", sources, "amqp-client"), "Drive"]

    # Programs log in as an ordinary user, whose rights are checked.
    login = server.login("application")
    python = [sys.executable, "-m", "benchmarks.drive"]
    commands: dict[str, Callable[[], list[str]]] = {
        workloads.TCP: lambda: [*python, "tcp"],
        workloads.WEBSOCKET: lambda: [*python, "websocket"],
        workloads.JAVA: lambda: [
            *java(),
            "jms",
            f"tcp://127.0.0.1:{server.openwire_port}",
            *login.auth,
        ],
        workloads.ACTIVEMQ: lambda: [
            *java(),
            "jms",
            stack.enter_context(brokers.activemq(folder)),
            "",
            "",
        ],
        workloads.QPID: lambda: [
            *java("qpid"),
            "jms",
            f"amqp://127.0.0.1:{server.openwire_port}",
            *login.auth,
        ],
        workloads.ARTEMIS: lambda: [
            *java("qpid"),
            "jms",
            stack.enter_context(brokers.artemis(folder)),
            *brokers.ARTEMIS_LOGIN,
        ],
        workloads.CLASSIC: lambda: [*java(), "rabbitmq", str(rabbitmq()), "classic"],
        workloads.QUORUM: lambda: [*java(), "rabbitmq", str(rabbitmq()), "quorum"],
    }
    contenders = {}
    for name in filter(names.__contains__, commands):
        driver = subprocess.Popen(
            commands[name](),
            env=server.client_env(login),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(driver)
        contenders[name] = Contender(driver)
        if name.startswith("Waypost"):
            contenders[name].prepare = lambda w: server.topic() if w.topic else server.queue()
    return server, contenders
