"""Builds a program for Debian's ActiveMQ client."""

import subprocess

_LIBRARIES = (
    "activemq-client", "geronimo-jms_1.1_spec", "geronimo-j2ee-management-1.1-spec", "hawtbuf",
    "slf4j-api", "slf4j-nop",
)  # fmt: skip


def build(folder, sources, *more_libraries):
    """Compile into `folder`, and return the class path to run with."""
    jars = (f"/usr/share/java/{name}.jar" for name in (*_LIBRARIES, *more_libraries))
    path = ":".join([str(folder), *jars])
    subprocess.run(["javac", "-cp", path, "-d", folder, *sources], check=True)
    return path
