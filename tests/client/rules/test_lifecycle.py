"""The LIFE rules."""

import threading

import pytest

import waypost
from tests.support.clients import (
    PATIENCE,
    Inbox,
    bodies,
    drain,
    in_thread,
    outcome_of,
    send_all,
    still_running,
    take,
)
from tests.support.naming import unique
from waypost import IllegalState, Queue


class Gate:
    """Holds a callback until the test lets it go on."""

    def __init__(self):
        self.entered, self.opened = threading.Event(), threading.Event()

    def hold(self, *_):
        self.entered.set()
        assert self.opened.wait(PATIENCE)

    def blocks(self, call):
        """Whether `call` waits for the held callback, and then ends."""
        assert self.entered.wait(PATIENCE)
        calling = in_thread(call)
        waited = still_running(calling)
        self.opened.set()
        calling.result(PATIENCE)
        return waited


def test_a_stopped_connection_sends_but_delivers_nothing(client, queue):
    """LIFE-1"""
    connection = client.connect(start=False)
    session = connection.session()
    consumer = session.consumer(queue)
    session.send(queue, "x")
    assert consumer.receive(timeout=0.05) is None
    assert bodies(session.browse(queue)) == ["x"]
    connection.start()
    assert take(consumer).body == "x"


def test_a_bad_login(server, every_client):
    """LIFE-1"""
    login = server.login("application")
    for bad in ({"user": login.user, "password": "no"}, {"token": "no"}, {"user": None}):
        with pytest.raises(waypost.JMSSecurity):
            every_client.connect(**{"password": None} | bad)
    assert every_client.connect(token=login.token).endpoint == every_client.endpoint()


def test_stop_waits_for_listeners_and_blocks_receives(server, connection, session, queue):
    """LIFE-2"""
    gate, other = Gate(), Queue(server.queue())
    consumer = session.consumer(other)
    session.send(other, "prefetched")
    session.send(queue, "x")
    connection.session().consumer(queue).listen(gate.hold)
    assert gate.blocks(connection.stop)
    connection.stop()
    assert consumer.receive(timeout=0.05) is None
    receiving = in_thread(consumer.receive)
    connection.start()
    connection.start()
    assert receiving.result(PATIENCE).body == "prefetched"
    connection.close()
    connection.close()


def test_a_sessions_listeners_run_one_at_a_time(server, connection, session, queue):
    """LIFE-3"""
    gate, seen, other = Gate(), Inbox(), Queue(server.queue())
    listening = connection.session()
    listening.consumer(queue).listen(gate.hold)
    listening.consumer(other).listen(seen.put)
    with pytest.raises(IllegalState):
        listening.consumer(session.temporary_queue()).receive(timeout=0)
    session.send(queue, "slow")
    assert gate.entered.wait(PATIENCE)
    session.send(other, "waits")
    assert gate.blocks(seen.take)


@pytest.mark.parametrize("level", ["consumer", "session", "connection"])
def test_close_ends_a_blocked_receive(connection, session, queue, level):
    """LIFE-4"""
    consumer = session.consumer(queue)
    iterating = in_thread(list, consumer)
    receiving = in_thread(connection.session().consumer(queue).receive)
    assert still_running(iterating)
    {"consumer": consumer, "session": session, "connection": connection}[level].close()
    assert (iterating.result(PATIENCE), consumer.closed) == ([], True)
    connection.close()
    assert receiving.result(PATIENCE) is None


@pytest.mark.parametrize("level", ["consumer", "session", "connection"])
def test_close_awaits_listeners_which_keep_full_service(server, client, session, queue, level):
    """LIFE-4"""
    gate, out = Gate(), Queue(server.queue())
    connection = client.connect()
    transacted = connection.session("transacted")
    consumer = transacted.consumer(queue)

    def listener(message):
        gate.hold()
        message.session.send(out, message.body)
        message.session.commit()

    consumer.listen(listener)
    send_all(session, queue, "ab")
    closable = {"consumer": consumer, "session": transacted, "connection": connection}[level]
    assert gate.blocks(closable.close)
    assert (bodies(session.browse(queue)), bodies(session.browse(out))) == (["b"], ["a"])


