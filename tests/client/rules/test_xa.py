"""The XA rules. Restarts are in test_restarts.py."""

import pytest

import waypost
from tests.support.clients import bodies, drain, send_all, take
from tests.support.naming import unique
from waypost import Xid


def new_xid():
    return Xid(7, unique("g").encode(), b"q")


def code_of(call, *arguments, **keywords):
    with pytest.raises(waypost.XAError) as caught:
        call(*arguments, **keywords)
    return caught.value.xa_code


@pytest.fixture
def xid():
    return new_xid()


@pytest.fixture
def xa_session(connection):
    return connection.session("xa")


@pytest.fixture
def xa(xa_session):
    return xa_session.xa


@pytest.fixture
def idle(xa_session, xa, xid, queue):
    """A branch that has sent "work" and ended."""
    xa.start(xid)
    xa_session.send(queue, "work")
    xa.end(xid)
    return xid


def test_xids_and_who_owns_the_transaction(xa_session, xa):
    """XA-1"""
    longest = Xid(-5, unique("g").encode().ljust(64, b"\0"), b"\xff" * 64)
    xa.start(longest)
    for call in (xa_session.commit, xa_session.rollback):
        with pytest.raises(waypost.TransactionInProgress):
            call()
    xa.end(longest)
    xa.rollback(longest)
    assert code_of(xa.start, Xid(1, b"g" * 65)) == code_of(xa.start, Xid(1, b"g", b"q" * 65)) == -5


def test_start_join_and_resume(client, xa_session, xa, idle, queue):
    """XA-2, XA-3"""
    assert code_of(xa.start, idle) == -8
    assert code_of(xa.start, idle, resume=True) == -6
    xa.start(idle, join=True)
    other = client.session("xa")
    other.xa.start(idle, join=True)
    other.send(queue, "joined")
    other.xa.end(idle)
    xa.end(idle, suspend=True)
    assert code_of(xa.prepare, idle) == -6
    xa.start(idle, resume=True)
    xa_session.send(queue, "resumed")
    xa.end(idle)
    xa.commit(idle, one_phase=True)
    assert bodies(xa_session.browse(queue)) == ["work", "joined", "resumed"]


@pytest.mark.parametrize("ending", ["prepare", "commit"])
def test_failed_work_can_only_roll_back(session, xa_session, xa, xid, queue, ending):
    """XA-3, XA-5"""
    session.send(queue, "received")
    xa.start(xid)
    with xa_session.consumer(queue) as consumer:
        take(consumer)
    xa_session.send(queue, "undone")
    xa.end(xid, fail=True)
    options = {"one_phase": True} if ending == "commit" else {}
    assert code_of(getattr(xa, ending), xid, **options) == 100
    assert code_of(xa.rollback, xid) == -4
    assert drain(session.consumer(queue)) == ["received"]


def test_prepare_tells_work_from_none(xa, idle):
    """XA-4"""
    assert xa.prepare(idle) is True
    xa.rollback(idle)
    empty = new_xid()
    xa.start(empty)
    xa.end(empty)
    assert xa.prepare(empty) is False
    assert code_of(xa.commit, empty) == -4


@pytest.mark.parametrize("prepared", [True, False])
@pytest.mark.parametrize("commit", [True, False])
def test_any_connection_may_settle(client, session, xa_session, xa, xid, queue, prepared, commit):
    """XA-5"""
    send_all(session, queue, ["received", "next"])
    xa.start(xid)
    with xa_session.consumer(queue) as consumer:
        take(consumer)
    xa_session.send(queue, "sent")
    xa.end(xid)
    if prepared:
        xa.prepare(xid)
    assert bodies(session.browse(queue)) == ["next"]
    manager = client.session("xa").xa
    manager.commit(xid, one_phase=not prepared) if commit else manager.rollback(xid)
    assert drain(session.consumer(queue)) == (["next", "sent"] if commit else ["received", "next"])


def test_calls_in_the_wrong_state(xa, idle):
    """XA-5, XA-6"""
    unknown = new_xid()
    assert {code_of(call, unknown) for call in (xa.end, xa.prepare, xa.commit, xa.rollback)} == {-4}
    assert code_of(xa.start, unknown, join=True) == code_of(xa.forget, unknown) == -4
    assert code_of(xa.start, unknown, join=True, resume=True) == -5
    assert code_of(xa.end, idle, suspend=True, fail=True) == -5
    assert code_of(xa.commit, idle) == code_of(xa.end, idle) == -6
    xa.start(idle, join=True)
    assert code_of(xa.prepare, idle) == code_of(xa.rollback, idle) == -6
    xa.end(idle)
    xa.prepare(idle)
    assert code_of(xa.commit, idle, one_phase=True) == code_of(xa.start, idle, join=True) == -6
    xa.rollback(idle)


def test_only_prepared_branches_outlive_their_connection(client, session, xa, queue):
    """XA-7, XA-8"""
    send_all(session, queue, ["held in doubt", "returned"])
    prepared, unprepared = new_xid(), new_xid()
    proxy = client.proxy()
    doomed = client.session("xa", via=proxy, reconnect_timeout=0)
    consumer = doomed.consumer(queue, prefetch=0)
    for xid in (prepared, unprepared):
        doomed.xa.start(xid)
        doomed.send(queue, f"sent for {take(consumer).body}")
        doomed.xa.end(xid)
    doomed.xa.prepare(prepared)
    proxy.cut()
    consumer = session.consumer(queue)
    assert (take(consumer).body, drain(consumer)) == ("returned", [])
    assert prepared in xa.recover()
    assert unprepared not in xa.recover()
    assert code_of(xa.prepare, unprepared) in (-4, 100)
    xa.commit(prepared)
    assert drain(consumer) == ["sent for held in doubt"]
    assert prepared not in xa.recover()


def test_a_lost_connection_rolls_the_active_branch_back(client, xid, queue):
    """XA-7"""
    proxy = client.proxy()
    session = client.session("xa", via=proxy)
    session.xa.start(xid)
    session.send(queue, "x")
    proxy.cut()
    assert bodies(session.browse(queue)) == []
    assert code_of(session.xa.end, xid) == 100


@pytest.mark.parametrize(("decision", "code"), [("commit", 7), ("rollback", 6)])
def test_an_operators_decision_is_told_until_forgotten(
    server, session, xa, idle, queue, decision, code
):
    """XA-8"""
    xa.prepare(idle)
    server.api("POST", f"transactions/7:{idle.global_id.hex()}:{idle.qualifier.hex()}/{decision}")
    assert bodies(session.browse(queue)) == (["work"] if decision == "commit" else [])
    assert idle in xa.recover()
    assert code_of(xa.commit, idle) == code_of(xa.rollback, idle) == code
    xa.forget(idle)
    assert idle not in xa.recover()
    assert code_of(xa.commit, idle) == -4


def test_no_work_outside_a_branch(xa_session, idle, queue):
    """XA-9"""
    with pytest.raises(waypost.IllegalState):
        xa_session.send(queue, "x")
    with pytest.raises(waypost.IllegalState):
        xa_session.consumer(queue).receive(timeout=0)
