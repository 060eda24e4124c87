"""Threads, sockets and size: what the drivers add to the core."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

import waypost
from tests.support.clients import PATIENCE, Inbox, bodies, in_thread, take
from tests.support.server import ROOT
from tests.support.waiting import wait_until
from waypost import Queue


def test_a_16_mib_body_and_one_too_large(every_client, queue):
    session, body = every_client.session(), os.urandom(1 << 20) * 16
    session.send(queue, body)
    assert take(session.consumer(queue)).body == body
    with pytest.raises(waypost.MessageTooLarge):
        session.send(queue, body * 5)
    session.send(queue, "the connection lives")


def test_threads_share_a_connection(server, sync_client):
    connection, values = sync_client.connect(), [str(number) for number in range(60)]

    def echo():
        queue, session = Queue(server.queue()), connection.session()
        consumer = session.consumer(queue)
        return [session.send(queue, value) and take(consumer).body for value in values]

    assert [each.result(60) for each in [in_thread(echo) for _ in range(6)]] == [values] * 6


def test_closing_leaves_no_thread_or_descriptor(sync_client, queue):
    def census():
        names = ("waypost-reconnector", "waypost-callbacks")
        threads = [thread for thread in threading.enumerate() if thread.name in names]
        return len(threads), psutil.Process().num_fds()

    threads, descriptors = census()
    for _ in range(3):
        with sync_client.connect() as connection:
            heard = Inbox()
            connection.session().consumer(queue).listen(heard.put)
            connection.session().send_async(queue, "x")
            heard.take()
        with pytest.raises(waypost.JMSSecurity):
            sync_client.connect(token="wrong")
    wait_until(lambda: census()[0] <= threads and census()[1] <= descriptors, message=census)


SIGNALLED = """
import signal, sys, waypost
with waypost.InitialContext() as names, names.lookup("ConnectionFactory").connect() as connection:
    signal.signal(signal.SIGTERM, lambda *_: connection.close())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for message in connection.session("client").consumer(sys.argv[1]):
        print("got it", flush=True)
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, -2)])
def test_a_signal_closes_a_blocked_program_cleanly(sync_client, programs, queue, number, status):
    session = sync_client.session()
    session.send(queue, "x")
    program = programs.start("-c", SIGNALLED, queue.name)
    program.wait_for("got it")
    program.process.send_signal(number)
    assert program.status() == status, program.log()
    assert bodies(session.browse(queue)) == ["x"]


BUSY = """
import signal, sys, waypost
with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
handled = 0
for _ in range(20):
    with factory.connect(prefetch=100) as connection:
        signal.signal(signal.SIGALRM, lambda *_: connection.close())
        for number, message in enumerate(connection.session().consumer(sys.argv[1])):
            handled += 1
            if number == 0:
                signal.setitimer(signal.ITIMER_REAL, 0.0002)
print(handled)
"""


def test_a_signal_handler_may_close_in_the_middle_of_a_call(sync_client, programs, queue):
    session = sync_client.session()
    session.send_batch(queue, ["x"] * 5000)
    program = programs.start("-c", BUSY, queue.name)
    assert program.status() == 0, program.log()
    left = list(session.browse(queue))
    assert int(program.log()) + len(left) == 5000
    assert not any(message.redelivered for message in left)


FORKING = """
import os, sys, waypost
with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
with factory.connect() as connection:
    session = connection.session()
    if os.fork() == 0:
        try:
            session.send(sys.argv[1], "inherited")
        except waypost.IllegalState as error:
            with factory.connect() as own:
                own.session().send(sys.argv[1], str(error))
    else:
        os.wait()
        session.send(sys.argv[1], "parent")
"""


def test_a_forked_child_cannot_use_or_harm_its_parents_connection(sync_client, programs, queue):
    program = programs.start("-c", FORKING, queue.name)
    assert program.status() == 0, program.log()
    child, parent = bodies(sync_client.session().browse(queue))
    assert ("fork" in child, parent) == (True, "parent")


def test_text_that_is_not_unicode_is_refused_and_harms_nothing(client, session, queue):
    bad = "\ud800"
    for call in (
        lambda: session.consumer(queue, selector=f"a = '{bad}'"),
        lambda: session.browse(Queue(bad)),
        lambda: session.send(queue, "x", properties={"p": bad}),
        lambda: client.connect(client_id=bad),
    ):
        with pytest.raises(waypost.JMSError, match="Unicode"):
            call()
    session.send(queue, bad)  # as a Java string may be
    assert take(session.consumer(queue)).body == bad


def test_a_coroutine_listener_is_refused_by_the_blocking_client(server, sync_client):
    queue, session = Queue(server.queue(max_deliveries=1)), sync_client.session()

    async def listener(message):
        raise AssertionError

    session.send(queue, "not lost")
    sync_client.session().consumer(queue).listen(listener)
    dead = session.consumer(Queue(f"DLQ.{queue.name}")).receive(PATIENCE)
    assert "waypost.aio" in dead.properties["JMS_WaypostReason"]


def test_importing_the_client_loads_nothing_heavy():
    program = "import sys, waypost; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", program], cwd=ROOT / "client", text=True
    )
    heavy = {"asyncio", "celery", "django", "httpx", "lark", "redis", "typer", "websockets"}
    assert heavy.isdisjoint(loaded.split())
