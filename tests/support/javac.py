"""Builds Java programs, for Debian's ActiveMQ client or for the jars that Maven has fetched."""

import subprocess
from pathlib import Path

import pytest

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]

_FETCHED = Path(__file__).parents[1] / "protocols/jakarta/target"
_LIBRARIES = (
    "activemq-client", "geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "hawtbuf",
    "slf4j-api", "slf4j-nop",
)  # fmt: skip


def _debians(name):
    return f"/usr/share/java/{name}.jar"


def run(folder, classpath, sources):
    options = [f"-J{option}" for option in QUICK_START]
    command = ["javac", *options, "-encoding", "UTF-8", "-cp", classpath, "-d", folder, *sources]
    subprocess.run(command, check=True)


def build(folder, sources, *more_libraries):
    """Compile into `folder` for ActiveMQ's client, and return the class path to run with."""
    jars = map(_debians, (*_LIBRARIES, *more_libraries))
    run(folder, path := ":".join([str(folder), *jars]), sources)
    return path


def build_for_qpid(folder, sources, *more_libraries):
    """The same for Qpid JMS, from sources that are written for javax.jms."""
    folder.mkdir(exist_ok=True)
    path = ":".join(map(str, [folder, *fetched("qpid"), *map(_debians, more_libraries)]))
    run(folder, path, [for_jakarta(source, folder) for source in sources])
    return path


def fetched(name):
    """The jars of one profile of tests/protocols/jakarta/pom.xml. The test skips without them."""
    if not (jars := sorted((_FETCHED / name).glob("*.jar"))):
        pytest.skip(f"The jars of {name} are missing (scripts/test fetches them, with Maven).")
    return jars


def for_jakarta(source, folder):
    """A copy of a source that is written for javax.jms."""
    copy = folder / source.name
    copy.write_text(source.read_text().replace("javax.jms", "jakarta.jms"))
    return copy
