import pytest

from tests.console.driving import connect
from tests.support.programs import Programs


@pytest.fixture
def connection(server):
    with connect(server) as opened:
        yield opened


@pytest.fixture
def session(connection):
    return connection.session("individual")


@pytest.fixture
def programs(server, tmp_path):
    made = Programs(server, tmp_path)
    yield made
    made.close()
