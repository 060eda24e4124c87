"""A call that succeeds for each operation of the OpenAPI schema, and the objects that it needs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from schemathesis.core import NOT_SET

import waypost
from tests.server.passing import session_on
from tests.support.naming import unique
from tests.support.waiting import wait_until
from tests.support.webhook import Webhook


@dataclass(frozen=True)
class Call:
    """`target` is the path's parameter. A whole value such as "$queue" names one of `Objects`."""

    target: str = ""
    query: dict[str, Any] = field(default_factory=dict)
    body: Any = NOT_SET
    media_type: str | None = None
    member: str = ""  # the second parameter, of a team's routes


_BIND = Call("$fresh", body={"type": "queue", "target": "$queue"})
_DESCRIBE = {"description": "changed"}
_ROUTES = ["queue://copies", {"kind": "queue", "name": "large", "selector": "size > 9"}]
_LEAP_DAY = "0 0 29 2 *"
_LINE = b'{"body": "x"}\n'

# An operation without a parameter or a body needs no row.
CALLS = {
    "GET lookup/{name}": [Call(name) for name in ("$queue", "$factory", "$context")]
    + [Call("$link", {"follow": False})],
    "GET names/{name}": [Call("$context")],
    "POST names/{name}": [_BIND, Call("$fresh", body={"type": "context"})],
    "PUT names/{name}": [_BIND],
    "DELETE names/{name}": [Call("$link")],
    "POST rename": [Call(body={"name": "$link", "to": "$fresh"})],
    "GET history/{name}": [Call("$link")],
    "POST revert/{change}": [Call("$change")],
    "GET lookups/{name}": [Call("$looked_up")],
    "POST queues": [Call(body={"name": "$fresh", "forward_to": _ROUTES})],
    "GET queues/{name}": [Call("$queue")],
    "PATCH queues/{name}": [Call("$queue", body=_DESCRIBE)],
    "DELETE queues/{name}": [Call("$queue", {"force": True})],
    "POST topics": [Call(body={"name": "$fresh"})],
    "GET topics/{name}": [Call("$topic")],
    "PATCH topics/{name}": [Call("$topic", body=_DESCRIBE)],
    "DELETE topics/{name}": [Call("$topic", {"force": True})],
    "POST factories": [Call(body={"name": "$fresh"})],
    "GET factories/{name}": [Call("$factory")],
    "PATCH factories/{name}": [Call("$factory", body=_DESCRIBE)],
    "DELETE factories/{name}": [Call("$factory")],
    "POST users": [Call(body={"username": "$fresh", "groups": ["viewer"]})],
    "GET users/{name}": [Call("$user")],
    "PATCH users/{name}": [Call("$user", body={"groups": ["viewer"]})],
    "DELETE users/{name}": [Call("$user")],
    "POST groups": [Call(body={"name": "$fresh"})],
    "GET groups/{name}": [Call("$group")],
    "PATCH groups/{name}": [Call("$group", body={"name": "$fresh"})],
    "DELETE groups/{name}": [Call("$group")],
    "POST grants": [Call(body={"user": "$user", "role": "viewer"})],
    "GET grants/{name}": [Call("$grant")],
    "PATCH grants/{name}": [Call("$grant", body={"rights": ["send"]})],
    "DELETE grants/{name}": [Call("$grant")],
    "POST tokens": [Call(body={"label": "mine"})],
    "DELETE tokens/{token}": [Call("$token")],
    "GET export": [Call(), Call(query={"format": "properties"})],
    "POST apply": [Call(body="queues: {applied: {max_depth: 9}}", media_type="text/plain")],
    "POST apply-files": [
        Call(body={"files": [{"name": "a", "content_base64": "cXVldWVzOiBbYV0="}]})
    ],
    "POST password": [Call(body={"old_password": "$password", "password": "$password"})],
    "POST teams": [Call(body={"name": "$fresh", "owns": ["$fresh"], "max_bytes": 1000})],
    "GET teams/{name}": [Call("$team")],
    "PATCH teams/{name}": [Call("$team", body=_DESCRIBE)],
    "DELETE teams/{name}": [Call("$team")],
    "GET teams/{name}/usage": [Call("$team")],
    **{
        f"{method} teams/{{name}}/{kind}s/{{member}}": [Call("$team", body=body, member=f"${kind}")]
        for method, body in (("PUT", {"role": "viewer"}), ("DELETE", NOT_SET))
        for kind in ("user", "group", "application")
    },
    "POST policies": [Call(body={"name": "$fresh", "settings": {"forward_to": _ROUTES}})],
    "GET policies/{name}": [Call("$policy")],
    "PATCH policies/{name}": [Call("$policy", body={"settings": {"max_depth": None}})],
    "DELETE policies/{name}": [Call("$policy")],
    "POST declared-subscriptions": [Call(body={"name": "$fresh", "topic": "$topic"})],
    "GET declared-subscriptions/{name}": [Call("$declared")],
    "PATCH declared-subscriptions/{name}": [Call("$declared", body={"selector": "a = 1"})],
    "DELETE declared-subscriptions/{name}": [Call("$declared")],
    "POST notifiers": [Call(body={"name": "$fresh", "match": ["$fresh"]})],
    "GET notifiers/{name}": [Call("$notifier")],
    "PATCH notifiers/{name}": [Call("$notifier", body={"match": ["$fresh"]})],
    "DELETE notifiers/{name}": [Call("$notifier")],
    "POST notifiers/{name}/secret": [Call("$notifier")],
    "POST notifiers/{name}/test": [Call("$notifier")],
    "POST bridges": [Call(body={"name": "$fresh", "url": "$own_url", "from": "a", "paused": True})],
    "GET bridges/{name}": [Call("$bridge")],
    "PATCH bridges/{name}": [Call("$bridge", body={"selector": "a = 1"})],
    "DELETE bridges/{name}": [Call("$bridge")],
    "POST schedules": [Call(body={"name": "$fresh", "to": "$queue", "cron": _LEAP_DAY})],
    "GET schedules/{name}": [Call("$schedule")],
    "PATCH schedules/{name}": [Call("$schedule", body={"properties": {"a": "b"}})],
    "DELETE schedules/{name}": [Call("$schedule")],
    "GET repeating": [Call(query={"limit": 5})],
    **{
        f"POST repeating/{act}": [Call(body={"id": "$repeating"})]
        for act in ("pause", "resume", "cancel")
    },
    "POST silences": [Call(body={"pattern": "$fresh", "span": "1min"})],
    "DELETE silences/{silence}": [Call("$silence")],
    "POST send": [
        Call(body={"messages": [{"destination": "$queue"}], "acknowledge": ["$receipt"]})
    ],
    "POST send/{name}": [
        Call("$queue", {"properties": '{"count": 3}'}, "hello", "text/plain"),
        Call("$topic", body={"id": 7}),
        Call("$queue", body=b"\xff", media_type="application/octet-stream"),
    ],
    "POST request/{name}": [Call("$answered", {"timeout": 30}, "ping", "text/plain")],
    "POST receive/{name}": [
        Call("$queue"),
        Call("$queue", body={"selector": "1 = 2"}),
        Call("$topic", {"subscription": "$topic"}),
    ],
    "POST leases/{receipt}/ack": [Call("$receipt")],
    "POST leases/{receipt}/renew": [Call("$receipt")],
    "POST leases/{receipt}/nack": [Call("$receipt")],
    "POST leases/{receipt}/reject": [Call("$receipt")],
    "GET browse/{name}": [Call("$queue"), Call("$held", {"state": "held"}), Call("$dead_letters")],
    "GET find": [Call(query={"id": "$message_id"}), Call(query={"id": "ID:none"})],
    "GET causes/{name}": [Call("$dead_letters")],
    "GET tail/{name}": [Call("$topic", {"seconds": 0})],
    "GET export-messages/{name}": [Call("$queue")],
    "POST import-messages/{name}": [
        Call("$queue", query, _LINE, "application/x-ndjson") for query in ({}, {"dry_run": True})
    ],
    "POST purge/{name}": [
        Call("$queue", {"dry_run": True}),
        Call("$queue", body={"tickets": ["$ticket"]}),
        Call("$queue"),
    ],
    "POST repair/{name}": [
        Call("$queue", body={"action": "copy", "to": "$topic"}),
        Call("$dead_letters", body={"action": "retry", "dry_run": True}),
    ],
    "POST resend/{name}": [Call("$queue", body={"ticket": "$ticket", "keep": True})],
    "POST pause/{name}": [Call("$queue")],
    "POST resume/{name}": [Call("$queue")],
    "GET jobs/{job}": [Call("$job")],
    "POST jobs/{job}/cancel": [Call("$job")],
    "POST jobs/{job}/undo": [Call("$job")],
    "POST jobs/{job}/erase": [Call("$job")],
    "GET status/{name}": [
        Call("$held"),
        Call("$topic"),
        Call("$consumed"),
        Call("$subscription", {"kind": "subscription"}),
    ],
    "GET trace": [Call(query={"key": "$message_id"}), Call(query={"key": "none"})],
    "GET asyncapi": [Call(), Call(query={"start": "$queue"})],
    "GET series/{name}": [Call("$queue")],
    "DELETE connections/{connection}": [Call("$connection")],
    "DELETE subscriptions/{subscription}": [Call("$subscription")],
    "DELETE damaged-segments/{segment}": [Call("0-1767225600000-0123456789ab.segment")],
    "POST transactions/{xid}/commit": [Call("$xid")],
    "POST transactions/{xid}/rollback": [Call("$xid")],
}


