"""Primaries that go away, fail over, or hand their slots on, under a running server."""

import itertools
import re
import threading
from collections import Counter
from contextlib import closing, contextmanager

import pytest

from tests.cluster.placed import made_on, shard_of
from tests.console.driving import address_of, http_session, status
from tests.faults.rigs import frozen
from tests.server.test_backup import findings
from tests.server.test_redis_logins import run_a_job_in_celery
from tests.support.clients import bodies, in_thread, still_running, take
from tests.support.waiting import wait_until
from waypost import Queue, Topic


def over_rest(server, queue, body):
    assert server.http.post(f"/api/v1/send/{queue}", content=body).status_code == 201
    leased = server.api("POST", f"receive/{queue}")
    server.api("POST", f"leases/{leased['receipt']}/ack")


@contextmanager
def traffic(client, queues):
    """Numbered commits to all the queues, each of which must then have every one once, in order."""
    session, is_over = client.session("transacted"), threading.Event()
    sent = itertools.count()
    progress = [0]

    def send():
        while not is_over.is_set():
            number = next(sent)
            for queue in queues:
                session.send(Queue(queue), number)
            session.commit()
            progress[0] = number + 1

    def goes_on():
        reached = progress[0]
        wait_until(lambda: sending.done() or progress[0] > reached + 5, 60)

    sending = in_thread(send)
    try:
        goes_on()
        yield goes_on
        goes_on()
    finally:
        is_over.set()
    sending.result(60)
    for queue in queues:
        with client.session().consumer(Queue(queue)) as consumer:
            assert bodies(take(consumer, progress[0])) == list(range(progress[0]))
            assert consumer.receive(timeout=0) is None


def test_the_message_path_writes_only_to_its_own_shard(cluster, server_on, client_of):
    server = server_on(cluster)
    queue, topic = made_on(server, [4]), made_on(server, [4], server.topic)
    session = client_of(server).session()
    consumers = [session.consumer(Topic(topic)), session.consumer(Queue(server.queue()))]
    durable = {"subscription": "all", "client_id": "rest"}
    assert server.api("POST", f"receive/{topic}", **durable) is None
    logs = [next(each.folder.glob("appendonlydir/*.incr.aof")) for each in cluster.servers]
    starts = [log.stat().st_size for log in logs]

    over_rest(server, queue, "a")
    assert server.api("POST", f"receive/{queue}") is None
    session.send(Topic(topic), "b")
    assert take(consumers[0]).body == "b"
    leased = server.api("POST", f"receive/{topic}", **durable)
    server.api("POST", f"leases/{leased['receipt']}/ack")
    session.send(Queue(queue), "c")
    with session.consumer(Queue(queue)) as consumer:
        assert take(consumer).body == "c"

    written = b"".join(log.read_bytes()[start:] for log, start in zip(logs, starts, strict=True))
    keys = set(re.findall(rb"waypost:\{[^}]*\}:[\w:-]+", written))
    own = cluster.keys(4).prefix.encode()
    # Every node renews its lease on every shard once a second, whatever its clients do.
    assert {key.rpartition(b":")[2] for key in keys if not key.startswith(own)} <= {
        b"nodes",
        b"state",
    }
    assert own + b"leases" in keys


@pytest.mark.parametrize("is_home", [True, False], ids=["home", "other"])
def test_while_a_primary_is_away_the_others_go_on(
    make_cluster, server_on, client_of, is_home, request
):
    cluster = make_cluster()
    server = server_on(cluster)
    client, victim = client_of(server), cluster.primary_of(0 if is_home else 4)
    gone = cluster.shards_on(victim)
    others = set(range(12)) - set(gone)
    stuck, topic = made_on(server, gone), made_on(server, others, server.topic)
    first, second = made_on(server, others), made_on(server, others, max_deliveries=1)
    dead = made_on(server, others)
    server.api("PATCH", f"queues/{second}", {"dead_letter_queue": dead})
    burying = {"expiry_queue": stuck, "dead_letter_queue": stuck, "max_deliveries": 1}
    feeder = made_on(server, others, **burying)
    session, waiting = client.session(), client.session(reconnect_timeout=0)
    subscriber = session.consumer(Topic(topic))
    waiting.send(Queue(stuck), "before")

    victim.kill()
    request.addfinalizer(server.kill)  # or a failure would leave the client waiting to close
    sending = in_thread(waiting.send, Queue(stuck), "during")
    session.send(Topic(topic), "news")
    assert take(subscriber).body == "news"
    over_rest(server, first, "a")
    newcomer = client.session("transacted")
    newcomer.send(Queue(first), "delayed", delay=0.05)
    newcomer.send(Queue(second), "poison")
    newcomer.commit()
    take(newcomer.consumer(Queue(second)))
    newcomer.rollback()
    assert take(session.consumer(Queue(first))).body == "delayed"
    assert take(session.consumer(Queue(dead))).body == "poison"
    # What has to go to the missing shard holds up nothing else in its own queue.
    session.send(Queue(feeder), "leased")
    assert server.api("POST", f"receive/{feeder}", lease=1)
    session.send(Queue(feeder), "expired", ttl=0.05)
    session.send(Queue(feeder), "due", delay=0.3)
    wait_until(lambda: not status(server, feeder)["delayed"])
    assert server.api("POST", f"repair/{feeder}", {"action": "copy", "to": first})["changed"]
    assert still_running(sending)

    assert server.is_ready()
    health = server.api("GET", "health")["storage"]["shards"]
    assert [each["number"] for each in health if each["trouble"]] == gone
    depths = {row["name"]: row["depth"] for row in server.api("GET", "status")}
    assert (depths[stuck], depths[dead]) == (None, 0)
    metrics = server.http.get("/metrics").text
    assert len(re.findall(r"waypost_shard_up\{.*\} 0.0", metrics)) == len(gone)
    assert (f'"{first}"' in metrics, f'"{stuck}"' in metrics) == (True, False)
    with closing(http_session(server)) as console:
        home = console.get("/").text
        assert "4 are away" in home
        assert "shard away" in home
        page = address_of(console, stuck)
        assert "Its shard of the store is away" in console.get(page + "settings/").text
        assert "of the store is away" in console.get(page).text
    by_shards = {name: row for name, row in findings(server)[1].items() if "Shards" in name}
    assert by_shards.pop(f"Shards {', '.join(map(str, gone))}")["result"] == "fail"
    assert [row["result"] for row in by_shards.values()] == ["warn"] * 2  # of no maxmemory

    victim.start()
    sending.result(30)
    arrived = bodies(take(session.consumer(Queue(stuck)), 4))
    assert (arrived[0], set(arrived[1:])) == ("before", {"during", "expired", "leased"})
    assert "Restarting the engine" not in server.log()


