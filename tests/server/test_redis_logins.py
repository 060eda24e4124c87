"""The engine and Celery both get into a Redis that wants a login, with the manual's rights."""

import json
import logging
import tempfile
from urllib.parse import quote

import pytest

from config.logs import JsonFormatter
from messaging.model.stored import STEP
from tests.server.passing import round_trip, session_on
from tests.server.test_backup import findings
from tests.server.test_manual import blocks
from tests.support.sentinel import SERVICE, WatchedPrimary
from tests.support.waiting import wait_until
from waypost import Queue, Topic

PASSWORD = "p@ss/w;rd #1&2+3"
QUOTED = quote(PASSWORD, safe="")


def grant(client, place, *changes):
    """Run the manual's rule for "redis" or "sentinel", as it is written."""
    rule = dict(zip(("redis", "sentinel"), blocks("docs/deployment.md", "redis"), strict=True))
    words = [f">{PASSWORD}" if word == ">password" else word for word in rule[place].split()]
    client.execute_command(*words, *changes)


def run_a_job_in_celery(server):
    """A copy of more messages than a request does by itself."""
    wait_until(lambda: "worker.ready" in server.log(), message=server.log)
    source, target = server.queue(), server.queue()
    with session_on(server) as session:
        session.send_batch(Queue(source), ["work"] * (STEP + 1))
    job = server.api("POST", f"repair/{source}", {"action": "copy", "to": target, "wait": 30})
    assert (job["status"], job["changed"]) == ("done", STEP + 1)


@pytest.fixture
def guarded(make_redis):
    """A Redis with a password, and its Unix socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path has to be short.
        path = f"{folder}/redis.sock"
        yield make_redis(unixsocket=path, requirepass=PASSWORD), path


def test_celery_logs_in_over_a_unix_socket(make_server, guarded):
    server = make_server(WAYPOST_REDIS_URL=f"unix://{guarded[1]}?db=2&password={QUOTED}").start()
    run_a_job_in_celery(server)
    assert findings(server)[1]["Celery"]["result"] == "ok"


def test_the_doctor_goes_in_as_celery_does(make_server, guarded):
    store, _ = guarded
    address = f"redis://127.0.0.1:{store.port}"
    for password, result in ((QUOTED, "ok"), ("wrong", "fail")):
        url = f"{address}?username=default&password={password}"
        assert findings(make_server(WAYPOST_REDIS_URL=url))[1]["Celery"]["result"] == result


def test_a_password_in_a_query_is_not_logged():
    record = logging.makeLogRecord({"msg": f"Cannot use unix:///r.sock?db=1&password={QUOTED} now"})
    logged = json.loads(JsonFormatter().format(record))["message"]
    assert logged == "Cannot use unix:///r.sock?db=1&password=*** now"


def test_the_manuals_rights_are_enough(make_server, tmp_path):
    with WatchedPrimary(tmp_path) as group:
        group.add_replica()
        grant(group.primary.client, "redis")
        grant(group.sentinel.client, "sentinel")
        url = f"sentinel://waypost:{QUOTED}@127.0.0.1:{group.sentinel.port}/{SERVICE}/1"
        server = make_server(WAYPOST_REDIS_URL=url).start()
        round_trip(server)
        topic = Topic(server.topic())
        with session_on(server) as session, session.consumer(topic) as consumer:
            session.send(topic, "news")
            assert consumer.receive(timeout=20).body == "news"
        run_a_job_in_celery(server)
        status, found = findings(server)
        assert status == 0, found
        assert [group.primary.client.acl_log(), group.sentinel.client.acl_log()] == [[], []]


def test_the_doctor_names_the_rights_that_are_missing(make_server, make_redis):
    store = make_redis()
    changes = ("resetchannels", "resetkeys", "~waypost:*", "-info", "-xadd", "-function|load")
    grant(store.client, "redis", *changes)
    server = make_server(WAYPOST_REDIS_URL=store.url.replace("//", f"//waypost:{QUOTED}@"))
    status, found = findings(server)
    named, _, advice = found["Redis"]["detail"].partition(". Give it: ")
    assert named == (
        "Its user may not use FUNCTION LOAD, INFO, XADD, waypost:{0}:node:any, waypost-celery:any"
    )
    assert blocks("docs/deployment.md", "redis")[0].endswith(f">password {advice}\n")
    assert (status, found["Celery"]["result"], store.client.dbsize()) == (1, "fail", 0)
