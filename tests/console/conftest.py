from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.console.driving import address_of, http_session, log_in

expect.set_options(timeout=30_000)


@pytest.fixture
def console(page, server):
    """A page logged in as admin. A script error or a breach of the policy fails the test."""
    problems = []
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    log_in(page, server)
    yield page
    assert problems == []


@pytest.fixture(scope="session")
def admin(server):
    """The console over plain HTTP, as admin."""
    with closing(http_session(server)) as session:
        yield session


@pytest.fixture
def visit(console, server, admin):
    """`visit("orders", "dead/")` opens a tab of a destination's page."""
    return lambda name, below="": console.goto(server.url + address_of(admin, name) + below)
