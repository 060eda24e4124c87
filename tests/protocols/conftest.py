import pytest

from tests.protocols.jvm import JARS, NEEDED, Jvm, QpidJvm


@pytest.fixture(scope="session")
def java_libraries(java):
    if missing := [name for name in NEEDED if not (JARS / f"{name}.jar").exists()]:
        pytest.skip(
            f"No {', '.join(missing)} "
            "(apt install libspring-jms-java libjackson2-databind-java junit4)."
        )


@pytest.fixture(scope="session")
def jvm(java_libraries, tmp_path_factory):
    return Jvm(tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="session")
def qpid(java_libraries, tmp_path_factory):
    return QpidJvm(tmp_path_factory.mktemp("qpid"))
