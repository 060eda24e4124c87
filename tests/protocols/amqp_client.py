"""An AMQP client that does only what it is told, for what real ones give no control over."""

import itertools
import socket
from collections import namedtuple

from messaging.gateways.amqp.codec import encoding, frames, sections
from messaging.gateways.amqp.codec import performatives as p
from messaging.gateways.amqp.codec.sections import Header, Properties
from messaging.gateways.amqp.codec.values import Described, Symbol, ULong
from tests.support.naming import unique

PATIENCE = 20
Frame = namedtuple("Frame", "channel performative payload")
WIDE = 1_000_000  # as a window


def section(code, value):
    return encoding.descriptor(code) + encoding.encode(value)


def message(body, **properties):
    head = Header(True).encode() + (Properties(**properties).encode() if properties else b"")
    return head + section(sections.VALUE, body)


def selecting(text):
    return {"selector": Described(ULong(0x468C_0000_0004), text)}


def sasl(mechanism, response=None):
    return frames.SASL_HEADER + frames.pack(0, p.SaslInit(mechanism, response), kind=frames.SASL)


def plain(user, password):
    return sasl("PLAIN", f"\0{user}\0{password}".encode())


def samples(user="u", password="p", queue="wire.orders"):
    """A conversation, frame by frame. The first two pieces log in and begin a session."""
    rich = Properties(
        ULong(7), b"u", queue, "s", "topic://r", b"c", "text/plain", None, 9**13, 1, "g", 2
    )
    messages = [
        message("é" * 300),
        Header(True, 9, 5000).encode()
        + section(sections.ANNOTATIONS, {Symbol("x-opt-delivery-delay"): 1})
        + rich.encode()
        + section(sections.APPLICATION, {"n": 1.5, "b": b"\0", "JMS_WaypostReason": "forged"})
        + section(sections.DATA, b"a") * 2
        + section(sections.FOOTER, {}),
        message({"a": [1, {2: None}], "d": Described(Symbol("x"), True)}),
        section(sections.SEQUENCE, [1, "a", b"b"]),
    ]
    order, enlisted = encoding.descriptor(sections.VALUE), p.TransactionalState(b"1", p.Accepted())
    performatives = [
        (p.Attach("s", 0, p.SENDER, source=p.Source(), target=p.Target(queue)), b""),
        (p.Attach("r", 1, p.RECEIVER, source=p.Source(queue, filter=selecting("1=1"))), b""),
        (p.Attach("c", 2, p.SENDER, target=p.Coordinator()), b""),
        (p.Attach("b", 3, p.RECEIVER, source=p.Source(queue, distribution_mode="copy")), b""),
        (p.Attach("d", 4, p.RECEIVER, source=p.Source(dynamic=True)), b""),
        (p.Flow(0, 5, 0, WIDE, 1, 0, 9, drain=True, echo=True), b""),
        (p.Flow(0, 5, 0, WIDE, 3, 0, 2, drain=True), b""),
        *((p.Transfer(0, n, b"t", 0), each) for n, each in enumerate(messages)),
        (p.Transfer(2, 4, b"t"), order + p.Declare().encode()),
        (p.Transfer(0, 5, b"t", more=True, state=enlisted), messages[0][:99]),
        (p.Transfer(0), messages[0][99:]),
        (p.Disposition(p.RECEIVER, 0, 1, True, enlisted), b""),
        (p.Disposition(p.RECEIVER, 2, 9, False, p.Modified(True)), b""),
        (p.Transfer(2, 6, b"t"), order + p.Discharge(b"1").encode()),
        (p.Detach(1, True), b""),
        (p.End(), b""),
        (p.Close(), b""),
    ]
    return [
        plain(user, password) + frames.AMQP_HEADER,
        frames.pack(0, p.Open("c")) + frames.pack(0, p.Begin(None, 0, WIDE, WIDE)),
        *(frames.pack(0, *each) for each in performatives),
    ]


class Refused(Exception):
    """Its arguments are a condition and a description, or a SASL outcome's code."""


