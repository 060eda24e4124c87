"""A write waits for the replicas that Sentinel could promote, and for no others."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from messaging.store.replicas import Replica, Replicas
from tests.support.naming import free_port
from tests.support.sentinel import SERVICE, WatchedPrimary
from tests.support.waiting import wait_until


@pytest.fixture
def group(tmp_path):
    with WatchedPrimary(tmp_path) as watched:
        yield watched


@contextmanager
def frozen(replica):
    os.kill(replica.process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(replica.process.pid, signal.SIGCONT)


def connections_to(redis):
    return redis.client.info("stats")["total_connections_received"]


def sender(server):
    queue = server.queue()
    return lambda: server.http.post(f"/api/v1/send/{queue}", content="x", timeout=10).status_code


@contextmanager
def stalled(server, send, replica, earlier):
    """A send is held up by this replica until the block mends it. `earlier` is a log position."""
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send)
        wait_until(lambda: sending.done() or "replication.stalled" in server.log()[earlier:], 10)
        assert not sending.done()
        assert f"replica at 127.0.0.1:{replica.port}, which" in server.log()[earlier:]
        yield
        assert sending.result() == 201
    assert server.log()[earlier:].count("replication.resumed") == 1


def test_a_replica_that_is_still_syncing_does_not_hold_sends_up(group, make_server):
    group.primary.client.set("slow", "to copy")
    group.primary.client.config_set("rdb-key-save-delay", 100_000_000)  # microseconds a key
    group.add_replica(link="err")
    send = sender(make_server(WAYPOST_REDIS_URL=group.url).start())
    assert send() == 201
    assert group.primary.client.info("replication")["slave0"]["state"] != "online"


def test_a_minority_of_sentinels_cannot_excuse_a_replica(make_server, tmp_path):
    """It may be cut off with the primary, while the other two promote that very replica."""
    with WatchedPrimary(tmp_path, down_after_ms=300) as group:
        replica = group.add_replica()
        absent = ",".join(f"127.0.0.1:{free_port()}" for _ in range(2))
        server = make_server(WAYPOST_REDIS_URL=group.url.replace("//", f"//{absent},")).start()
        send = sender(server)
        replica.kill()
        wait_until(lambda: group.sentinel.client.sentinel_slaves(SERVICE)[0]["is_sdown"])
        with stalled(server, send, replica, 0):
            asked = connections_to(group.sentinel)
            wait_until(lambda: connections_to(group.sentinel) > asked + 3)
            assert "replication.resumed" not in server.log()
            replica.start()


def test_a_replica_with_priority_0_is_not_awaited_and_stands_in_for_no_other(group, make_server):
    promotable, never = group.add_replica(), group.add_replica("replica-priority 0")
    server = make_server(WAYPOST_REDIS_URL=group.url).start()
    send = sender(server)
    with frozen(never):
        assert send() == 201
    earlier = len(server.log())
    with frozen(promotable), stalled(server, send, promotable, earlier):
        os.kill(promotable.process.pid, signal.SIGCONT)

    # Cut off from the primary, it is still the one that Sentinel would promote.
    earlier = len(server.log())
    promotable.client.config_set("masterauth", "wrong", "masteruser", "nobody")
    promotable.client.client_kill_filter(_type="master")
    group.wait_for_link(promotable, "err")
    with stalled(server, send, promotable, earlier):
        promotable.client.config_set("masterauth", "", "masteruser", "")


def replica(address, link="ok", down_ms=0, **fields):
    row = {
        "ip": address,
        "port": "6379",
        "runid": "r",
        "flags": "slave",
        "role-reported": "slave",
        "master-link-status": link,
        "master-link-down-time": str(down_ms),
        "slave-priority": "100",
        "down-after-milliseconds": "1000",
        **{name.replace("_", "-"): value for name, value in fields.items()},
    }
    return Replica.from_sentinel(row, primary_down_ms=0)


A, B = replica("a"), replica("b")
NEVER_LINKED = {"link": "err", "down_ms": -1000}


@pytest.mark.parametrize(
    ("views", "awaited"),
    [
        pytest.param([[A, B], [A, replica("b", flags="s_down,slave")]], "a", id="down"),
        pytest.param([[A, replica("b", role_reported="master")]], "a", id="a deposed primary"),
        pytest.param([[A, B], [A, replica("b", "err", 2000)]], "a", id="behind an equal"),
        pytest.param([[A, B], [A, replica("b", "err", slave_priority="1")]], "ab", id="preferred"),
        pytest.param([[A], [replica("a", **NEVER_LINKED)]], "a", id="the only one, restarted"),
        pytest.param([[A], [replica("a", "err", 11_000)]], "", id="cut off for too long"),
        pytest.param([[replica("a", "err", 2000)]], "a", id="cut off before the node started"),
        pytest.param([[], [replica("a", "err", runid="")]], "a", id="not yet examined"),
        pytest.param(
            [[], [replica("a", "err", runid="")], [replica("a", **NEVER_LINKED)]], "", id="new"
        ),
        pytest.param(
            [[A], [replica("a", flags="s_down")], [replica("a", "err")]], "", id="back, and stale"
        ),
    ],
)
def test_which_replicas_are_awaited(views, awaited):
    replicas = Replicas()
    for view in views:
        replicas.update(view)
    assert replicas.awaited == {f"{host}:6379" for host in awaited}


@pytest.mark.parametrize(("known_as", "is_taken"), [("redis-2", True), ("10.0.0.3", False)])
def test_a_replica_is_recognised_by_its_host_name_but_not_for_a_stranger(known_as, is_taken):
    replicas = Replicas()
    replicas.update([replica(known_as)])
    info = {"connected_slaves": "1", "slave0": "ip=10.0.0.2,port=6379,state=online,offset=9,lag=0"}
    assert replicas.lacking(0, info)
    assert (not replicas.lacking(1, info)) == is_taken
