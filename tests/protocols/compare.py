"""Runs a Java suite against another broker, which it starts on loopback:

    python -m tests.protocols.compare activemq   # Debian's, with its client's suite
    python -m tests.protocols.compare artemis    # embedded, with the suite of Qpid JMS

The suite's portable classes should pass there, and each test in Differences should fail.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.protocols.jvm import JAKARTA, JAKARTA_PORTABLE, JARS, PORTABLE, SOURCES, Jvm, QpidJvm
from tests.support.naming import free_port


def main():
    parser = argparse.ArgumentParser(description="Run a Java suite against another broker.")
    parser.add_argument("broker", choices=["activemq", "artemis"])
    is_artemis, address = parser.parse_args().broker == "artemis", f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        if is_artemis:
            for profile in ("qpid", "artemis"):
                subprocess.run(["mvn", "-q", "-B", "-f", JAKARTA, "-P", profile], check=True)
            jvm, classes = QpidJvm(Path(folder)), JAKARTA_PORTABLE
            classpath, source = f"{JAKARTA}/target/artemis/*", JAKARTA / "Artemis.java"
        else:
            jvm, classes = Jvm(Path(folder)), PORTABLE
            classpath = f"/usr/share/activemq/lib/*:{JARS}/slf4j-nop.jar"
            source = SOURCES / "ActiveMq.java"
        command = ["java", "-cp", classpath, source, folder, f"tcp://{address}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as broker:
            if broker.stdout.readline() != b"READY\n":
                sys.exit("The broker did not start. For ActiveMQ: apt install activemq")
            login = {"url": f"{jvm.scheme}://{address}", "user": "admin", "password": "admin"}
            lines, _ = jvm.run("suite.Suite", *classes, "Differences", **login)
    print(*sorted(lines), sep="\n")
    surprises = [line for line in lines if line.startswith("PASS") == (" Differences." in line)]
    print(f"{len(lines)} tests, {len(surprises)} unexpected", *surprises, sep="\n")
    sys.exit(bool(surprises) or not lines)


if __name__ == "__main__":
    main()
