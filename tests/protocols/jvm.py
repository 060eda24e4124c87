"""Builds and runs the Java suite, with Debian's jars."""

import os
import subprocess
from pathlib import Path

from tests.support.server import ROOT

SOURCES = Path(__file__).parent / "java"
JARS = Path("/usr/share/java")
NEEDED = [
    *("activemq-client", "geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "hawtbuf"),
    *("slf4j-api", "slf4j-nop", "junit4", "hamcrest", "commons-logging"),
    *(f"jackson-{name}" for name in ("core", "databind", "annotations")),
    *(f"spring3-{name}" for name in ("jms", "core", "beans", "context", "transaction")),
]
PORTABLE = ["Messages", "Acknowledgements", "Queues", "Topics", "Xa", "SessionPools", "Spring"]
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


class Jvm:
    def __init__(self, folder):
        jndi = folder / "waypost-jndi.jar"
        self.classpath = os.pathsep.join(
            map(str, [".", folder, jndi, *(JARS / f"{name}.jar" for name in NEEDED)])
        )
        environment = os.environ | {"CLASSPATH": self.classpath}
        subprocess.run([ROOT / "client/java/build", jndi], env=environment, check=True)
        sources = [*SOURCES.glob("suite/*.java"), *ROOT.glob("examples/java/*.java")]
        options = [f"-J{option}" for option in QUICK_START]
        javac = ["javac", *options, "-encoding", "UTF-8", "-d", folder, *sources]
        subprocess.run(javac, env=environment, check=True)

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


def login_properties(server, login=None):
    user, password = (login or server.admin).auth
    return {"url": f"tcp://127.0.0.1:{server.openwire_port}", "user": user, "password": password}
