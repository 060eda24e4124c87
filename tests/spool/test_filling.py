"""When room does run out, those who hold the most are the first to feel it."""

import pytest

import waypost
from tests.console.driving import status
from tests.spool import backlog
from tests.support import stored
from tests.support.clients import take
from tests.support.waiting import wait_until
from waypost import Topic

SMALL_DISK = """
import shutil
from contextlib import suppress
from tests.support.server_settings import *

def disk_usage(folder, real=shutil.disk_usage):
    used = 0
    for file in WAYPOST_DATA_DIR.rglob("*"):
        with suppress(FileNotFoundError):
            used += file.stat().st_size
    return real(folder)._replace(free=(200 << 20) - used)

shutil.disk_usage = disk_usage
"""

SLOW_SPOOL = """
import time
from messaging.store.spool.files import Folder
from tests.support.server_settings import *

def write(folder, name, pieces, real=Folder.write):
    time.sleep(sum(map(len, pieces)) / 10e6)
    real(folder, name, pieces)

Folder.write = write
"""


@pytest.fixture
def server_with(make_server, tmp_path):
    def make(settings):
        (tmp_path / "its_settings.py").write_text(settings)
        server = make_server(DJANGO_SETTINGS_MODULE="its_settings", WAYPOST_REDIS_MAXMEMORY="16mb")
        server.env["PYTHONPATH"] += f":{tmp_path}"
        return server.start()

    return make


def fill_until_refused(session, destination, cause):
    with pytest.raises(waypost.ResourceAllocation, match=cause):
        backlog.send(session, destination, range(10_000), 50_000)


def flows(server, session):
    queue = server.queue()
    with session.consumer(queue) as consumer:
        for number in range(300):
            session.send(queue, body := backlog.body(number, 10_000))
            assert take(consumer).body == body


def test_a_forgotten_subscription_is_refused_and_a_drained_queue_is_not(spoolless, session_of):
    server = spoolless("32mb")
    session, topic = session_of(server), Topic(server.topic())
    session.consumer(topic, subscription="forgotten", shared=True).close()
    for _ in range(3):
        fill_until_refused(session, topic, "The broker is full")
        flows(server, session)
    assert status(server, topic.name)["bytes"] > 15 << 20
    assert "hold the most" in server.api("GET", "health")["storage"]["refusal"]


def test_the_same_holds_when_the_disk_fills(server_with, session_of):
    server = server_with(SMALL_DISK)
    session, hog = session_of(server), server.queue()
    fill_until_refused(session, hog, "disk is full")
    assert status(server, hog)["bytes"] > 30 << 20
    flows(server, session)
    depth = status(server, hog)["depth"]
    assert backlog.receive(session.consumer(hog), depth, 50_000) == list(range(depth))
    wait_until(lambda: not server.api("GET", "health")["storage"]["refusal"])


def test_senders_that_outrun_the_spool_are_slowed_and_not_refused(server_with, session_of):
    server = server_with(SLOW_SPOOL)
    queue = server.queue()
    backlog.send(session_of(server), queue, range(1000), 50_000)
    assert status(server, queue)["depth"] == 1000
    assert "Sends are refused" not in server.log()
    assert stored.client_of(server).info()["used_memory_peak"] < 20 << 20
