import pytest

from tests.support.clients import Client
from tests.support.programs import Programs
from waypost import Queue, Topic

_CROSSED = [("sync", "websocket"), ("aio", "tcp")]
_ALL = [*_CROSSED, ("sync", "tcp"), ("aio", "websocket")]


@pytest.fixture(params=_CROSSED, ids="-".join)
def client(request, server):
    """Each client once and each transport once. The two are independent layers."""
    made = Client(server, *request.param)
    yield made
    made.close()


@pytest.fixture(params=_ALL, ids="-".join)
def every_client(request, server):
    made = Client(server, *request.param)
    yield made
    made.close()


@pytest.fixture
def connection(client):
    return client.connect()


@pytest.fixture
def session(connection):
    return connection.session()


@pytest.fixture
def queue(server):
    """With next to no back-off, so that repeated redeliveries are quick."""
    return Queue(server.queue(redelivery_delay_ms=1, redelivery_max_delay_ms=1))


@pytest.fixture
def topic(server):
    return Topic(server.topic(redelivery_delay_ms=1, redelivery_max_delay_ms=1))


@pytest.fixture
def sync_client(server):
    """For tests in which the client is only a means."""
    made = Client(server, "sync", "tcp")
    yield made
    made.close()


@pytest.fixture
def programs(server, tmp_path):
    made = Programs(server, tmp_path)
    yield made
    made.close()
