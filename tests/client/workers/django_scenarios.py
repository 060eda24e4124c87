"""Run by test_django.py inside the example shop's project, on each database."""

import io
import os
import threading
from datetime import timedelta

import django
import pytest
from django.core.management import CommandError, call_command
from django.db import connection as database
from django.db import transaction
from django.test import override_settings
from django.utils import timezone

import waypost
from tests.support.clients import bodies, in_thread, take
from tests.support.naming import unique
from tests.support.proxy import Proxy
from waypost.django import once, send
from waypost.handlers.declaring import Handler
from waypost.naming.rest import Access, Request, Rest
from waypost.workers.calling import blocking_listener

os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
django.setup()
call_command("migrate", stdout=io.StringIO())

from shop.models import Shipment  # noqa: E402

from waypost.django.models import InboxRecord, OutboxMessage  # noqa: E402
from waypost.django.relay import Relay  # noqa: E402

REST = Rest(Access())


def make_queue(name=None, **settings):
    body = {"name": name or unique("q"), "redelivery_delay_ms": 1, **settings}
    return REST.call(Request("POST", "queues", body))["name"]


def relay():
    call_command("waypost_relay", "--once")


@pytest.fixture
def connection():
    for model in (OutboxMessage, InboxRecord, Shipment):
        model.objects.all().delete()
    with waypost.InitialContext() as names, names.lookup("ConnectionFactory").connect() as made:
        yield made


@pytest.fixture
def session(connection):
    return connection.session()


def test_the_migrations_match_the_models():
    call_command("makemigrations", "--check", "--dry-run", stdout=io.StringIO())


def test_a_send_happens_only_if_its_transaction_commits(session):
    queue = make_queue()
    with transaction.atomic():
        kept = send(queue, {"n": 1}, priority=7, properties={"p": waypost.Short(1)})
        with pytest.raises(ZeroDivisionError), transaction.atomic():
            send(queue, "rolled back with its savepoint")
            raise ZeroDivisionError
    send(queue, "autocommit")
    assert bodies(session.browse(queue)) == []
    relay()
    first, second = session.browse(queue)
    assert (first.id, first.priority, first.body, second.body) == (
        kept.id,
        7,
        {"n": 1},
        "autocommit",
    )
    assert type(first.properties["p"]) is waypost.Short
    assert not OutboxMessage.objects.exists()


def test_a_relay_that_dies_before_deleting_makes_no_duplicate(session):
    queue = make_queue()
    send(queue, "a")
    row = OutboxMessage.objects.get()
    relay()
    row.save(force_insert=True)
    send(queue, "b")
    relay()
    assert bodies(session.browse(queue)) == ["a", "b"]


def test_messages_wait_while_the_broker_is_down(session):
    queue, proxy = make_queue(), Proxy(0)
    proxy.refusing = True
    with override_settings(WAYPOST={"URL": f"http://127.0.0.1:{proxy.port}"}):
        send(queue, "x")
        with pytest.raises(CommandError, match="Cannot reach"):
            relay()
    proxy.close()
    relay()
    assert bodies(session.browse(queue)) == ["x"]


def test_a_refused_destination_keeps_its_order_and_holds_up_no_other(session):
    unbound, queue = unique("later"), make_queue()
    for destination, body in [(unbound, "1"), (queue, "a"), (unbound, "2")]:
        send(destination, body)
    send(queue, "never fits", properties={"huge": "x" * 100_000})
    send(queue, "b")
    send(waypost.TemporaryQueue("gone"), "dropped")
    with pytest.raises(CommandError, match=unbound):
        relay()
    assert bodies(session.browse(queue)) == ["a", "b"]
    make_queue(unbound)
    with pytest.raises(CommandError):
        relay()
    assert bodies(session.browse(unbound)) == ["1", "2"]
    assert OutboxMessage.objects.get().parked


def test_the_inbox_applies_changes_and_sends_once(connection, session):
    queue, out, finished = make_queue(), make_queue(), threading.Event()

    @once
    def ship(message):
        Shipment.objects.create(reference=message.body)
        message.session.send(out, "event")
        if message.delivery_count == 1:
            raise ValueError
        if message.delivery_count == 2:
            message.session.set_rollback_only()
        return "reply"

    def then_lose_the_acknowledgement(message):
        result = ship(message)
        if message.delivery_count == 3:
            raise ConnectionError
        if message.delivery_count == 4:
            finished.set()
        return result

    session.send(queue, "A1", reply_to=out)
    with connection.session("transacted") as worker:
        handler = Handler(then_lose_the_acknowledgement, waypost.Name(queue))
        worker.consumer(queue).listen(blocking_listener(handler, worker))
        assert finished.wait(30)
    relay()
    assert list(Shipment.objects.values_list("reference", flat=True)) == ["A1"]
    assert (bodies(session.browse(out)), bodies(session.browse(queue))) == (["event", "reply"], [])


def test_a_message_that_its_handler_returns_is_not_recorded(connection, session):
    """ACK-12"""
    queue, out, finished = make_queue(), make_queue(), threading.Event()

    @once
    def ship(message):
        Shipment.objects.create(reference=f"try {message.delivery_count}")
        message.session.send(out, message.delivery_count)
        if message.delivery_count == 1:
            message.nack("Not yet.", delay=0.001)

    def watched(message):
        ship(message)
        if message.delivery_count == 2:
            finished.set()

    session.send(queue, "A1")
    with connection.session("transacted") as worker:
        handler = Handler(watched, waypost.Name(queue))
        worker.consumer(queue).listen(blocking_listener(handler, worker))
        assert finished.wait(30)
    relay()
    assert list(Shipment.objects.values_list("reference", flat=True)) == ["try 2"]
    assert bodies(session.browse(out)) == [2]


def test_what_is_made_from_a_relayed_message_is_no_duplicate_of_it(session):
    """EXT-10"""
    queue = make_queue()
    send(queue, "order", properties={"region": "eu"})
    relay()
    with session.consumer(queue) as consumer:
        received = take(consumer)
    session.send(queue, "direct", properties=received.properties)
    session.send(queue, received)
    for line in ("line 1", "line 2"):
        send(queue, line, properties=received.properties)
    for body in ("chosen", "chosen again"):
        send(queue, body, duplicate_id="chosen")
    relay()
    assert bodies(session.browse(queue)) == ["direct", "order", "line 1", "line 2", "chosen"]


def test_two_deliveries_at_once_apply_once(session):
    queue, together = make_queue(), threading.Barrier(4)
    session.send(queue, "A1")
    message = take(session.consumer(queue))
    ship = once(lambda each: Shipment.objects.create(reference=each.body), name="ship")

    def deliver():
        together.wait()
        ship(message)
        database.close()

    for delivery in [in_thread(deliver) for _ in range(4)]:
        delivery.result(60)
    assert Shipment.objects.count() == 1


def test_old_inbox_records_are_pruned(session):
    InboxRecord.objects.create(key="old", handled=timezone.now() - timedelta(days=31))
    InboxRecord.objects.create(key="recent", handled=timezone.now() - timedelta(days=29))
    Relay().run(until_empty=True)
    assert InboxRecord.objects.get().key == "recent"
