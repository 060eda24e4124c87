"""Unlucky timing and unusual frames lose nothing, double nothing and strand nothing."""

import msgspec

import waypost
from messaging.store import keys
from tests.engine.raw import Raw, a_send, envelope
from tests.support import stored
from tests.support.clients import bodies, drain, take
from tests.support.naming import unique
from waypost import Queue, Topic
from waypost.wire import frames
from waypost.wire.framing import pack


def test_a_send_that_found_no_room_is_never_taken_for_another(server, client):
    full, other = Queue(server.queue(max_depth=1, when_full="fail")), Queue(server.queue())
    session = client.session()
    session.send(full, "first")
    session.consumer(full, prefetch=0)
    with Raw(server) as raw:
        raw.send(
            *(
                frames.Send(n, 1, [envelope(q, q.name.encode())])
                for n, q in enumerate([full, other])
            )
        )
        assert {type(raw.read()), type(raw.read())} == {frames.Confirmed, frames.Refused}
    assert take(session.consumer(other)).body == other.name.encode()


def test_a_commit_that_was_reported_as_rolled_back_stays_so(server, client):
    """TX-5: it was waiting for room when its connection was lost."""
    source, full, name = Queue(server.queue()), Queue(server.queue(max_depth=1)), unique()
    session = client.session()
    session.send(full, "first")
    session.send(source, "input")
    with Raw(server, name=name) as raw:
        tag = raw.receive_one(source)
        raw.send(frames.Send(1, 1, [envelope(full)], True, [tag]))
        raw.ask(frames.Check(2, full))
    with Raw(server, name=name) as raw:
        assert raw.ask(frames.Send(1, 1, [], True, void=True)).code == "TransactionRolledBack"
        raw.ask(frames.Close(1))

    assert take(session.consumer(source)).body == "input"
    consumer = session.consumer(full)
    assert take(consumer).body == "first"
    assert consumer.receive(timeout=0.3) is None


def test_each_repeat_gets_its_first_outcome_until_that_is_forgotten(server):
    """EXT-23. Refusals are remembered in runs, and only the latest hundred runs."""
    queue, name, count = Queue(server.queue()), unique(), 450
    sends = [a_send(queue, n, priority=4 if n % 3 == 0 else 99) for n in range(1, count + 1)]

    def answers():
        with Raw(server, name=name) as raw:
            raw.write(b"".join(sends))
            codes = {}
            while (frame := raw.read()).sequence < count:
                codes[frame.sequence] = getattr(frame, "code", None)
        return [codes.get(n) for n in range(1, count + 1)]

    first = answers()
    assert first == ["IllegalArgument", "IllegalArgument", None] * 150
    assert answers() == ["ConnectionLost"] * 152 + first[152:]
    assert server.api("GET", f"status/{queue.name}")["depth"] == 150


def test_receipts_of_a_repeated_send_or_a_duplicate_branch_return(server, client):
    queue, xid = Queue(server.queue()), frames.Xid(1, unique().encode())
    with Raw(server) as raw:
        raw.ask(frames.Xa(1, "start", xid))
        raw.ask(frames.Xa(2, "end", xid, [envelope(queue)]))
        raw.ask(frames.Xa(3, "prepare", xid))
        raw.ask(frames.Close(4))
    with Raw(server) as raw:
        raw.ask(frames.Send(1, 1, [envelope(queue, b"kept")]))
        tag = raw.receive_one(queue)
        raw.ask(frames.Send(1, 1, [], True, [tag]))
        raw.send(frames.Xa(2, "start", xid), frames.Xa(3, "end", xid, [], [tag]))
        assert "XADuplicateBranch" in {getattr(raw.read(), "code", None) for _ in range(2)}
        raw.ask(frames.Xa(4, "rollback", xid))
    assert take(client.session().consumer(queue)).body == b"kept"


