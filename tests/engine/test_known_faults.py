"""Faults that users have met in other brokers. tests/client has those of the client itself."""

import threading
from urllib.parse import quote

import pytest

import waypost
from messaging.store.writer import LEASE_MS
from tests.support import stored
from tests.support.clients import Inbox, bodies, drain, in_thread, take
from tests.support.naming import free_port
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until
from waypost import Queue, Topic


def numbered(count, start=0):
    return [str(number) for number in range(start, start + count)]


def status(server, queue):
    return server.api("GET", f"status/{queue.name}")


def test_time_alone_takes_nothing_away(server, client):
    """An idle listener stays connected; a long delay or a long hold repeats nothing (ACK-14)."""
    idle, slow = Queue(server.queue()), Queue(server.queue())
    beyond_any_lease = LEASE_MS / 1000 + 2
    proxy, heard = client.proxy(), Inbox()
    client.session(via=proxy).consumer(idle).listen(heard.put)
    session = client.session("individual")
    first = session.consumer(slow, prefetch=0)
    session.send(slow, "held")
    held = take(first)
    second = client.session().consumer(slow)
    session.send(slow, "delayed", delay=beyond_any_lease)

    delayed = second.receive(timeout=beyond_any_lease + 30)
    held.acknowledge()
    session.send(idle, "at last")

    assert (delayed.body, delayed.delivery_count) == ("delayed", 1)
    assert drain(first) == drain(second) == []
    assert heard.take().body == "at last"
    assert proxy.accepted == 1


@pytest.mark.parametrize("persistent", [True, False])
def test_a_slow_subscriber_has_no_gap_while_others_come_and_go(server, client, persistent):
    """EXT-20: it falls further behind than the node will buffer."""
    topic, over = Topic(server.topic()), threading.Event()
    slow = client.session().consumer(topic, prefetch=10)

    def come_and_go():
        while not over.is_set():
            with client.connect() as connection:
                connection.session().consumer(topic).receive(timeout=0.01)

    others = [in_thread(come_and_go) for _ in range(3)]
    session, sent = client.session(), [text.ljust(2000) for text in numbered(5000)]
    try:
        for start in range(0, 5000, 50):
            session.send_batch(topic, sent[start : start + 50], persistent=persistent)
    finally:
        over.set()
    assert [other.result() for other in others] == [None] * 3
    assert bodies(take(slow, 5000)) == sent


@pytest.fixture
def proxied(make_server, make_redis):
    """A server whose link to Redis can be cut."""
    redis = make_redis()
    proxy = Proxy(redis.port)
    yield make_server(WAYPOST_REDIS_URL=f"redis://127.0.0.1:{proxy.port}/0").start(), redis, proxy
    proxy.close()


def test_trouble_with_redis_loses_and_doubles_nothing(proxied, client_of):
    """EXT-23: cuts, a restart, and the lost reply to a send and to a commit."""
    server, redis, proxy = proxied
    client, queue, node = client_of(server), Queue(server.queue()), server.pid("node")
    clients_link = client.proxy()
    connection = client.connect(via=clients_link)
    session, transacted = connection.session(), connection.session("transacted")
    session.send_batch(queue, numbered(10))
    session.send(queue, "delayed", delay=2)
    transacted.send(queue, "committed")

    for action, marker in (
        (lambda: session.send(queue, "sent"), b"sent"),
        (transacted.commit, b"committed"),
    ):
        depth = stored.depth(redis.client)
        proxy.swallow_answer_to(marker)
        running = in_thread(action)
        wait_until(lambda depth=depth: stored.depth(redis.client) > depth)
        assert not running.done()
        proxy.cut()
        running.result(30)
    proxy.cut()
    redis.restart()

    assert sorted(bodies(take(consumer := session.consumer(queue), 13))) == sorted(
        [*numbered(10), "delayed", "sent", "committed"]
    )
    assert drain(consumer) == []
    assert (server.pid("node"), clients_link.accepted) == (node, 1)


