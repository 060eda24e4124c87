"""A Python client of the fault run; Client.java is the Java one. history.py has the log's form.

Usage: python -m tests.faults.client ROLE NAME LOG RATE ENDPOINT...
It runs until it is killed, or until its connection is lost for good.
"""

import itertools
import os
import random
import sys
import time
from contextlib import suppress
from functools import partial

import waypost
from tests.faults.history import INBOUND, SHARED_NAME, SPARE

role, name, log_path, rate, *endpoints = sys.argv[1:]
log_file = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
numbers, chance = itertools.count(), random.Random(name)
is_first = bool(os.environ.get("FIRST_CLIENTS"))  # which may meet release 0.1.0
DESTINATIONS = {
    "shared": waypost.Name(SHARED_NAME),
    "ordered": waypost.Queue("ordered"),
    INBOUND: waypost.Queue(INBOUND),
    "events": waypost.Topic("events"),
}


def log(*words):
    os.write(log_file, (" ".join(map(str, words)) + "\n").encode())


def padding():
    """Makes some messages large and some bundles blobs, which are stored in other ways."""
    return {"padding": "x" * chance.choice([0, 0, 0, 500, 500, 5000])}


def attempt(destinations, ids, action):
    log("try", ids[0], ",".join(destinations), *ids)
    try:
        action()
    except waypost.ConnectionLost:
        raise
    except waypost.WaypostError:
        log("failed", ids[0])
        return False
    log("ok", ids[0])
    return True


def commit(session, destinations, ids):
    def action():
        for destination in destinations:
            session.send_batch(DESTINATIONS[destination], ids, properties=padding())
        session.commit()

    if not (committed := attempt(destinations, ids, action)):
        session.rollback()
    return committed


def send(connection):
    plain, transacted = connection.session(), connection.session("transacted")
    while True:
        started = time.monotonic()
        ids = [f"{name}:{next(numbers)}" for _ in range(chance.choice([1, 1, 5, 40]))]
        first, second = chance.sample(sorted(DESTINATIONS), 2)
        if chance.random() < 0.3:
            commit(transacted, [first, second], ids)
        else:
            sending = partial(plain.send_batch, DESTINATIONS[first], ids, properties=padding())
            attempt([first], ids, sending)
        time.sleep(max(0, started + len(ids) / float(rate) - time.monotonic()))


def take(consumer, lane):
    messages = [consumer.receive()]
    while messages[-1] is not None:
        log("got", lane, messages[-1].delivery_count, messages[-1].body)
        log("named", lane, messages[-1].body, messages[-1].id, int(messages[-1].timestamp * 1000))
        messages.append(consumer.receive(timeout=0.005) if len(messages) < 50 else None)
    return messages[:-1]


def consume(connection, lane):
    session = connection.session("client")
    destination, _, subscription = lane.partition("/")
    if subscription:  # Each process spells the one selector its own way.
        selector = "1 = 1" if is_first else chance.choice(["1 = 1", "1=1", "(1 = 0x1)"])
        consumer = session.consumer(
            DESTINATIONS[destination], subscription=subscription, selector=selector
        )
    else:
        consumer = session.consumer(waypost.Queue(f"{lane},{SPARE}" if lane == "shared" else lane))
    while messages := take(consumer, lane):
        with suppress(waypost.IllegalState, waypost.ConnectionLost):
            if chance.random() < 0.02:
                session.recover()
            else:
                messages[-1].acknowledge()
                log("acked", lane, *{message.body for message in messages})


def forward(connection):
    session = connection.session("transacted")
    consumer = session.consumer(DESTINATIONS[INBOUND])
    while messages := take(consumer, INBOUND):
        ids = [f"{name}:{next(numbers)}<{message.body}" for message in messages]
        if commit(session, ["shared", "events"], ids):
            log("acked", INBOUND, *(message.body for message in messages))


chance.shuffle(endpoints)
factory = waypost.ConnectionFactory(endpoints, token=os.environ["WAYPOST_TOKEN"], heartbeat=1)
with factory.connect(client_id="python" if role == "events/python" else None) as connection:
    {"send": send, "forward": forward}.get(role, lambda c: consume(c, role))(connection)