class AmqpClient:
    """One connection with one session. `opening` holds the fields of its `open`."""

    def __init__(self, server, login=None, *, greeting=None, link=None, window=WIDE, **opening):
        self.socket = link or socket.create_connection(("127.0.0.1", server.openwire_port))
        self.socket.settimeout(PATIENCE)
        self._decoder, self._early = frames.Decoder(), []
        self._handles, self._numbers = itertools.count(), itertools.count()
        self.window, self.frames_in, self._frames_out = window, 0, 0
        greeting = plain(*(login or server.admin).auth) if greeting is None else greeting
        try:
            self.socket.sendall(greeting)
            if greeting and (code := self.wait_for(p.SaslOutcome).outcome):
                raise Refused(code)
            self.socket.sendall(frames.AMQP_HEADER)
            self.write(p.Open(**{"container_id": unique("c"), **opening}))
            self.write(p.Begin(None, 0, window, WIDE))
            self.opened = self.wait_for(p.Open)
            self.wait_for(p.Begin)
        except BaseException:
            self.socket.close()
            raise

    def write(self, performative, payload=b""):
        self._frames_out += isinstance(performative, p.Transfer)
        self.socket.sendall(frames.pack(0, performative, payload))

    def frame(self, kind, handle=None):
        """The next frame of a kind. Others are kept for later; a close with an error raises."""

        def is_wanted(it):
            return isinstance(it, kind) and handle in (None, getattr(it, "handle", None))

        while not (found := [each for each in self._early if is_wanted(each.performative)]):
            while (frame := self._decoder.next()) is None:
                if not (data := self.socket.recv(1 << 16)):
                    raise ConnectionError("The server has closed the socket.")
                self._decoder.feed(data)
            if isinstance(it := frame[1], p.Close) and it.error:
                raise Refused(it.error.condition, it.error.description)
            self.frames_in += isinstance(it, p.Transfer)
            self._early.append(Frame(*frame))
        self._early.remove(found[0])
        return found[0]

    def wait_for(self, kind, handle=None):
        return self.frame(kind, handle).performative

    def attach(self, role, name=None, **fields):
        """Gives the handle. The server's answer is in `attached`."""
        self.write(p.Attach(name or unique("l"), handle := next(self._handles), role, **fields))
        self.attached = self.wait_for(p.Attach, handle)
        if (self.attached.target if role == p.SENDER else self.attached.source) is None:
            error = self.wait_for(p.Detach, handle).error
            self.write(p.Detach(handle, True))
            raise Refused(error.condition, error.description)
        if role == p.SENDER:
            self.wait_for(p.Flow, handle)
        return handle

    def sender(self, address, **fields):
        target = p.Coordinator() if address is p.Coordinator else p.Target(address)
        return self.attach(p.SENDER, target=target, initial_delivery_count=0, **fields)

    def receiver(self, address, credit=100, name=None, snd_settle_mode=None, **source):
        source = p.Source(address, **source)
        handle = self.attach(p.RECEIVER, name, source=source, snd_settle_mode=snd_settle_mode)
        self.flow(handle, 0, credit)
        return handle

    def flow(self, handle=None, count=None, credit=None, **fields):
        session = self.frames_in, self.window, self._frames_out, WIDE
        self.write(p.Flow(*session, handle, count, credit, **fields))

    def drain(self, handle, count, credit):
        """Gives the bodies that came before the server used up the credit."""
        self.flow(handle, count, credit, drain=True)
        answer = self.wait_for(p.Flow, handle)
        assert (answer.delivery_count, answer.link_credit) == (count + credit, 0)
        come = sum(isinstance(each.performative, p.Transfer) for each in self._early)
        return [self.receive(handle)[1] for _ in range(come)]

    def transfer(self, handle, data, **fields):
        """Send without waiting. Gives the delivery's number."""
        number, most = next(self._numbers), frames.MAX_BYTES - 100
        for at in range(0, max(len(data), 1), most):
            transfer = p.Transfer(handle, number, b"t", 0, more=at + most < len(data))
            for name, value in fields.items():
                setattr(transfer, name, value)
            self.write(transfer, data[at : at + most])
        return number

    def send(self, handle, data, **fields):
        """Gives the state that the server answers with."""
        self.transfer(handle, message(data) if isinstance(data, str) else data, **fields)
        return self.wait_for(p.Disposition).state

    def order(self, coordinator, command):
        return self.send(coordinator, encoding.descriptor(sections.VALUE) + command.encode())

    def receive_bytes(self, handle):
        """A delivery's first transfer, and its message."""
        pieces = [self.frame(p.Transfer, handle)]
        while pieces[-1].performative.more:
            pieces.append(self.frame(p.Transfer, handle))
        return pieces[0].performative, b"".join(each.payload for each in pieces)

    def receive(self, handle):
        """A delivery's number, its value, and how often it has failed."""
        transfer, data = self.receive_bytes(handle)
        parts = sections.split(data)
        return transfer.delivery_id, sections.content(parts.body), sections.content(parts.header)[4]

    def settle(self, number, state, *, settled=True):
        """Unless `settled`, waits for the server to settle, and gives the state that it does."""
        self.write(p.Disposition(p.RECEIVER, number, None, settled, state))
        return None if settled else self.wait_for(p.Disposition).state

    def detach(self, handle, closed=True):
        self.write(p.Detach(handle, closed))
        return self.wait_for(p.Detach, handle).error

    def close(self):
        with self.socket:
            self.write(p.Close())
            self.wait_for(p.Close)
