"""Fixtures for the real things that the tests run on. Those that are missing cause a skip."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.naming import unique
from tests.support.postgres import Postgres, find_programs
from tests.support.redis_cluster import RedisCluster
from tests.support.redis_server import RedisServer
from tests.support.server import Server

_CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser")  # the quickest first
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]


# These spend long waiting. Begun last, they would leave the other workers idle.
_FIRST = ("tests/faults/", "tests/cluster/", "tests/console/test_pages", "tests/engine/test_model")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(_FIRST))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))


def _refuse_skip(report):
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One Waypost for all tests that neither stop it nor change what others see."""
    with Server(tmp_path_factory.mktemp("server")) as shared:
        yield shared


@pytest.fixture
def make_server(tmp_path):
    """`make_server(WAYPOST_X=...)` gives a Server of the test's own, not yet started."""
    servers = []

    def make(**options):
        servers.append(Server(tmp_path / unique("s"), **options))
        return servers[-1]

    yield make
    for each in servers:
        if each.process:
            each.kill()
        each.http.close()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """One Redis for all tests that neither stop nor reconfigure it."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as shared:
        yield shared


@pytest.fixture
def make_redis(tmp_path):
    """`make_redis(maxmemory="20mb")` gives a running Redis of the test's own."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            RedisServer(tmp_path / unique("r"), **settings)
        )


@pytest.fixture
def make_cluster(tmp_path):
    """`make_cluster(replicas=1)` gives a running Redis Cluster of the test's own."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            RedisCluster(tmp_path / unique("c"), **settings)
        )


@pytest.fixture
def spoolless(make_server, make_redis):
    """`spoolless("16mb")` gives a running Server that has only a Redis of that size."""

    def make(size):
        redis = make_redis(maxmemory=size, hash_max_listpack_entries=16)
        return make_server(WAYPOST_REDIS_URL=redis.url).start()

    return make


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        pytest.skip("PostgreSQL is not installed (apt install postgresql).")
    with Postgres() as shared:
        yield shared


@pytest.fixture
def postgres_url(postgres):
    """A new, empty database."""
    return postgres.create_database()


@pytest.fixture(scope="session")
def java():
    """The folder of Debian's jars, once a JDK and the ActiveMQ client are known to be there."""
    jars = Path("/usr/share/java")
    if not shutil.which("javac") or not (jars / "activemq-client.jar").exists():
        pytest.skip("Java is not installed (apt install default-jdk-headless libactivemq-java).")
    return jars


# Per module, because Playwright runs an event loop in this thread, and asyncio.run() refuses that.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, _CHROMIUMS)), None)
    if program is None:
        pytest.skip("Chromium is not installed (apt install chromium).")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=_CHROMIUM_FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A fresh Chromium page, logged in nowhere."""
    context = browser.new_context(viewport={"width": 1280, "height": 860})
    yield context.new_page()
    context.close()
