"""Five clients behind one face, so that a promise is written once for every pair of them.

Each has `send(destination, body, **headers) -> id` and `open(destination, selector) -> receiver`.
A receiver has `destination`, `receive() -> Got`, `acknowledge()` for the last message, and
`close()`. Opening None makes a temporary queue.
"""

import json
import time
from dataclasses import dataclass, field
from types import SimpleNamespace
from urllib.parse import quote

import waypost
from messaging.gateways.stomp.addresses import AddressBook, spell
from messaging.operations.documents import dump_value, load_value
from tests.protocols.stomp_client import PATIENCE, StompClient
from tests.support.naming import unique
from waypost.model.conversions import convert, to_string
from waypost.model.destinations import Destination, Topic, parse_destination
from waypost.model.values import Char, type_name

KINDS = {str: "text", bytes: "bytes", dict: "map", list: "stream"}


@dataclass
class Headers:
    properties: dict = field(default_factory=dict)
    correlation_id: str | None = None
    type: str | None = None
    reply_to: Destination | None = None
    priority: int = 4
    persistent: bool = True
    ttl: float = 0


@dataclass
class Got:
    id: str
    destination: Destination
    body: object
    headers: Headers  # with a ttl of True if it expires
    user: str
    count: int


def each_value(body, change):
    if isinstance(body, dict):
        return {name: change(value) for name, value in body.items()}
    return [change(value) for value in body] if isinstance(body, list) else change(body)


def parse(text):
    return text and parse_destination(text)


class Python:
    def __init__(self, server):
        with waypost.InitialContext(server.url, user=server.user, password=server.password) as c:
            self._factory = c.lookup("ConnectionFactory")
        self._connection = self._factory.connect()
        self._session = self._connection.session()
        self.close = self._connection.close

    def send(self, destination, body, **headers):
        return self._session.send(destination, body, **headers).id

    def open(self, destination, selector=None):
        connection = self._factory.connect()
        session, last = connection.session("individual"), []
        destination = destination or session.temporary_queue()
        consumer = session.consumer(destination, selector=selector)

        def receive():
            last[:] = [m := consumer.receive(timeout=PATIENCE)]
            headers = Headers(
                dict(m.properties),
                *(m.correlation_id, m.type, m.reply_to, m.priority, m.persistent),
                bool(m.expiration),
            )
            return Got(m.id, m.destination, m.body, headers, m.user, m.delivery_count)

        return SimpleNamespace(
            destination=destination,
            receive=receive,
            acknowledge=lambda: last[0].acknowledge(),
            close=connection.close,
        )


