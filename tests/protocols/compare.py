"""Runs the Java suite against Debian's ActiveMQ, which it starts on loopback:

    python -m tests.protocols.compare

The suite's portable classes should pass there, and each test in Differences should fail.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.protocols.jvm import JARS, PORTABLE, SOURCES, Jvm
from tests.support.naming import free_port


def main():
    with tempfile.TemporaryDirectory() as folder:
        url = f"tcp://127.0.0.1:{free_port()}"
        classpath = f"/usr/share/activemq/lib/*:{JARS}/slf4j-nop.jar"
        command = ["java", "-cp", classpath, SOURCES / "ActiveMq.java", folder, url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as broker:
            jvm = Jvm(Path(folder))
            if broker.stdout.readline() != b"READY\n":
                sys.exit("ActiveMQ did not start (apt install activemq).")
            lines, _ = jvm.run(
                "suite.Suite", *PORTABLE, "Differences", url=url, user="admin", password="any"
            )
    print(*sorted(lines), sep="\n")
    surprises = [line for line in lines if line.startswith("PASS") == (" Differences." in line)]
    print(f"{len(lines)} tests, {len(surprises)} unexpected", *surprises, sep="\n")
    sys.exit(bool(surprises) or not lines)


if __name__ == "__main__":
    main()