class Objects(ExitStack):
    """Real things on a server, each made by its admin when it is first asked for."""

    def __init__(self, server):
        super().__init__()
        self.server, self.api = server, server.api

    @property
    def fresh(self):
        return unique()

    def fill(self, value):
        if isinstance(value, dict):
            return {key: self.fill(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.fill(each) for each in value]
        return getattr(self, value[1:]) if str(value).startswith("$") else value

    def _filled(self, name):
        messages = [
            {"body": "text", "properties": {"attempt": {"short": 1}}, "reply_to": "queue://r"},
            {"body_type": "map", "body": {"photo": {"bytes": "/9j/"}}, "ttl": 600},
            {"body_base64": "/9j/", "correlation_id": "c", "type": "photo"},
            {"body": {"id": 7}, "delay": 600},
        ]
        self.api("POST", "send", {"messages": [each | {"destination": name} for each in messages]})
        return name

    @cached_property
    def queue(self):
        return self._filled(self.server.queue())

    @cached_property
    def topic(self):
        name = self.server.topic(retain_count=10)
        self.api("POST", f"receive/{name}", subscription=name)
        return self._filled(name)

    @cached_property
    def subscription(self):
        topic = self.topic
        return next(row["id"] for row in self.api("GET", "subscriptions") if row["topic"] == topic)

    @cached_property
    def ticket(self):
        return self.api("GET", f"browse/{self.queue}")["messages"][0]["ticket"]

    @cached_property
    def message_id(self):
        return self.api("GET", f"browse/{self.queue}")["messages"][0]["id"]

    @cached_property
    def receipt(self):
        return self.api("POST", f"receive/{self.queue}", lease=600)["receipt"]

    @cached_property
    def held(self):
        self.api("POST", f"receive/{self.queue}", lease=600)
        return self.queue

    @cached_property
    def dead_letters(self):
        self.api("POST", f"leases/{self.receipt}/reject", reason="unreadable")
        name = f"DLQ.{self.queue}"
        wait_until(lambda: self.server.http.get(f"/api/v1/queues/{name}").is_success)
        self.server.bind(name, "queue", name)
        return name

    @cached_property
    def job(self):
        return self.api("POST", f"purge/{self.queue}")["id"]

    @cached_property
    def answered(self):
        """A queue whose first request gets a reply."""
        name = self.server.queue()

        def reply():
            # The call that was to come may have been refused, so this does not wait for ever.
            while not over:
                if asked := self.api("POST", f"receive/{name}", wait=0.1):
                    answer = {"destination": asked["reply_to"], "body": "pong"}
                    answer["correlation_id"] = asked["correlation_id"] or asked["id"]
                    self.api("POST", "send", {"messages": [answer]})
                    return

        over = []
        self.enter_context(ThreadPoolExecutor(1)).submit(reply)
        self.callback(over.append, True)
        return name

    @cached_property
    def consumed(self):
        session = self.enter_context(session_on(self.server))
        session.consumer(waypost.Queue(name := self.server.queue()))
        return name

    @cached_property
    def connection(self):
        queue = self.consumed
        return self.api("GET", f"status/{queue}")["readers"][0]["connection"]

    @cached_property
    def xid(self):
        before = {row["xid"] for row in self.api("GET", "transactions")}
        with session_on(self.server, ack="xa") as session:
            xid = waypost.Xid(1, unique().encode(), b"")
            session.xa.start(xid)
            session.send(self.queue, "in doubt")
            session.xa.end(xid)
            session.xa.prepare(xid)
        [made] = {row["xid"] for row in self.api("GET", "transactions")} - before
        return made

    @cached_property
    def factory(self):
        return self.server.factory()

    @cached_property
    def context(self):
        name = unique()
        self.server.bind(f"{name}/queue", "queue", self.queue)
        self.server.bind(f"{name}/factory", "connection_factory", self.factory)
        self.server.bind(f"{name}/inner/link", "link", self.queue)
        return name

    @cached_property
    def link(self):
        self.server.bind(name := unique(), "link", "ConnectionFactory")
        return name

    @cached_property
    def change(self):
        return self.api("GET", f"history/{self.link}")[0]["id"]

    @cached_property
    def looked_up(self):
        self.api("GET", f"lookup/{self.queue}")
        wait_until(lambda: self.api("GET", f"lookups/{self.queue}"))
        return self.queue

    @cached_property
    def user(self):
        return self.api("POST", "users", {"username": unique()})["username"]

    @cached_property
    def group(self):
        return self.api("POST", "groups", {"name": unique()})["name"]

    @cached_property
    def grant(self):
        return self.api("POST", "grants", {"group": self.group, "role": "viewer"})["id"]

    @cached_property
    def token(self):
        return self.api("POST", "tokens", {"user": self.user, "label": "theirs"})["id"]

    @property
    def password(self):
        return self.server.password

    @cached_property
    def application(self):
        return unique()

    @cached_property
    def team(self):
        self.api("POST", "teams", {"name": (name := unique())})
        for kind in ("user", "group", "application"):
            self.api("PUT", f"teams/{name}/{kind}s/{getattr(self, kind)}", {"role": "developer"})
        return name

    @cached_property
    def policy(self):
        return self.api("POST", "policies", {"name": unique(), "settings": {"max_depth": 9}})[
            "name"
        ]

    @cached_property
    def declared(self):
        declaration = {"name": unique(), "topic": self.server.topic()}
        return self.api("POST", "declared-subscriptions", declaration)["name"]

    @cached_property
    def notifier(self):
        url, name = self.enter_context(Webhook()).url, unique()
        self.api("POST", "notifiers", {"name": name, "url": url, "match": [name]})
        self.callback(self.server.http.delete, f"/api/v1/notifiers/{name}")
        return name

    @cached_property
    def silence(self):
        return self.api("POST", "silences", {"pattern": unique(), "span": "1min"})["id"]

    @property
    def own_url(self):
        return f"tcp://127.0.0.1:{self.server.openwire_port}"

    @cached_property
    def bridge(self):
        return self._for_now("bridges", url=self.own_url, paused=True, **{"from": "a"})

    @cached_property
    def schedule(self):
        return self._for_now("schedules", to=self.queue, cron=_LEAP_DAY)

    def _for_now(self, collection, **settings):
        name = self.api("POST", collection, {"name": unique(), **settings})["name"]
        self.callback(self.server.http.delete, f"/api/v1/{collection}/{name}")
        return name

    @cached_property
    def repeating(self):
        with session_on(self.server) as session:
            return session.send(self.queue, "x", properties={"AMQ_SCHEDULED_CRON": _LEAP_DAY}).id
