"""The TX rules."""

import pytest

import waypost
from tests.support.clients import PATIENCE, bodies, drain, in_thread, send_all, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue


@pytest.fixture
def transacted(connection):
    return connection.session("transacted")


def test_commit_covers_every_send_and_receipt(server, session, transacted, queue, topic):
    """TX-1, TX-2"""
    out = Queue(server.queue())
    subscriber, own = session.consumer(topic), transacted.consumer(out)
    send_all(session, queue, "ab")
    consumer = transacted.consumer(queue)
    for body in "ab":  # a new transaction begins by itself
        message = take(consumer)
        transacted.send(out, message.body)
        transacted.send(topic, message.body)
        assert (drain(own), drain(subscriber)) == ([], [])
        transacted.commit()
        assert (drain(own), drain(subscriber)) == ([body], [body])
    transacted.close()
    assert bodies(session.browse(queue)) == []


@pytest.mark.parametrize("ending", ["rollback", "close", "loss"])
def test_rollback_discards_sends_and_redelivers_receipts(client, session, queue, ending):
    """TX-3"""
    proxy = client.proxy()
    transacted = client.session("transacted", via=proxy, reconnect_timeout=0)
    session.send(queue, "received")
    with transacted.consumer(queue) as consumer:
        take(consumer)
    transacted.send(queue, "discarded")
    {"rollback": transacted.rollback, "close": transacted.close, "loss": proxy.cut}[ending]()
    if ending == "rollback":
        transacted.commit()
    consumer = session.consumer(queue)
    message = take(consumer)
    assert (message.body, message.redelivered, drain(consumer)) == ("received", True, [])


def test_only_a_transacted_session_commits(session):
    """TX-4"""
    for call in (session.commit, session.rollback, session.set_rollback_only):
        with pytest.raises(waypost.IllegalState):
            call()


def test_a_refused_commit_takes_no_effect(server, session, transacted, queue):
    """TX-2, TX-5"""
    roomy, full = Queue(server.queue()), Queue(server.queue(max_depth=1, when_full="fail"))
    session.send(full, "fills it")
    session.send(queue, "received")
    consumer = transacted.consumer(queue)
    take(consumer)
    transacted.send(roomy, "x")
    transacted.send(full, "x")
    with pytest.raises(waypost.TransactionRolledBack, match="full"):
        transacted.commit()
    assert bodies(session.browse(roomy)) == []
    assert take(consumer).redelivered


def test_a_bad_destination_fails_at_the_send_and_spares_the_transaction(transacted, queue):
    transacted.send(queue, "kept")
    with pytest.raises(waypost.InvalidDestination):
        transacted.send(unique("unbound"), "x")
    transacted.commit()
    assert bodies(transacted.browse(queue)) == ["kept"]


def test_a_transaction_marked_for_rollback_cannot_commit(transacted, queue):
    """TX-5"""
    transacted.send(queue, "discarded")
    transacted.set_rollback_only("changed my mind")
    with pytest.raises(waypost.TransactionRolledBack, match="changed my mind"):
        transacted.commit()
    transacted.send(queue, "kept")
    transacted.commit()
    assert bodies(transacted.browse(queue)) == ["kept"]


@pytest.fixture
def interrupted(server, client, session, queue):
    """A transaction that has moved one message, its proxy, and where the message is to go."""

    def begin(**options):
        proxy, out = client.proxy(), Queue(server.queue())
        transacted = client.session("transacted", via=proxy, **options)
        session.send(queue, "x")
        with transacted.consumer(queue) as consumer:
            transacted.send(out, take(consumer).body)
        return transacted, proxy, out

    return begin


def test_a_commit_whose_reply_is_lost_gets_its_first_outcome(interrupted, session, queue):
    """TX-5, EXT-23"""
    transacted, proxy, out = interrupted()
    proxy.swallow("down")
    committing = in_thread(transacted.commit)
    wait_until(lambda: bodies(session.browse(out)))
    proxy.cut()
    committing.result(PATIENCE)
    assert (bodies(session.browse(queue)), bodies(session.browse(out))) == ([], ["x"])


def test_a_commit_that_never_arrived_is_rolled_back(interrupted, session, queue):
    """TX-5"""
    transacted, proxy, out = interrupted(heartbeat=60)
    proxy.swallow("up")
    committing = in_thread(transacted.commit)
    assert proxy.swallowed.wait(PATIENCE)
    proxy.cut()
    with pytest.raises(waypost.TransactionRolledBack):
        committing.result(PATIENCE)
    assert (take(session.consumer(queue)).body, bodies(session.browse(out))) == ("x", [])


def test_a_transaction_that_lost_its_receipts_is_rolled_back(interrupted, session, queue):
    """TX-3, TX-5"""
    transacted, proxy, out = interrupted()
    proxy.cut()
    consumer = transacted.consumer(queue)
    transacted.send(out, take(consumer).body)
    with pytest.raises(waypost.TransactionRolledBack, match="connection was lost"):
        transacted.commit()
    transacted.send(out, take(consumer).body)
    transacted.commit()
    assert bodies(session.browse(out)) == ["x"]


def test_an_unreachable_server_leaves_the_outcome_unknown(interrupted):
    """TX-5"""
    transacted, proxy, _ = interrupted(reconnect_timeout=0.1, heartbeat=60)
    proxy.swallow("down")
    committing = in_thread(transacted.commit)
    assert proxy.swallowed.wait(PATIENCE)
    proxy.close()
    with pytest.raises(waypost.ConnectionLost, match="outcome is unknown"):
        committing.result(PATIENCE)


def test_messages_take_their_place_at_commit(session, transacted, queue):
    """TX-6"""
    send_all(transacted, queue, ["t1", "t2"])
    session.send(queue, "plain")
    transacted.send(queue, "t3")
    transacted.commit()
    assert bodies(session.browse(queue)) == ["plain", "t1", "t2", "t3"]
