"""ActiveMQ and Artemis, each in a JVM of its own, on loopback."""

import subprocess
from pathlib import Path

import pytest

from tests.support import javac
from tests.support.naming import free_port
from tests.support.server import Login

_PROTOCOLS = Path(__file__).parents[1] / "protocols"
_DEBIANS = Path("/usr/share/activemq/lib")


class OtherBroker:
    """It has the attributes of a Server that clients use. Use it in a `with`."""

    admin = Login("admin", "admin")

    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.openwire_port, self.stomp_port = free_port(), free_port()
        self.url = f"tcp://127.0.0.1:{self.openwire_port}"

    def start(self):
        self.process = subprocess.Popen(
            ["java", *javac.QUICK_START, *map(str, self._arguments())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout.readline() == b"READY\n", "The broker did not start."
        return self

    def kill(self):
        with self.process:
            self.process.kill()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


class ActiveMq(OtherBroker):
    """Debian's: with its defaults, or by an activemq.xml, whose placeholders are `properties`."""

    def __init__(self, folder, xml=None, **properties):
        if not (_DEBIANS / "activemq-broker.jar").exists():
            pytest.skip("ActiveMQ is not installed (apt install activemq).")
        super().__init__(folder)
        self.xml, self._properties = xml, properties

    def _arguments(self):
        jars = ["/usr/share/java/slf4j-nop.jar", *_DEBIANS.glob("**/*.jar")]
        classpath = ":".join(str(jar) for jar in jars if "slf4j-log4j" not in str(jar))
        ports = {"openwire.port": self.openwire_port, "stomp.port": self.stomp_port}
        properties = {"activemq.data": self.folder, **ports, **self._properties}
        stomp = f"stomp://127.0.0.1:{self.stomp_port}"
        return [
            *("-cp", classpath, *(f"-D{name}={value}" for name, value in properties.items())),
            _PROTOCOLS / "java/ActiveMq.java",
            *([self.xml] if self.xml else [self.folder, self.url, stomp]),
        ]


class Artemis(OtherBroker):
    def _arguments(self):
        classpath = ":".join(map(str, javac.fetched("artemis")))
        return ["-cp", classpath, _PROTOCOLS / "jakarta/Artemis.java", self.folder, self.url]