class Java:
    def __init__(self, server, jvm):
        self._process = jvm.start("suite.Driver", **jvm.login_properties(server))

    def close(self):
        self._process.communicate()

    def _do(self, verb, **order):
        print(json.dumps({"do": verb, **order}), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        assert "error" not in answer, answer
        return answer["result"]

    @staticmethod
    def _write(value):
        return type_name(value), value.hex() if isinstance(value, bytes) else to_string(value)

    @classmethod
    def _read(cls, given):
        if isinstance(given, dict) or not isinstance(given[0], str):
            return each_value(given, cls._read)
        kind, text = given
        return {"bytes": bytes.fromhex, "char": Char}.get(kind, lambda t: convert(t, kind))(text)

    def send(self, destination, body, kind=None, **given):
        headers = Headers(**given)
        order = vars(headers) | {
            "destination": str(destination),
            "kind": kind or KINDS[type(body)],
            "body": each_value(body, self._write),
            "properties": each_value(headers.properties, self._write),
            "reply_to": headers.reply_to and str(headers.reply_to),
            "ttl_ms": int(headers.ttl * 1000),
        }
        return self._do("send", **order)

    def open(self, destination, selector=None):
        name = unique("r")
        source = self._do(
            "open", receiver=name, source=destination and str(destination), selector=selector
        )

        def receive():
            m = SimpleNamespace(**self._do("receive", receiver=name))
            # The clients list these headers among the properties.
            for header in ("JMSXUserID", "JMSXGroupSeq", "JMSXDeliveryCount"):
                m.properties.pop(header, None)
            headers = Headers(
                self._read(m.properties),
                *(m.correlation_id, m.type, parse(m.reply_to), m.priority, m.persistent, m.expires),
            )
            return Got(m.id, parse(m.destination), self._read(m.body), headers, m.user, m.count)

        return SimpleNamespace(
            destination=parse(source),
            receive=receive,
            acknowledge=lambda: self._do("acknowledge", receiver=name),
            close=lambda: self._do("close", receiver=name),
        )


class Amqp(Java):
    """The same program, on Qpid JMS."""


class Stomp:
    """Properties are strings, and maps and streams are JSON. A sender is told no id."""

    def __init__(self, server):
        self._server, self._client = server, StompClient(server)
        self.close = self._client.close

    def send(self, destination, body, **given):
        headers, kind = Headers(**given), KINDS[type(body)]
        data = body if kind == "bytes" else (body if kind == "text" else json.dumps(body)).encode()
        fields = {
            "amq-msg-type": kind,
            "content-length": len(data),
            "correlation-id": headers.correlation_id,
            "type": headers.type,
            "reply-to": headers.reply_to and spell(headers.reply_to),
            "priority": headers.priority,
            "persistent": headers.persistent,
            "expires": headers.ttl and int((time.time() + headers.ttl) * 1000),
            **headers.properties,
        }
        stated = {name: to_string(value) for name, value in fields.items() if value is not None}
        self._client.send(spell(destination), data, stated)

    def open(self, destination, selector=None):
        client, last = StompClient(self._server), []
        addresses = AddressBook(client.connected["session"], lambda _: None)
        address = spell(destination) if destination else "/temp-queue/r"
        client.subscribe(address, ack="client-individual", selector=selector or "")

        def receive():
            last[:] = [frame := client.next()]
            rest = dict(frame.headers)
            kind = rest.pop("amq-msg-type", "bytes" if "content-length" in rest else "text")
            body = {"bytes": bytes, "text": bytes.decode}.get(kind, json.loads)(frame.body)
            for name in ("subscription", "ack", "timestamp", "redelivered"):
                rest.pop(name, None)
            rest = {name: value for name, value in rest.items() if not name.startswith("content-")}
            headers = Headers(
                rest,
                *(rest.pop("correlation-id", None), rest.pop("type", None)),
                addresses.read(rest.pop("reply-to")) if "reply-to" in rest else None,
                *(int(rest.pop("priority")), rest.pop("persistent", "") == "true"),
                rest.pop("expires") != "0",
            )
            sent = rest.pop("message-id"), addresses.read(rest.pop("destination"))
            return Got(
                *sent, body, headers, rest.pop("JMSXUserID"), int(rest.pop("JMSXDeliveryCount"))
            )

        return SimpleNamespace(
            destination=addresses.read(address),
            receive=receive,
            acknowledge=lambda: client.settle(last[0]),
            close=client.close,
        )


class Rest:
    """It has no connection: so no temporary queue, and closing gives its leases back."""

    def __init__(self, server):
        self._server = server

    def close(self):
        pass

    def send(self, destination, body, **given):
        headers, kind = Headers(**given), KINDS[type(body)]
        document = vars(headers) | {
            "destination": str(destination),
            "body_type": kind,
            "properties": each_value(headers.properties, dump_value),
            "reply_to": headers.reply_to and str(headers.reply_to),
        }
        if kind == "bytes":
            document["body_base64"] = dump_value(body)["bytes"]
        else:
            document["body"] = each_value(body, dump_value)
        return self._server.api("POST", "send", {"messages": [document]})["ids"][0]

    def open(self, destination, selector=None):
        api, leases = self._server.api, []
        path = f"receive/{quote(destination.name)}"
        options = {"kind": destination.kind, "selector": selector or ""}
        if isinstance(destination, Topic):
            options["subscription"] = unique("s")
            assert api("POST", path, **options) is None

        def receive():
            m = SimpleNamespace(**api("POST", path, wait=PATIENCE, **options))
            leases.append(m.receipt)
            body = {"bytes": m.body_base64} if m.body_type in ("bytes", "object") else m.body
            headers = Headers(
                each_value(m.properties, load_value),
                *(m.correlation_id, m.type, parse(m.reply_to), m.priority, m.persistent),
                bool(m.expires_ms),
            )
            body = each_value(body, load_value) if body is m.body else load_value(body)
            return Got(m.id, parse(m.destination), body, headers, m.user, m.deliveries)

        return SimpleNamespace(
            destination=destination,
            receive=receive,
            acknowledge=lambda: api("POST", f"leases/{leases.pop()}/ack"),
            close=lambda: [api("POST", f"leases/{leases.pop()}/nack") for _ in list(leases)],
        )
