"""Random acts of operators and of users with different rights, on a real broker.

The model does not predict which acts are refused. It keeps the books: after every step each
confirmed message must be where it belongs, unless someone with the right has read or removed it.
MODEL_SEED and MODEL_EXAMPLES make other and longer runs.
"""

import json
import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import waypost
from tests.console.driving import connect
from tests.support.clients import drain
from tests.support.naming import unique

# The rights of each user on the destinations of each team. Admin has them all.
GRANTS = {
    "red": {"red": {"send", "consume", "browse"}},
    "blue": {"blue": {"send", "consume", "browse", "repair"}},
    "both": {"red": {"send", "consume"}, "blue": {"send", "consume"}},
}
USERS = st.sampled_from(["admin", *GRANTS])
KINDS = st.sampled_from(["queue", "topic", "topic"])
NAMES = st.sampled_from(["red.1", "red.2", "blue.1", "blue.2"])
WAYS = st.sampled_from(["bound", "bound", "red.>", "red.1", "red.2", "blue.1"])
SUBSCRIPTIONS = st.sampled_from(["main", "other"])
# All select every message. The first two are one selector, spelled differently.
SELECTORS = st.sampled_from(["n >= 0", "(n>=0)", "n >= 0", "n < 1000000"])


@dataclass(eq=False)
class Place:
    """A queue or topic, whatever it is called."""

    kind: str
    uid: str
    names: list  # its own is the last
    deleted: bool = False


@dataclass(eq=False)
class Backlog:
    """A queue's or subscription's messages: each one's number, and where it was sent."""

    key: str
    place: Place | None = None  # a queue's
    name: str = ""  # a subscription's, as are the rest
    owner: str = ""
    messages: dict = field(default_factory=dict)


