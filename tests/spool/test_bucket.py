"""Two nodes with a Redis of their own, and a spool in a real S3 server."""

import pytest

from tests.console.driving import status
from tests.spool import backlog
from tests.support import s3
from tests.support.waiting import wait_until

COUNT = 50_000


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    if not s3.find_program():
        pytest.skip("SeaweedFS is not installed: its program `weed` is not on the PATH.")
    with s3.S3(tmp_path_factory.mktemp("s3") / "server") as running:
        yield running


def test_one_node_spills_and_another_delivers(
    bucket, make_server, make_redis, postgres_url, session_of
):
    shared = {
        "WAYPOST_REDIS_URL": make_redis(maxmemory="32mb").url,
        "WAYPOST_DATABASE_URL": postgres_url,
        "WAYPOST_SPOOL_URL": bucket.url("two"),
    }
    first, second = make_server(**shared).start(), make_server(**shared).start()
    queue = first.queue()
    backlog.send(session_of(second), queue, range(COUNT))
    assert len(bucket.segments("two")) > 3
    assert first.api("GET", "health")["storage"]["spool_location"] == "s3://backlogs/two"
    assert "secret" not in first.log() + first.cli("doctor", check=False).stdout

    consumer = session_of(second, ack="dups_ok").consumer(queue)
    assert backlog.receive(consumer, COUNT) == list(range(COUNT))
    wait_until(lambda: not bucket.segments("two"))


def test_an_object_that_is_cut_short_is_damage_and_no_outage(bucket, make_server, session_of):
    server = make_server(
        WAYPOST_SPOOL_URL=bucket.url("cut"), WAYPOST_REDIS_MAXMEMORY="32mb"
    ).start()
    backlog.send(session_of(server), queue := server.queue(), range(COUNT))
    bucket.cut(damaged := bucket.segments("cut")[0], 1000)
    consumer = session_of(server).consumer(queue)
    [first] = backlog.receive(consumer, 1)
    assert status(server, queue)["unreadable"] == first > 0
    assert damaged.endswith(server.api("GET", "health")["damaged"][0]["segment"])


def test_a_wrong_secret_is_refused_at_the_start(bucket, make_server):
    refusal = make_server(WAYPOST_SPOOL_URL=bucket.url("any", secret="guess")).refusal()
    assert "The spool at s3://backlogs/any cannot be used" in refusal
    assert "guess" not in refusal