def test_a_purge_leaves_held_messages_with_their_consumer(server, client):
    """They return, flagged, if the consumer dies."""
    queue, proxy = Queue(server.queue()), client.proxy()
    session = client.session()
    session.send_batch(queue, numbered(10))
    doomed = client.session("client", via=proxy, reconnect_timeout=0).consumer(queue, prefetch=0)
    take(doomed, 3)

    assert server.api("POST", f"purge/{queue.name}")["changed"] == 7
    proxy.cut()
    wait_until(lambda: status(server, queue)["ready"] == 3)
    session.send(queue, "one more")

    got = [(m.body, m.redelivered) for m in take(session.consumer(queue), 4)]
    assert got == [("0", True), ("1", True), ("2", True), ("one more", False)]
    wait_until(lambda: [status(server, queue)[key] for key in ("depth", "bytes")] == [0, 0])


def test_a_full_broker_refuses_sends_and_can_be_emptied(spoolless, client_of):
    server = spoolless("24mb")
    session, queue = client_of(server).session("client"), Queue(server.queue())
    confirmed = 0

    def fill():
        nonlocal confirmed
        for _ in range(1000):
            session.send(queue, bytes(100_000))
            confirmed += 1

    with pytest.raises(waypost.ResourceAllocation, match="broker is full"):
        fill()
    assert status(server, queue)["depth"] == confirmed > 100
    redis = stored.client_of(server)
    redis.config_set("maxmemory", "10mb")  # now Redis itself refuses ordinary writes too

    with session.consumer(queue, prefetch=0) as consumer:
        take(consumer).acknowledge()
    assert "broker is full" in str(server.api("GET", "health"))
    assert server.api("POST", f"purge/{queue.name}", for_good=True)["changed"] == confirmed - 1
    assert redis.info()["evicted_keys"] == 0

    def takes_sends():
        try:
            return session.send(queue, "again")
        except waypost.ResourceAllocation:
            return None

    wait_until(takes_sends)


def test_ten_thousand_at_once_hold_up_no_other_queue(server, client):
    """In one transaction, then due at one moment, then in flight when their consumer dies."""
    queue, other, over = Queue(server.queue()), Queue(server.queue()), threading.Event()
    answers = []

    def keep_asking():
        session = client.session()
        consumer = session.consumer(other)
        while not over.is_set():
            session.send(other, "ping")
            answers.append(take(consumer))

    asking, sent = in_thread(keep_asking), numbered(10_000)
    try:
        transacted = client.session("transacted")
        transacted.send_batch(queue, sent, delay=1)
        transacted.commit()
        before, proxy = len(answers), client.proxy()
        doomed = client.session("client", via=proxy, reconnect_timeout=0)
        assert bodies(take(doomed.consumer(queue), 10_000)) == sent
        proxy.cut()
        wait_until(lambda: status(server, queue)["ready"] == 10_000)
        again = take(client.session("dups_ok").consumer(queue), 10_000)
    finally:
        over.set()
    asking.result()
    assert len(answers) > before
    assert bodies(again) == sent
    assert {message.delivery_count for message in again} == {2}


def test_a_selector_passes_over_each_message_once(make_server, client_of):
    """QUEUE-2"""
    server = make_server().start()
    session, queue = client_of(server).session(), Queue(server.queue())
    session.send_batch(queue, numbered(5000), properties={"colour": "red"})
    session.send(queue, "blue", properties={"colour": "blue"})
    blue = session.consumer(queue, selector="colour = 'blue'")
    redis, _ = stored.store_of(server, queue.name)
    assert take(blue).body == "blue"

    read_before = redis.info()["total_net_output_bytes"]
    for _ in range(5):
        session.send(queue, "blue", properties={"colour": "blue"})
        assert take(blue).body == "blue"
    assert redis.info()["total_net_output_bytes"] - read_before < 5000 * 26  # their tickets alone

    reds = take(session.consumer(queue), 5000)
    assert [(m.body, m.delivery_count) for m in reds] == [(body, 1) for body in numbered(5000)]


