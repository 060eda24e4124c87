"""`waypost move-store`: from one Redis to a cluster, with all that it holds."""

from tests.cluster.placed import shard_of
from tests.console.driving import bodies as waiting
from tests.console.driving import status
from tests.spool import backlog
from tests.support import stored
from tests.support.clients import bodies, drain, take
from tests.support.waiting import wait_until
from tests.timeline.tracing import events, trace
from waypost import Queue, Topic, Xid

LARGE = "x" * 50_000
XID = Xid(1, b"in doubt")
_FIGURES = ("name", "depth", "delayed", "bytes", "sent", "acknowledged", "dead")


def move(server, cluster, *options):
    return server.cli("move-store", "--to", cluster.url, *options, check=False)


def figures(server):
    rows = server.api("GET", "status") + server.api("GET", "subscriptions")
    return [[row[name] for name in _FIGURES] for row in rows]


def furnish(server, client):
    for name in ("deep", "plain", "held", "trashed", "late", "xa"):
        server.queue(name)
    server.queue("pay", shard_key="money"), server.queue("refund", shard_key="money")
    server.topic("news.a", retain_count=10), server.topic("news.b"), server.topic("quiet")
    session = client.session("individual", client_id="app")
    for name, topic in (("a", "news.a"), ("b", "news.b"), ("all", "news.>"), ("too", "news.>")):
        session.consumer(Topic(topic), subscription=name).close()
    session.send(Topic("quiet"), "x", correlation_id="early")
    for _ in range(3):  # enough keys to fill a volume of the timeline
        session.send_batch(Topic("quiet"), [""] * 1000, correlation_id="c" * 200)
    backlog.send(session, Queue("deep,plain"), range(6000))
    wait_until(lambda: status(server, "deep")["spooled_bytes"])
    for topic in ("news.a", "news.b"):
        session.send_batch(Topic(topic), [f"{topic} 1", f"{topic} 2"])
        session.send(Topic(topic), LARGE)
    session.send(Queue("pay,refund"), LARGE, properties={"_AMQ_DUPL_ID": "once"})
    session.send(Queue("late"), "later", delay=3600, correlation_id="recent")
    session.send_batch(Queue("trashed"), ["t1", "t2"])
    purge = server.api("POST", "purge/trashed", {"wait": 30})
    session.send_batch(Queue("held"), ["leased", "in hand", "for xa"])
    lease = server.api("POST", "receive/held", lease=600)
    take(session.consumer(Queue("held"), prefetch=0))
    branch = client.session("xa")
    branch.xa.start(XID)
    take(branch.consumer(Queue("held"), prefetch=0))
    branch.send(Queue("xa"), "prepared")
    branch.xa.end(XID)
    branch.xa.prepare(XID)
    return purge["id"], lease["receipt"]


