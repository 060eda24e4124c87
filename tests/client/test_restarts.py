"""The promises that must hold across SIGKILL of every server process. One restart serves all."""

import signal
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.clients import Client, bodies, drain, send_all, take
from tests.support.programs import Programs
from tests.support.server import ROOT, Server
from waypost import Queue, Topic, Xid

STEPS = [
    "worked", "ended", "prepared Waypost", "prepared PostgreSQL",
    "decided", "committed PostgreSQL", "committed Waypost",
]  # fmt: skip
COORDINATOR = """
import os, signal, sys, waypost, two_phase_commit as tpc
url, step = sys.argv[1:]
with waypost.InitialContext() as names, names.lookup("ConnectionFactory").connect() as connection:
    if step in ("create", "recover"):
        tpc.create_tables(url) if step == "create" else tpc.recover(url, connection)
    else:
        for done in tpc.transfer(url, connection, f"from {step}", "announced"):
            if done == step:
                os.kill(os.getpid(), signal.SIGKILL)
"""
ECHO_WORKER = """
import waypost
waypost.message_driven("echo")(lambda message: message.body)
"""


@pytest.fixture(scope="module")
def crashed(tmp_path_factory, postgres):
    """Does work of every kind, kills and restarts the broker, and gives what the tests look at."""
    folder, url = tmp_path_factory.mktemp("restart"), postgres.create_database()
    with Server(folder) as server:
        client, programs = Client(server, "sync", "websocket"), Programs(server, folder)

        def coordinate(step):
            return programs.start("-c", COORDINATOR, url, step, cwd=ROOT / "examples")

        try:
            for name in ("sent", "xa-in", "xa-out", "announced", "echo"):
                server.queue(name)
            server.topic("news")
            # It reconnects no more than its factory allows, so the worker has to start afresh.
            server.factory("impatient", reconnect_timeout=0)
            (folder / "echo.py").write_text(ECHO_WORKER)
            programs.start("-m", "waypost.cli", "worker", "echo", "--factory", "impatient")
            connection = client.connect(client_id="survivor")
            session, xa_session = connection.session(), connection.session("xa")

            session.send(Queue("sent"), "plain", duplicate_id="seen")
            with connection.session("transacted") as transacted:
                transacted.send(Queue("sent"), "committed")
                transacted.commit()
            session.consumer(Topic("news"), subscription="s").close()
            session.send(Topic("news"), "kept")

            send_all(session, Queue("xa-in"), ["commit", "rollback"])
            with xa_session.consumer(Queue("xa-in"), prefetch=0) as consumer:
                for xid in (Xid(1, b"commit"), Xid(1, b"rollback")):
                    xa_session.xa.start(xid)
                    xa_session.send(Queue("xa-out"), take(consumer).body)
                    xa_session.xa.end(xid)
                    xa_session.xa.prepare(xid)

            assert coordinate("create").status() == 0
            for step in STEPS:
                session.send(server.queue(f"from {step}"), step)
            for coordinator in [coordinate(step) for step in STEPS]:
                assert coordinator.status() == -signal.SIGKILL, coordinator.log()

            session.request("echo", "before")
            server.restart()
            yield SimpleNamespace(session=session, xa=xa_session.xa, url=url, coordinate=coordinate)
        finally:
            programs.close()
            client.close()


def test_confirmed_sends_and_duplicate_ids_are_kept(crashed):
    """QUEUE-5, EXT-10"""
    crashed.session.send("sent", "repeat", duplicate_id="seen")
    assert bodies(crashed.session.browse("sent")) == ["plain", "committed"]


def test_a_durable_subscription_keeps_its_backlog(crashed):
    """TOPIC-3"""
    assert drain(crashed.session.consumer("news", subscription="s")) == ["kept"]


def test_prepared_branches_stay_hidden_until_settled(crashed):
    """XA-7, XA-8"""
    session, xa = crashed.session, crashed.xa
    assert bodies(session.browse("xa-in")) == bodies(session.browse("xa-out")) == []
    assert {Xid(1, b"commit"), Xid(1, b"rollback")} <= set(xa.recover())
    xa.commit(Xid(1, b"commit"))
    xa.rollback(Xid(1, b"rollback"))
    assert bodies(session.browse("xa-in")) == ["rollback"]
    assert bodies(session.browse("xa-out")) == ["commit"]


def test_two_phase_commit_with_postgresql_agrees_after_every_interruption(crashed):
    recovery = crashed.coordinate("recover")
    assert recovery.status() == 0, recovery.log()
    with psycopg.connect(crashed.url) as database:
        saved = [body for (body,) in database.execute("SELECT body FROM saved_orders")]
        assert database.tpc_recover() == []
    announced = bodies(crashed.session.browse("announced"))
    waiting = [each.body for step in STEPS for each in crashed.session.browse(f"from {step}")]
    assert sorted(saved) == sorted(announced) == sorted(STEPS[4:])
    assert waiting == STEPS[:4]


def test_a_worker_rides_it_out(crashed):
    assert crashed.session.request("echo", "after", timeout=60).body == "after"
