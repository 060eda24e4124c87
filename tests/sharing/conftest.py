from contextlib import ExitStack, closing

import pytest

from tests.console.driving import connect, http_session


@pytest.fixture
def session_of():
    """`session_of(server, login, "client", client_id=...)`: on a connection of its own."""
    with ExitStack() as stack:

        def make(server, login=None, ack="auto", **options):
            return stack.enter_context(connect(server, login, **options)).session(ack)

        yield make


@pytest.fixture
def session(server, session_of):
    return session_of(server)


@pytest.fixture
def console(server):
    with closing(http_session(server)) as client:
        yield client