def test_an_embedded_installation_moves_whole(cluster, make_server, client_of, tmp_path):
    server = make_server(WAYPOST_REDIS_MAXMEMORY="24mb", WAYPOST_TIMELINE_MAX_BYTES="3mb").start()
    purge, receipt = furnish(server, client := client_of(server))
    before = figures(server)
    wait_until(lambda: [*server.data_dir.glob("spool/*.timeline")])
    assert "Another Waypost" in move(server, cluster).stderr
    server.stop()
    client.close()

    cluster.primary_of(2).client.config_set("maxmemory", 1)
    assert "the old Redis is as it was" in move(server, cluster).stderr
    cluster.primary_of(2).client.config_set("maxmemory", 0)
    moved = move(server, cluster, "--spool", tmp_path / "shared")
    assert "Moved 12,027 messages" in moved.stdout, moved
    assert "moved to a cluster" in server.refusal()
    assert "moved to a cluster already" in move(server, cluster).stderr

    server.env |= {"WAYPOST_REDIS_URL": cluster.url, "WAYPOST_SPOOL_URL": str(tmp_path / "shared")}
    del server.env["WAYPOST_TIMELINE_MAX_BYTES"]  # The home shard has only its share of that.
    server.start()
    assert figures(server) == before
    assert events(trace(server, "early")["steps"]) == "sent unrouted"
    assert events(trace(server, "recent")["steps"]) == "sent routed"
    shards = {row["name"]: row["shard"] for row in server.api("GET", "status")}
    assert shards["pay"] == shards["refund"]
    assert len(set(map(cluster.primary_of, shards.values()))) == 3
    assert shard_of(server, server.queue(shard_key="money")) == shards["pay"]

    client = client_of(server)
    session = client.session(client_id="app")
    for name in ("deep", "plain"):
        assert backlog.receive(session.consumer(Queue(name)), 6000) == list(range(6000))
    session.send(Queue("pay"), "again", properties={"_AMQ_DUPL_ID": "once"})
    assert [drain(session.consumer(Queue(name))) for name in ("pay", "refund")] == [[LARGE]] * 2
    its = {name: [f"{name} 1", f"{name} 2", LARGE] for name in ("news.a", "news.b")}
    session.send(Topic("news.b"), "new")
    its["news.b"].append("new")
    its["news.>"] = its["news.a"] + its["news.b"]
    for name, topic in (("a", "news.a"), ("b", "news.b"), ("all", "news.>"), ("too", "news.>")):
        assert drain(session.consumer(Topic(topic), subscription=name)) == its[topic]
    assert drain(session.consumer(Topic("news.a"), replay=True)) == its["news.a"]
    server.api("POST", f"jobs/{purge}/undo")
    assert bodies(take(session.consumer(Queue("trashed")), 2)) == ["t1", "t2"]
    server.api("POST", f"leases/{receipt}/ack")
    client.session("xa").xa.commit(XID)
    assert drain(session.consumer(Queue("xa"))) == ["prepared"]
    returned = take(session.consumer(Queue("held")))
    assert (returned.body, returned.redelivered) == ("in hand", True)
    assert waiting(server, "late") == ["later"]

    server.api("PATCH", "topics/news.a", {"retain_count": 0})
    client.close()
    stores = cluster.stores()
    wait_until(lambda: not any(store.xlen(keys.blobs) for store, keys in stores))
    assert sum(stored.depth(*store) for store in stores) == 1
    wait_until(lambda: not backlog.segments(tmp_path / "shared"))


def test_what_is_lent_moves_too(cluster, make_server, client_of, tmp_path):
    server = make_server(TINY_SPOOL=1).start()
    topic, client = Topic(server.topic("news.a")), client_of(server)
    session = client.session("individual", client_id="app")
    subscribed = {"one": topic, "wild": Topic("news.>")}
    for name, its in subscribed.items():
        session.consumer(its, subscription=name).close()
    backlog.send(session, topic, range(2000))
    backlog.lend(server, session.consumer(topic, subscription="one", prefetch=10))
    client.close()
    server.stop()
    assert "Moved 4,000 messages" in move(server, cluster, "--spool", tmp_path / "shared").stdout
    assert any(store.exists(keys.loans) for store, keys in cluster.stores())

    server.env |= {"WAYPOST_REDIS_URL": cluster.url, "WAYPOST_SPOOL_URL": str(tmp_path / "shared")}
    session = client_of(server.start()).session(client_id="app")
    for name, its in subscribed.items():
        with session.consumer(its, subscription=name) as consumer:
            assert backlog.receive(consumer, 2000) == list(range(2000))
    wait_until(lambda: not backlog.segments(tmp_path / "shared"))


def test_running_nodes_and_a_cluster_in_use_stop_a_move(cluster, make_server, make_redis):
    old = make_redis()
    server = make_server(WAYPOST_REDIS_URL=old.url).start()
    server.http.post(f"/api/v1/send/{(queue := server.queue())}", content="kept")
    assert "still running" in move(server, cluster).stderr
    assert status(server, queue)["depth"] == 1
    server.stop()
    assert "starts with cluster://" in server.cli("move-store", "--to", old.url, check=False).stderr
    assert move(server, cluster).returncode == 0
    old.client.hdel("waypost:{0}:state", "moving")  # to go back, as the manual says
    server.start().http.post(f"/api/v1/send/{queue}", content="later")
    server.stop()
    assert "Moved 2 messages" in move(server, cluster).stdout
    old.client.hdel("waypost:{0}:state", "moving")
    server.env["WAYPOST_REDIS_URL"] = cluster.url
    assert status(server.start(), queue)["depth"] == 2
    server.stop()
    server.env["WAYPOST_REDIS_URL"] = old.url
    assert "holds a Waypost installation already" in move(server, cluster).stderr