def test_a_frozen_primary_holds_up_only_its_own(make_cluster, server_on, client_of):
    cluster = make_cluster()
    server = server_on(cluster)
    queue = made_on(server, set(range(12)) - set(cluster.shards_on(cluster.primary_of(0))))
    with frozen(cluster.primary_of(0).process.pid):
        over_rest(server, queue, "a")
        session = client_of(server).session()
        session.send(Queue(queue), "b")
        assert take(session.consumer(Queue(queue))).body == "b"


def test_a_node_starts_without_a_primary_and_refuses_its_work_after_a_time(make_cluster, server_on):
    cluster = make_cluster()
    server = server_on(cluster)
    victim = cluster.primary_of(4)
    stuck, flowing = made_on(server, cluster.shards_on(victim)), made_on(server, [0])
    server.http.post(f"/api/v1/send/{stuck}", content="kept")
    server.kill()
    victim.kill()
    server.env["OUTAGE_SECONDS"] = "1"
    server.start()
    over_rest(server, flowing, "a")
    for path in ("send", "receive", "purge"):
        answer = server.http.post(f"/api/v1/{path}/{stuck}", json={})
        assert (answer.status_code, "of the store is away" in answer.text) == (503, True), path
    assert server.http.get(f"/api/v1/status/{stuck}").status_code == 503
    victim.start()
    wait_until(lambda: server.http.get(f"/api/v1/status/{stuck}").is_success)
    assert status(server, stuck)["depth"] == 1


def test_commits_go_on_through_resharding_and_a_failover(make_cluster, server_on, client_of):
    cluster = make_cluster(replicas=1)
    server = server_on(cluster)
    queues = [server.queue() for _ in range(3)]
    assert [shard_of(server, queue) for queue in queues] == [0, 2, 6]
    assert server.api("GET", "health")["storage"]["replicas"] == 1
    with traffic(client_of(server), queues) as goes_on:
        for shard, beside in ((0, 2), (2, 6)):
            was = len(server.log())
            cluster.reshard(
                shard,
                cluster.primary_of(beside),
                lambda was=was: wait_until(lambda: "Reconnecting to shard" in server.log()[was:]),
            )
            goes_on()
        run_a_job_in_celery(server)
        cluster.primary_of(0).kill()
    run_a_job_in_celery(server)
    assert "Restarting the engine" not in server.log()


def test_a_new_primary_takes_shards_over_and_gets_the_new_destinations(
    make_cluster, server_on, client_of
):
    cluster = make_cluster()
    server = server_on(cluster)
    queues = [server.queue(shard_key=f"hot{number}") for number in range(12)]
    with traffic(client_of(server), queues[:6]):
        added = cluster.add_primary()
        for shard in (0, 2, 6):
            cluster.reshard(shard, added)
    assert len(cluster.shards_on(added)) == 3
    wait_until(
        lambda: (
            sum(
                s["primary"] == added.address
                for s in server.api("GET", "health")["storage"]["shards"]
            )
            == 3
        )
    )
    assert (
        Counter(cluster.primary_of(shard_of(server, server.queue())) for _ in range(8))[added] == 2
    )


def test_a_write_waits_for_a_replica_until_the_cluster_has_failed_it(make_cluster, server_on):
    cluster = make_cluster(replicas=1, cluster_node_timeout=60_000)
    server = server_on(cluster)
    queue, primary = made_on(server, [2]), cluster.primary_of(2)
    elsewhere, port = made_on(server, [0]), primary.client.info("replication")["slave0"]["port"]
    [replica] = [each for each in cluster.servers if each.port == port]
    replica.kill()
    sending = in_thread(server.http.post, f"/api/v1/send/{queue}", content="x")
    wait_until(lambda: f"replica at {replica.address}, which" in server.log())
    over_rest(server, elsewhere, "x")
    assert still_running(sending)
    for each in cluster.servers:
        if each is not replica:
            each.client.config_set("cluster-node-timeout", 500)
    assert sending.result(30).status_code == 201
