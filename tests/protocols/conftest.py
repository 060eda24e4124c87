import pytest

from tests.protocols.jvm import JARS, NEEDED, Jvm


@pytest.fixture(scope="session")
def jvm(java, tmp_path_factory):
    if missing := [name for name in NEEDED if not (JARS / f"{name}.jar").exists()]:
        pytest.skip(
            f"No {', '.join(missing)} "
            "(apt install libspring-jms-java libjackson2-databind-java junit4)."
        )
    return Jvm(tmp_path_factory.mktemp("java"))
