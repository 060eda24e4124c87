import pytest


@pytest.fixture
def client(sync_client):
    return sync_client