def test_calls_on_closed_objects(connection, session, queue):
    """LIFE-5"""
    producer, consumer = session.producer(queue), session.consumer(queue)
    producer.send("x", properties={"p": 1})
    message = take(consumer)
    connection.close()
    calls = [connection.session, connection.start, connection.stop, session.recover]
    calls += [session.temporary_queue, producer.send, consumer.receive]
    assert {outcome_of(call) for call in calls} == {IllegalState}
    calls = [session.send, session.consumer, session.producer, session.browse, session.request]
    assert {outcome_of(call, queue) for call in calls} == {IllegalState}
    assert outcome_of(consumer.listen, print) is IllegalState
    assert (message.body, message.properties["p"]) == ("x", 1)


def test_what_a_listener_may_close(client, session, queue):
    """LIFE-6"""
    connection, outcomes = client.connect(), Inbox()
    listening = connection.session()
    consumer = listening.consumer(queue)
    calls = (connection.stop, connection.close, listening.close, consumer.close)
    consumer.listen(lambda _: outcomes.put([outcome_of(call) for call in calls]))
    send_all(session, queue, "ab")
    assert outcomes.take() == [IllegalState, IllegalState, IllegalState, None]
    connection.close()
    assert bodies(session.browse(queue)) == ["b"]


def test_the_error_listener_gets_only_what_no_call_can_raise(server, client):
    """LIFE-7"""
    errors, proxy, doomed = Inbox(), client.proxy(), server.queue()
    connection = client.connect(via=proxy, reconnect_timeout=0, on_error=errors.put, heartbeat=1)
    with pytest.raises(waypost.InvalidDestination):
        connection.session().send(unique("unbound"))
    connection.session().consumer(Queue(doomed)).listen(print)
    server.api("DELETE", f"queues/{doomed}")
    assert isinstance(errors.take(), waypost.InvalidDestination)
    proxy.cut()
    assert isinstance(errors.take(), waypost.ConnectionLost)
    with pytest.raises(waypost.ConnectionLost):
        connection.wait()
    assert errors.empty()


def test_async_sends_complete_or_fail_once(server, session):
    """LIFE-8"""
    queue, events = Queue(server.queue(max_depth=1, when_full="fail")), Inbox()
    callbacks = {
        "on_completion": lambda message: events.put((message.body, message.id)),
        "on_exception": lambda message, error: events.put((message.body, type(error))),
    }
    stored = session.send_async(queue, "stored", **callbacks)
    refused = session.send_async(queue, "refused", **callbacks)
    with pytest.raises(waypost.IllegalArgument):
        session.send_async(queue, "raised", priority=99, **callbacks)
    assert isinstance(refused.exception(PATIENCE), waypost.ResourceAllocation)
    (waiting,) = session.browse(queue)
    assert stored.result(PATIENCE).id == waiting.id
    session.close()
    assert list(events.queue) == [("stored", waiting.id), ("refused", waypost.ResourceAllocation)]


def test_callbacks_run_in_order_and_elsewhere(session, queue):
    """LIFE-9"""
    events, values = Inbox(), [str(number) for number in range(40)]

    def completed(message):
        events.put((message.body, threading.current_thread()))

    for value in values:
        if int(value) % 10 == 9:
            session.send(queue, value)
        else:
            session.send_async(queue, value, on_completion=completed)
    seen, threads = zip(*events.take(36), strict=True)
    assert list(seen) == [value for value in values if int(value) % 10 != 9]
    assert threading.current_thread() not in threads
    assert drain(session.consumer(queue)) == values


@pytest.mark.parametrize("call", range(5))
def test_endings_await_callbacks_which_cannot_make_them(connection, queue, call):
    """LIFE-10"""
    gate, outcomes = Gate(), Inbox()
    session = connection.session("transacted" if call < 2 else "auto")
    producer = session.producer(queue)
    ending = (session.commit, session.rollback, producer.close, session.close, connection.close)[
        call
    ]

    def completed(message):
        outcomes.put(outcome_of(ending))
        gate.hold()

    producer.send_async("x", on_completion=completed)
    assert gate.blocks(ending)
    assert outcomes.take() is IllegalState


def test_a_factory_for_one_domain_refuses_the_other(client, queue, topic):
    """LIFE-11"""
    queues = client.connect("QueueConnectionFactory").session()
    topics = client.connect("TopicConnectionFactory").session()
    for session, own, other in [(queues, queue, topic), (topics, topic, queue)]:
        calls = (session.send, session.consumer, session.producer)
        assert {outcome_of(call, own) for call in calls} == {None}
        assert {outcome_of(call, other) for call in calls} == {IllegalState}
    assert outcome_of(queues.temporary_topic) is outcome_of(queues.unsubscribe, "s") is IllegalState
    assert outcome_of(topics.temporary_queue) is outcome_of(topics.browse, queue) is IllegalState
