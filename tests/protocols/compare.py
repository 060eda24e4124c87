"""Runs a Java suite against another broker, which it starts on loopback:

    python -m tests.protocols.compare activemq   # Debian's, with its client's suite
    python -m tests.protocols.compare artemis    # embedded, with the suite of Qpid JMS

The suite's portable classes should pass there, and each test in Differences should fail.
Run scripts/test-clients first.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.protocols.jvm import JAKARTA_PORTABLE, PORTABLE, Jvm, QpidJvm
from tests.support.other_brokers import ActiveMq, Artemis


def main():
    parser = argparse.ArgumentParser(description="Run a Java suite against another broker.")
    parser.add_argument("broker", choices=["activemq", "artemis"])
    is_artemis = parser.parse_args().broker == "artemis"
    with tempfile.TemporaryDirectory() as folder:
        jvm = (QpidJvm if is_artemis else Jvm)(Path(folder))
        classes = JAKARTA_PORTABLE if is_artemis else PORTABLE
        with (Artemis if is_artemis else ActiveMq)(folder) as broker:
            login = jvm.login_properties(broker)
            lines, _ = jvm.run("suite.Suite", *classes, "Differences", **login)
    print(*sorted(lines), sep="\n")
    surprises = [line for line in lines if line.startswith("PASS") == (" Differences." in line)]
    print(f"{len(lines)} tests, {len(surprises)} unexpected", *surprises, sep="\n")
    sys.exit(bool(surprises) or not lines)


if __name__ == "__main__":
    main()