class SharedBroker(RuleBasedStateMachine):
    def __init__(self, server, logins, sessions, seen):
        super().__init__()
        self.server, self.logins, self.sessions, self.seen = server, logins, sessions, seen
        self.prefix = unique("m")
        self.places, self.backlogs = [], {}
        self.deletions = []  # each job that can be undone, with the messages that it took
        self.sent = {}

    # Looking.

    def call(self, user, method, path, body=None, **params):
        """The answer, or None if the call was refused."""
        auth = self.logins[user].auth
        answer = self.server.http.request(
            method, f"/api/v1/{path}", json=body, params=params, auth=auth
        )
        assert not answer.is_server_error, answer.text
        return (answer.json() if answer.content else {}) if answer.is_success else None

    def full(self, name):
        return f"{self.prefix}.{name}"

    def live(self, kind=None):
        return [p for p in self.places if not p.deleted and kind in (None, p.kind)]

    def listed(self):
        every = self.server.api("GET", "subscriptions")
        return {each["id"]: each for each in every if each["name"].startswith(self.prefix)}

    def address(self, backlog):
        if backlog.place:
            return backlog.place.names[-1], "queue"
        return backlog.key, "subscription"

    def visible(self):
        listed = self.listed()
        return [
            each
            for each in self.backlogs.values()
            if each.key in listed or (each.place and not each.place.deleted)
        ]

    def holds(self, backlog):
        name, kind = self.address(backlog)
        lines = self.server.http.get(f"/api/v1/export-messages/{name}", params={"kind": kind})
        return sorted(json.loads(line)["properties"]["n"] for line in lines.text.splitlines())

    def may(self, user, right, place):
        """A deleted destination has no name of its own, so any that it had will do."""
        teams = [name.split(".")[1] for name in place.names[0 if place.deleted else -1 :]]
        return user == "admin" or any(right in GRANTS[user].get(team, ()) for team in teams)

    def remove(self, user, right, backlog, numbers):
        for number in numbers:
            assert self.may(user, right, backlog.messages[number]), (user, right, number)
        return {number: backlog.messages.pop(number) for number in numbers}

    def note_deletion(self, taken, place=None):
        job = self.server.api("GET", "jobs")[0]
        assert job["undo_until"], job
        assert job["changed"] == sum(map(len, taken.values())), (job, taken)
        self.deletions.append((job["id"], taken, place))

    # What operators do.

    @initialize()
    def begin(self):
        for kind, name in (("topic", "red.1"), ("topic", "blue.1"), ("queue", "red.1")):
            self.create(kind, name)
        self.bind("topic", self.places[0])
        self.bind("queue", self.places[2])
        self.open("both", "main", "bound", "n >= 0", reads=False)
        self.send("admin", "topic", "bound")

    @rule(kind=KINDS, name=NAMES)
    def create(self, kind, name):
        if row := self.call("admin", "POST", f"{kind}s", {"name": self.full(name), "bind": []}):
            self.places.append(place := Place(kind, row["uid"], [row["name"]]))
            if kind == "queue":
                self.backlogs[place.uid] = Backlog(place.uid, place)

    @precondition(lambda self: self.live())
    @rule(data=st.data(), name=NAMES)
    def rename(self, data, name):
        place = data.draw(st.sampled_from(self.live()))
        path = f"{place.kind}s/{place.names[-1]}"
        if row := self.call("admin", "PATCH", path, {"name": self.full(name)}):
            place.names.append(row["name"])
            self.seen.add("rename")

    def bind(self, kind, place):
        self.server.bind(f"{self.prefix}/{kind}", kind, place.names[-1])

    @precondition(lambda self: self.live())
    @rule(data=st.data())
    def rebind(self, data):
        place = data.draw(st.sampled_from(self.live()))
        self.bind(place.kind, place)
        self.seen.add("rebind")

    @rule(kind=KINDS)
    def unbind(self, kind):
        self.server.api("DELETE", f"names/{self.prefix}/{kind}")
        self.seen.add("unbind")

    @precondition(lambda self: self.live())
    @rule(data=st.data(), force=st.booleans())
    def delete(self, data, force):
        place, before = data.draw(st.sampled_from(self.live())), self.visible()
        if self.call("admin", "DELETE", f"{place.kind}s/{place.names[-1]}", force=force) is None:
            return
        place.deleted = True
        gone = [each for each in before if each not in self.visible()]
        taken = {each: self.remove("admin", "repair", each, [*each.messages]) for each in gone}
        assert force or not any(taken.values())
        self.note_deletion(taken, place)
        self.seen.add("delete")

    @precondition(lambda self: self.deletions)
    @rule()
    def undo(self):
        job, taken, place = self.deletions.pop()  # The latest, since it may rest on earlier ones.
        undone = self.server.api("POST", f"jobs/{job}/undo", wait=60)
        if place:
            place.deleted = False
            place.names.append(undone["subject"])
        for backlog, messages in taken.items():
            backlog.messages |= messages
        self.seen.add("undo")

    # What users do.

    def destination(self, kind, way):
        cls = waypost.Queue if kind == "queue" else waypost.Topic
        return f"{self.prefix}/{kind}" if way == "bound" else cls(self.full(way))

    def leads_to(self, kind, way):
        """As the broker says, since former names make that depend on the order of many acts."""
        name, how = (f"{self.prefix}/{kind}", "name") if way == "bound" else (self.full(way), kind)
        status = self.call("admin", "GET", f"status/{name}", kind=how)
        return status and next(p for p in self.live(kind) if p.names[-1] == status["name"])

    @rule(user=USERS, kind=KINDS, way=WAYS)
    def send(self, user, kind, way):
        number, place = len(self.sent), self.leads_to(kind, way)
        if not place:
            return
        try:
            self.sessions[user].send(self.destination(kind, way), "", properties={"n": number})
        except waypost.JMSSecurity:
            assert not self.may(user, "send", place)
            return
        assert self.may(user, "send", place)
        self.sent[number] = place
        if kind == "queue":
            self.backlogs[place.uid].messages[number] = place
        for key, listed in self.listed().items() if kind == "topic" else ():
            backlog, name = self.backlogs[key], place.names[-1]
            is_on_it = listed["topic"] == name or name.startswith(listed["topic"].rstrip(">") + "1")
            is_owed = is_on_it and self.may(backlog.owner, "consume", place)
            if not listed["set_aside"] and (is_owed or number in self.holds(backlog)):
                backlog.messages[number] = place

    @rule(user=USERS, name=SUBSCRIPTIONS, way=WAYS, selector=SELECTORS, reads=st.booleans())
    def open(self, user, name, way, selector, reads):
        if not (way.endswith(">") or self.leads_to("topic", way)):
            return
        name, before = self.full(name), self.listed()
        options = {"subscription": name, "shared": True, "selector": selector, "prefetch": 0}
        try:
            with self.sessions[user].consumer(self.destination("topic", way), **options) as reader:
                got = (
                    [m.properties["n"] for m in iter(lambda: reader.receive(0), None)]
                    if reads
                    else []
                )
        except waypost.JMSSecurity:
            assert self.listed().keys() == before.keys()
            self.seen.add("refusal")
            return
        after = self.listed()
        [key] = [key for key, each in after.items() if each["name"] == name]
        for replaced in [k for k, each in before.items() if each["name"] == name and k != key]:
            old = self.backlogs[replaced]
            if user != old.owner:
                assert all(self.may(user, "repair", place) for place in old.messages.values())
            self.seen.add("set aside" if old.messages else "replacement")
        backlog = self.backlogs.setdefault(key, Backlog(key, name=name, owner=user))
        self.remove(user, "consume", backlog, got)
        assert not (reads and backlog.messages)
        self.seen.update(["read"] if got else [])

    @rule(user=USERS, way=WAYS)
    def receive(self, user, way):
        if place := self.leads_to("queue", way):
            with suppress(waypost.JMSSecurity):
                reader = self.sessions[user].consumer(self.destination("queue", way), prefetch=0)
                with reader:
                    count = len(drain(reader))
                backlog = self.backlogs[place.uid]
                assert count == len(self.remove(user, "consume", backlog, [*backlog.messages]))

    @rule(user=USERS, name=SUBSCRIPTIONS)
    def unsubscribe(self, user, name):
        before = self.listed()
        with suppress(waypost.JMSSecurity, waypost.InvalidDestination):
            self.sessions[user].unsubscribe(self.full(name))
        for key in before.keys() - self.listed().keys():
            backlog = self.backlogs[key]
            right = "consume" if user == backlog.owner else "repair"
            if taken := self.remove(user, right, backlog, [*backlog.messages]):
                self.note_deletion({backlog: taken})

    @precondition(lambda self: self.backlogs)
    @rule(data=st.data(), user=USERS, act=st.sampled_from(["browse", "purge", "delete"]))
    def repair(self, data, user, act):
        backlog = data.draw(st.sampled_from(list(self.backlogs.values())))
        if backlog not in self.visible():
            return
        name, kind = self.address(backlog)
        if act == "browse":
            if self.call(user, "GET", f"browse/{name}", kind=kind):
                assert all(self.may(user, "browse", place) for place in backlog.messages.values())
            return
        if act == "purge":
            done = self.call(user, "POST", f"purge/{name}", kind=kind)
        else:
            done = self.call(user, "DELETE", f"subscriptions/{backlog.key}")
        if done is not None and (backlog.messages or act == "delete"):
            self.note_deletion({backlog: self.remove(user, "repair", backlog, [*backlog.messages])})

    # The books.

    @invariant()
    def every_message_is_where_it_belongs(self):
        visible = self.visible()
        for backlog in self.backlogs.values():
            assert sorted(backlog.messages) == (self.holds(backlog) if backlog in visible else [])

    def teardown(self):
        while self.deletions:
            self.undo()
        self.every_message_is_where_it_belongs()
        for key in self.listed():  # or their wildcards would slow the next examples down
            self.server.api("DELETE", f"subscriptions/{key}")


def test_every_message_is_accounted_for(make_server):
    """TOPIC-6, TOPIC-9, TOPIC-13, EXT-24, NAME-12"""
    server, seen = make_server().start(), set()
    logins = {"admin": server.admin}
    for user, teams in GRANTS.items():
        grants = {f"*.{team}.>": rights for team, rights in teams.items()}
        logins[user] = server.login(grants=grants | {"*/*": ["lookup"]})
    with ExitStack() as stack:
        sessions = {
            user: stack.enter_context(connect(server, login)).session()
            for user, login in logins.items()
        }
        run_state_machine_as_test(
            seed(int(os.environ.get("MODEL_SEED", 1)))(
                lambda: SharedBroker(server, logins, sessions, seen)
            ),
            settings=settings(
                max_examples=int(os.environ.get("MODEL_EXAMPLES", 12)),
                stateful_step_count=40,
                deadline=None,
                database=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            ),
        )
    assert seen >= {"rename", "rebind", "unbind", "delete", "undo", "set aside", "refusal", "read"}