def test_a_prepared_send_follows_a_rename(server, client):
    """XA-7"""
    old, new, xid = server.queue(), unique(), waypost.Xid(1, unique().encode())
    session = client.session("xa")
    session.xa.start(xid)
    session.send(Queue(old), "prepared")
    session.xa.end(xid)
    session.xa.prepare(xid)
    server.api("PATCH", f"queues/{old}", {"name": new})
    session.xa.commit(xid)
    assert bodies(client.session().browse(Queue(new))) == ["prepared"]


def test_a_subscription_by_name_outlives_its_owners_password(server, client):
    """TOPIC-3"""
    name, login = server.topic(), server.login("application")
    options = {"subscription": unique(), "shared": True}
    with client.connect(user=login.user, password=login.password) as connection:
        connection.session().consumer(name, **options)
    server.api("PATCH", f"users/{login.user}", {"password": unique("changed")})
    session = client.session()
    session.send(name, "collected")
    assert drain(session.consumer(name, **options)) == ["collected"]


def test_a_made_up_receipt_settles_nothing(server, client):
    topic, session = Topic(server.topic()), client.session()
    session.consumer(topic, subscription=unique(), shared=True).close()
    session.send(topic, "private")
    sequence = stored.client_of(server).xrevrange(keys.HOME.log("s"), count=1)[0][0][:16].decode()
    receipt = f"s0|lease-x 1|f{sequence}00000000100".encode().hex()
    assert server.client(server.login()).post(f"/api/v1/leases/{receipt}/reject").status_code == 409
    assert server.http.get(f"/api/v1/lookup/DLQ.{topic.name}").status_code == 404


def test_numbers_out_of_range_are_refused(server):
    queue = Queue(server.queue())
    with Raw(server) as raw:
        timeless = msgspec.structs.replace(envelope(queue), timestamp_ms=1 << 63)
        assert raw.ask(frames.Send(1, 1, [timeless])).code == "IllegalArgument"
        assert raw.ask(frames.Send(1, -1, [envelope(queue)])).code == "ProtocolError"


def test_waiting_receives_hold_up_no_send(server):
    """EXT-12"""
    idle, other = Queue(server.queue()), Queue(server.queue())
    with Raw(server) as raw:
        raw.ask(frames.Subscribe(1, 1, frames.ConsumerSpec(idle)))
        raw.send(*(frames.Pull(call, 1, 600_000) for call in range(2, 400)))
        raw.ask(frames.Check(400, other))
        raw.write(a_send(other))
        assert raw.read() == frames.Confirmed(1, 1)


def test_a_direct_subscriber_that_never_acknowledges_is_given_only_so_much(server, client):
    """EXT-20"""
    topic, session = Topic(server.topic()), client.session()
    with Raw(server) as raw:
        raw.ask(frames.Subscribe(1, 1, frames.ConsumerSpec(topic, direct=True)))
        raw.write(pack(frames.Credit(1, 0, 10**9, 10**12)))
        delivered = 0
        for call in range(2, 50):
            session.send(topic, bytes(1 << 20))
            frame = raw.ask(frames.Pull(call, 1, 0, False))
            while isinstance(frame, frames.Deliver):
                delivered, frame = delivered + len(frame.deliveries), raw.read()
        assert delivered == 32


def test_a_recall_voids_the_pull_that_came_in_the_same_packet(server, client):
    """EXT-13: a receive was cancelled at once, so its consumer must be given nothing."""
    queue, session = Queue(server.queue()), client.session()
    session.send(queue, "wanted elsewhere")
    with Raw(server) as raw:
        raw.ask(frames.Subscribe(1, 1, frames.ConsumerSpec(queue)))
        raw.send(frames.Pull(2, 1, 30_000), frames.Recover(3, [], [frames.Recall(1, 0)]))
        assert [type(raw.read()), type(raw.read())] == [frames.Done, frames.Done]
        assert not take(session.consumer(queue)).redelivered
