"""Where scripts/test-clients has put other languages' clients. A test skips without its own."""

import zipfile

import pytest

from tests.support import npm
from tests.support.server import ROOT

GO_MODULE = ROOT / "examples/amqp/watch"


def _built(path, toolchain):
    if not (ROOT / path).exists():
        pytest.skip(f"{path} is missing (scripts/test builds it, with {toolchain}).")
    return ROOT / path


def go_example():
    return _built("tests/protocols/jakarta/target/watch", "Go")


def rhea():
    """The environment in which Node finds it."""
    return {"NODE_PATH": str(npm.installed("rhea").parent)}


def jndi_jar():
    """The one that Maven builds."""
    return _built("client/java/target/waypost-jndi-0.1.0.jar", "Maven")


def spring_boot_jar():
    return _built("examples/spring-boot/target/billing.jar", "Maven")


def spring_boot_classpath(folder):
    with zipfile.ZipFile(spring_boot_jar()) as jar:
        jar.extractall(folder, [name for name in jar.namelist() if "/lib/" in name])
    return f"{folder}/BOOT-INF/lib/*"
