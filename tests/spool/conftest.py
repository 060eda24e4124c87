import pytest

from tests.sharing.conftest import session_of  # noqa: F401


@pytest.fixture
def small(make_server):
    """A server with its own spool and a Redis that holds about 25 MB."""
    return make_server(WAYPOST_REDIS_MAXMEMORY="32mb").start()