def test_only_the_message_that_kills_its_consumer_is_dead_lettered(server, client):
    """ACK-13"""
    queue = Queue(server.queue())
    session = client.session()
    session.send_batch(queue, ["poison", *numbered(9)])
    for attempt in range(1, 8):
        proxy = client.proxy()
        doomed = client.session("client", via=proxy, reconnect_timeout=0)
        message = take(doomed.consumer(queue, prefetch=10))
        assert (message.body, message.delivery_count) == ("poison", attempt)
        list(doomed.browse(queue))  # a round trip: the server has all that the client wrote
        proxy.cut()
        wait_until(lambda: status(server, queue)["consumers"] == 0)

    assert bodies(session.browse(Queue(f"DLQ.{queue.name}"))) == ["poison"]
    rest = take(session.consumer(queue), 9)
    assert [(m.body, m.delivery_count) for m in rest] == [(body, 2) for body in numbered(9)]


def test_every_send_that_returned_survives_sigkill_of_everything(make_server, client_of):
    """QUEUE-5"""
    server = make_server().start()
    client, queue, confirmed = client_of(server), Queue(server.queue()), []
    session = client.session(reconnect_timeout=0)

    def send_until_killed():
        for body in numbered(1_000_000):
            session.send(queue, body)
            confirmed.append(body)

    sending = in_thread(send_until_killed)
    wait_until(lambda: len(confirmed) >= 1000, 120)
    server.restart()

    assert isinstance(sending.exception(), waypost.ConnectionLost)
    found = bodies(client.session().browse(queue))
    assert found in (confirmed, [*confirmed, str(len(confirmed))])


def test_a_late_acknowledgement_cannot_settle_anothers_delivery(server, client):
    """ACK-14"""
    queue, proxy = Queue(server.queue()), client.proxy()
    first = client.session("client", via=proxy)
    first.send(queue, "contested")
    lost = take(first.consumer(queue, prefetch=0))
    second = client.session("client").consumer(queue)
    proxy.cut()
    taken = take(second)
    first.send(queue, "back again")

    with pytest.raises(waypost.IllegalState, match="redelivered"):
        lost.acknowledge()
    assert status(server, queue)["depth"] == 2
    taken.acknowledge()
    assert status(server, queue)["depth"] == 1


def test_an_acknowledgement_after_an_operators_release_is_refused(server, client):
    """ACK-14"""
    queue, session = Queue(server.queue()), client.session("client")
    session.send(queue, "contested")
    lost = take(session.consumer(queue, prefetch=0))
    server.api("POST", f"repair/{queue.name}", {"action": "release"})
    taken = take(client.session("client").consumer(queue))

    with pytest.raises(waypost.IllegalState, match="taken back"):
        lost.acknowledge()
    assert (taken.redelivered, status(server, queue)["held"]) == (True, 1)


def test_odd_names_do_not_collide(server, client):
    names = ["jms/a.b", "a:b", "a+b #%2F", "{x}", "заказы", "n" * 150, "a", "a:b:ready"]
    session = client.session()
    for name in names:
        server.queue(name)
        session.send(name, name)
    assert [bodies(session.browse(name)) for name in names] == [[name] for name in names]
    for done, name in enumerate(names, 1):
        server.api("POST", f"purge/{quote(name)}")
        assert [len(list(session.browse(n))) for n in names] == [0] * done + [1] * (8 - done)


def test_three_failed_lookups_give_three_errors(server, client):
    """NAME-2, NAME-14"""
    queue, before = server.queue(), server.api("GET", "names/")
    with client.context() as names:
        with pytest.raises(waypost.NameNotFound):
            names.lookup("A/B")
        with pytest.raises(waypost.NotContext):
            names.lookup(f"{queue}/child")
    with pytest.raises(waypost.ConnectionLost):
        waypost.InitialContext(f"http://127.0.0.1:{free_port()}", token="any").lookup(queue)
    assert server.api("GET", "names/") == before
