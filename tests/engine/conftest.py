import pytest

from tests.support.clients import Client


@pytest.fixture
def client_of():
    """`client_of(server)` gives a blocking client over TCP, closed after the test."""
    made = []

    def make(server, transport="tcp"):
        made.append(Client(server, "sync", transport))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def client(server, client_of):
    return client_of(server)
