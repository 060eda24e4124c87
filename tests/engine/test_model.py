"""Random use of a real broker, step by step against a small model of the rules."""

from dataclasses import dataclass, field

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.naming import unique
from waypost import Queue, Topic

MAX_DELIVERIES = 3
COLOURS = st.sampled_from(["red", "blue"])
LANES = st.sampled_from(["queue", "subscription"])


@dataclass(order=True)
class Entry:
    rank: int
    place: int
    body: int = field(compare=False)
    colour: str = field(compare=False)
    failures: int = field(default=0, compare=False)


@dataclass
class Party:
    """A session with one consumer."""

    session: object
    consumer: object
    mode: str
    lane: str
    colour: str | None
    held: list = field(default_factory=list)  # (entry, message)
    unsent: list = field(default_factory=list)


class Broker(RuleBasedStateMachine):
    def __init__(self, server, connection):
        super().__init__()
        self.server, self.connection = server, connection
        options = {"max_deliveries": MAX_DELIVERIES, "redelivery_delay_ms": 0}
        self.dead_letters = server.queue()
        options["dead_letter_queue"] = self.dead_letters
        self.queue, self.topic = Queue(server.queue(**options)), Topic(server.topic(**options))
        self.names = {"queue": self.queue.name, "topic": self.topic.name}
        self.subscription = {"subscription": unique(), "shared": True, "durable": True}
        self.plain = connection.session()
        self.plain.consumer(self.topic, prefetch=0, **self.subscription).close()
        self.waiting = {"queue": [], "subscription": []}
        self.dead, self.parties, self.bins = [], [], []
        self.bodies = self.places = 0

    def teardown(self):
        for party in self.parties:
            party.session.close()
        self.plain.close()

    def store(self, lane, body, priority, colour):
        self.places += 1
        self.waiting[lane].append(Entry(-priority, self.places, body, colour))

    def give_back(self, party, held):
        for entry, _ in held:
            entry.failures += 1
            spent = entry.failures == MAX_DELIVERIES
            (self.dead if spent else self.waiting[party.lane]).append(entry)
        party.held = [each for each in party.held if each not in held]

    def party(self, data, *modes):
        return data.draw(st.sampled_from([p for p in self.parties if not modes or p.mode in modes]))

    def has(self, *modes):
        return any(party.mode in modes for party in self.parties)

    @initialize(data=st.data())
    def begin(self, data):
        self.open("transacted", data.draw(LANES), None)
        self.send(
            data.draw(st.lists(st.tuples(LANES, st.just(4), COLOURS), min_size=3, max_size=6)), None
        )

    @precondition(lambda self: len(self.parties) < 4)
    @rule(
        mode=st.sampled_from(["auto", "client", "individual", "transacted"]),
        lane=LANES,
        colour=st.none() | COLOURS,
    )
    def open(self, mode, lane, colour):
        session = self.connection.session(mode)
        if lane == "queue":
            selector = colour and f"colour = '{colour}'"
            consumer = session.consumer(self.queue, selector=selector, prefetch=0)
        else:
            consumer, colour = session.consumer(self.topic, prefetch=0, **self.subscription), None
        self.parties.append(Party(session, consumer, mode, lane, colour))

    @rule(
        messages=st.lists(
            st.tuples(LANES, st.sampled_from([0, 4, 4, 9]), COLOURS), min_size=1, max_size=3
        ),
        data=st.none() | st.data(),
    )
    def send(self, messages, data):
        party = data and self.has("transacted") and self.party(data, "transacted")
        for lane, priority, colour in messages:
            self.bodies += 1
            # Every third is large, and so is stored apart from its headers.
            body = {"n": self.bodies, "padding": "x" * (5000 if self.bodies % 3 == 0 else 0)}
            (party.session if party else self.plain).send(
                self.queue if lane == "queue" else self.topic,
                body,
                priority=priority,
                properties={"colour": colour},
            )
            if party:
                party.unsent.append((lane, self.bodies, priority, colour))
            else:
                self.store(lane, self.bodies, priority, colour)

    @precondition(lambda self: self.parties)
    @rule(data=st.data(), times=st.integers(1, 3))
    def receive(self, data, times):
        party = self.party(data)
        for _ in range(times):
            message = party.consumer.receive(timeout=0)
            waiting = self.waiting[party.lane]
            entry = min((e for e in waiting if party.colour in (None, e.colour)), default=None)
            got = message and (message.body["n"], message.delivery_count)
            assert got == (entry and (entry.body, entry.failures + 1))
            if entry:
                waiting.remove(entry)
                if party.mode != "auto":
                    party.held.append((entry, message))

    @precondition(lambda self: any(party.held or party.unsent for party in self.parties))
    @rule(data=st.data(), verb=st.sampled_from(["keep", "undo", "undo", "nack", "reject"]))
    def settle(self, data, verb):
        party = data.draw(st.sampled_from([p for p in self.parties if p.held or p.unsent]))
        if verb == "undo":
            (party.session.rollback if party.mode == "transacted" else party.session.recover)()
            party.unsent = []
            self.give_back(party, party.held)
        elif party.mode == "transacted":
            party.session.commit()
            for sent in party.unsent:
                self.store(*sent)
            party.held, party.unsent = [], []
        else:
            entry, message = one = data.draw(st.sampled_from(party.held))
            if verb == "nack":
                message.nack()
                self.give_back(party, [one])
                return
            (message.reject if verb == "reject" else message.acknowledge)()
            self.dead += [entry] if verb == "reject" else []
            everything = verb == "keep" and party.mode == "client"
            party.held = [] if everything else [each for each in party.held if each is not one]

    @precondition(lambda self: self.parties)
    @rule(data=st.data())
    def close(self, data):
        party = self.party(data)
        party.session.close()
        self.give_back(party, party.held)
        self.parties.remove(party)

    @precondition(lambda self: self.waiting["queue"])
    @rule(colour=st.none() | COLOURS)
    def purge(self, colour):
        selector = f"colour = '{colour}'" if colour else ""
        job = self.server.api("POST", f"purge/{self.queue.name}", selector=selector)
        gone = [entry for entry in self.waiting["queue"] if colour in (None, entry.colour)]
        assert job["changed"] == len(gone)
        self.waiting["queue"] = [entry for entry in self.waiting["queue"] if entry not in gone]
        self.bins += [(job["id"], gone)] if gone else []

    @precondition(lambda self: self.bins)
    @rule()
    def undo_purge(self):
        job, entries = self.bins.pop()
        self.server.api("POST", f"jobs/{job}/undo", wait=60)
        self.waiting["queue"] += entries

    @rule(kind=st.sampled_from(["queue", "topic"]))
    def rename(self, kind):
        """Sessions and consumers go on with the first name, and notice nothing (EXT-24)."""
        self.server.api("PATCH", f"{kind}s/{self.names[kind]}", {"name": (name := unique())})
        self.names[kind] = name

    @invariant()
    def counts_agree_with_browsing(self):
        browsed = [message.body["n"] for message in self.plain.browse(self.queue)]
        assert browsed == [entry.body for entry in sorted(self.waiting["queue"])]
        dead = [message.body["n"] for message in self.plain.browse(Queue(self.dead_letters))]
        assert sorted(dead) == sorted(entry.body for entry in self.dead)
        for lane, destination in (("queue", self.queue), ("subscription", self.topic)):
            status = self.server.api("GET", f"status/{destination.name}")
            held = sum(len(party.held) for party in self.parties if party.lane == lane)
            assert (status["ready"], status["held"]) == (len(self.waiting[lane]), held)


def test_the_broker_does_what_the_model_does(server, client):
    """QUEUE-1, QUEUE-2, QUEUE-4, QUEUE-8, ACK-2, ACK-5, ACK-6, ACK-7, TX-2, TX-3, TX-6, EXT-6"""
    connection = client.connect()
    run_state_machine_as_test(
        seed(1)(lambda: Broker(server, connection)),
        settings=settings(
            max_examples=15,
            stateful_step_count=40,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
