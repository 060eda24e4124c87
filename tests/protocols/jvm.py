"""Builds and runs the Java suites: that of ActiveMQ's client, and that of Qpid JMS."""

import os
import re
import subprocess
from pathlib import Path

from tests.support import javac
from tests.support.javac import QUICK_START
from tests.support.server import ROOT

SOURCES = Path(__file__).parent / "java"
JAKARTA = Path(__file__).parent / "jakarta"
JARS = Path("/usr/share/java")
_HARNESS = ["junit4", "hamcrest", *(f"jackson-{n}" for n in ("core", "databind", "annotations"))]
_SPRING = [
    "commons-logging",
    *(f"spring3-{name}" for name in ("jms", "core", "beans", "context", "transaction")),
]
NEEDED = [
    *("activemq-client", "geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "hawtbuf"),
    *("slf4j-api", "slf4j-nop", *_SPRING, *_HARNESS),
]
PORTABLE = [
    "Extensions", "Messages", "Acknowledgements", "Queues", "Topics", "Xa", "SessionPools",
    "Spring",
]  # fmt: skip
JAKARTA_PORTABLE = ["Messages", "Queues", "Acknowledgements", "Subscriptions", "Contexts"]


class Jvm:
    """With ActiveMQ's client, from Debian."""

    scheme, suite = "tcp", SOURCES / "suite"

    def __init__(self, folder):
        self.jndi = folder / "waypost-jndi.jar"
        self.classpath = os.pathsep.join(map(str, [".", folder, self.jndi, *self._jars()]))
        quick = os.environ | {"JAVA_TOOL_OPTIONS": " ".join(QUICK_START)}
        build = [ROOT / "client/java/build", self.jndi]
        subprocess.run(build, env=quick, check=True, capture_output=True)
        javac.run(folder, self.classpath, [*self.suite.glob("*.java"), *self._others(folder)])

    def _jars(self):
        return [JARS / f"{name}.jar" for name in NEEDED]

    def _others(self, folder):
        return [*SOURCES.glob("common/*.java"), *ROOT.glob("examples/java/*.java")]

    def start(self, main, *arguments, cwd=None, **properties):
        """A running program, with pipes for its input and output."""
        defines = [f"-D{name}={value}" for name, value in properties.items()]
        return subprocess.Popen(
            ["java", *QUICK_START, "-cp", self.classpath, *defines, main, *arguments],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def run(self, main, *arguments, **properties):
        """A program's lines of output and its exit status."""
        with self.start(main, *arguments, **properties) as process:
            try:
                return process.communicate(timeout=170)[0].splitlines(), process.returncode
            finally:
                process.kill()

    def login_properties(self, server, login=None):
        user, password = (login or server.admin).auth
        url = f"{self.scheme}://127.0.0.1:{server.openwire_port}"
        return {"url": url, "user": user, "password": password}

    def assert_all_pass(self, lines, classes):
        """Every test in the sources must have run."""
        expected = [
            f"PASS {name}.{method}"
            for name in classes
            for method in re.findall(
                r"@Test\s+public void (\w+)", (self.suite / f"{name}.java").read_text()
            )
        ]
        failures = [line for line in lines if not line.startswith("PASS")]
        assert not failures, "\n".join(failures)
        assert sorted(lines) == sorted(expected), lines

    def run_across_a_restart(self, server):
        with self.start("suite.Suite", "Restart", **self.login_properties(server)) as process:
            try:
                assert (line := process.stdout.readline()) == "RESTART\n", line
                server.restart()
                return process.communicate("back\n", timeout=100)[0].splitlines()
            finally:
                process.kill()


class OldestJvm(Jvm):
    """With the oldest of ActiveMQ's clients that the manual claims, from Maven."""

    def _jars(self):
        others = (JARS / f"{name}.jar" for name in (*_SPRING, *_HARNESS))
        return [*javac.fetched("activemq-oldest"), *others]

    def _others(self, folder):
        return SOURCES.glob("common/*.java")


class NewestJvm(Jvm):
    """With the newest, which is for jakarta.jms, and the frameworks that go with that."""

    def __init__(self, folder):
        self.suite = folder / "suite-sources"
        self.suite.mkdir()
        for part in ("suite", "common", "frameworks"):
            for source in SOURCES.glob(f"{part}/*.java"):
                javac.for_jakarta(source, self.suite)
        super().__init__(folder)

    def _jars(self):
        return [*javac.fetched("frameworks"), *(JARS / f"{name}.jar" for name in _HARNESS)]

    def _others(self, folder):
        return []


class QpidJvm(Jvm):
    """With Qpid JMS, from Maven."""

    scheme, suite = "amqp", JAKARTA / "suite"

    def _jars(self):
        return [*javac.fetched("qpid"), *(JARS / f"{name}.jar" for name in _HARNESS)]

    def _others(self, folder):
        return [javac.for_jakarta(source, folder) for source in SOURCES.glob("common/*.java")]
