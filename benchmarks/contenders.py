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

    starters = {
        workloads.ACTIVEMQ: brokers.activemq,
        workloads.ACTIVEMQ_6: brokers.activemq_6,
        workloads.ARTEMIS: brokers.artemis,
    }
    # Programs log in as an ordinary user, whose rights are checked.
    login = server.login("application")

    @cache
    def ports_of(broker: str) -> brokers.Ports:
        if broker in starters:
            return stack.enter_context(starters[broker](folder))
        return dict.fromkeys(("tcp", "amqp"), server.openwire_port) | {"stomp": server.stomp_port}

    @cache
    def java(client: str = "activemq") -> list[str]:
        sources = [*_JAVA.glob("*.java"), _JAVA / client / "Provider.java"]
        classes = folder / f"{client}-classes"
        if client == "artemis":
            jars = [classes, *brokers.jars(folder, client), "/usr/share/java/amqp-client.jar"]
            javac.run(classes, path := ":".join(map(str, jars)), sources)
        else:
            build = javac.build_for_qpid if client == "qpid" else javac.build
            path = build(classes, sources, "amqp-client")
        return ["java", "-cp", path, "Drive"]

    def command(name: str) -> list[str]:
        broker, _, client = name.partition(", ")
        if name in workloads.NATIVE:
            return [sys.executable, "-m", "benchmarks.drive", client.lower()]
        if broker.startswith("RabbitMQ"):
            return [*java(), "rabbitmq", str(rabbitmq()), broker.split()[1]]
        ports, auth = ports_of(broker), brokers.ARTEMIS_LOGIN if broker in starters else login.auth
        if client == "STOMP":
            return [*java(), "stomp", str(ports["stomp"]), *auth]
        if client == "Qpid JMS":
            return [*java("qpid"), "jms", f"amqp://127.0.0.1:{ports['amqp']}", *auth]
        own = "artemis" if broker == workloads.ARTEMIS else "activemq"
        return [*java(own), "jms", f"tcp://127.0.0.1:{ports['tcp']}", *auth]

    contenders = {}
    for name in sorted(names):
        driver = subprocess.Popen(
            command(name),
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
