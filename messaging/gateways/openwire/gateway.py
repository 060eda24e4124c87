"""Turns OpenWire commands into calls on the engine, and its answers into commands."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from messaging.engine.session import LogIn, Session, Transaction
from messaging.gateways.gateway import Wire
from messaging.gateways.openwire import advisories, commands, replies, whole
from messaging.gateways.openwire.advisories import TemporariesFeed
from messaging.gateways.openwire.commands import Command, TransactionVerb
from messaging.gateways.openwire.consumers import QueueBrowser, Receiver
from messaging.gateways.openwire.decoder import Decoder
from messaging.gateways.openwire.dialects import Dialect
from messaging.gateways.openwire.identifiers import (
    CONNECTION_ID,
    PRODUCER_ID,
    SESSION_ID,
    Id,
    TransactionId,
)
from messaging.gateways.openwire.messages import Message
from messaging.gateways.openwire.producers import JavaProducers
from messaging.gateways.openwire.replay import Replay
from messaging.gateways.openwire.xa import JavaBranches
from messaging.gateways.sequential import SequentialGateway
from messaging.model import limits
from messaging.model.logins import Credentials, Hello
from messaging.model.send import Done, Send
from waypost import errors
from waypost.errors import WaypostError
from waypost.model.destinations import Temporary
from waypost.wire.frames import Xid

_SHORTEST_INACTIVITY_MS = 300
_RECONNECT_PAUSE_SECONDS = 2.0


class OpenWireGateway(SequentialGateway[Command]):
    """A command that fails is answered with its exception, and the connection goes on."""

    protocol = "openwire"

    _producers: JavaProducers
    _branches: JavaBranches

    def __init__(self, wire: Wire, log_in: LogIn) -> None:
        super().__init__(wire, log_in, Decoder(limits.MESSAGE_BYTES))
        self._options: dict[str, Any] | None = None
        self._package = "javax.jms"
        self._dialect = Dialect.EARLIER
        self._fails_over = self._reconnected = False
        self._replay = Replay()
        self._consumers: dict[Id, Receiver | QueueBrowser] = {}
        self._advisories: dict[Id, TemporariesFeed] = {}

    def handle(self, command: Command) -> None:
        if self._session is None and not isinstance(command, _BEFORE_LOGIN):
            raise errors.JMSSecurity("Log in first.")
        try:
            _HANDLERS[type(command)](self, command)
        except (errors.ProtocolError, errors.ConnectionLost):
            raise
        except WaypostError as error:
            self._answer(command.call, error)

    def say_goodbye(self, reason: WaypostError) -> None:
        # A failover: client should reconnect without troubling its ExceptionListener.
        if not (self._fails_over and isinstance(reason, errors.ConnectionLost)):
            self._answer(None, reason)

    def beat(self) -> None:
        self.write(replies.KEEP_ALIVE)

    def on_writable(self, writable: bool) -> None:
        if writable:
            for each in self._advisories.values():
                each.flush()
        super().on_writable(writable)

    def in_turn(self, work: Callable[[], Awaitable[object]], done: Done) -> None:
        super().in_turn(partial(self._replay.hold_up, work), done)

    def _answer(self, call: int | None, error: WaypostError | None = None) -> None:
        if error:
            self.write(replies.failure(call, error, self._package))
        elif call is not None:
            self.write(replies.response(call))

    def _in_turn(self, command: Command, work: Callable[[], Awaitable[object]]) -> None:
        self.in_turn(work, partial(self._answer, command.call))

    # The connection.

    def _negotiate(self, info: commands.WireFormatInfo) -> None:
        if self._options is not None:
            raise errors.ProtocolError("The wire format is agreed only once.")
        self._options = info.options
        self._dialect = Dialect.of(info.options.get("ProviderVersion"))
        if info.options.get(whole.IS_WANTED):
            self._dialect = Dialect.WHOLE
        if str(info.options.get("ProviderVersion")).startswith("6."):
            self._package = "jakarta.jms"
        self.write(replies.wire_format())
        if info.version < commands.OLDEST_VERSION:
            raise errors.ProtocolError(
                f"Waypost speaks OpenWire from version {commands.OLDEST_VERSION}, "
                f"not {info.version}. Use ActiveMQ's client 5.15 or later."
            )
        # The client logs in at its first use, which a program may put off for any time.
        self.wait_for_login()
        self._start_heartbeats()

    def _start_heartbeats(self) -> None:
        options = self._options or {}
        period = _agreed_seconds(options, "MaxInactivityDuration", replies.INACTIVITY_MS)
        delay = _agreed_seconds(options, "MaxInactivityDurationInitalDelay", replies.DELAY_MS)
        self.set_heartbeats(period / 3, period and period + delay)

    def _greet(self, info: commands.ConnectionInfo) -> None:
        if self._options is None or self.logged_in:
            raise errors.ProtocolError("ConnectionInfo comes once, after WireFormatInfo.")
        self._fails_over, self._reconnected = info.fails_over, info.reconnected

        def welcome() -> None:
            session = self.session
            self._producers, self._branches = JavaProducers(session), JavaBranches(session.xa)
            self._start_heartbeats()
            # A branch lives on one node until it is prepared, and only its user can join it.
            identity = f"{session.node_id}:{session.principal.user_id}"
            is_bridge = self._dialect is Dialect.WHOLE  # which knows loops by the installation
            self.write(replies.broker_info(session.catalog.registry_id if is_bridge else identity))
            self._answer(info.call)
            if info.reconnected:
                self._replay.start()
            self.after_login()

        def refused(error: WaypostError) -> None:
            if info.reconnected or isinstance(error, errors.ConnectionLost):
                self.say_goodbye(error)
            elif isinstance(error, errors.JMSSecurity):
                self.write(replies.login_refused(info.call or 0, str(error)))
            else:
                self._answer(info.call, error)

        # The client makes both ids as "ID:host-port-time-", and then two numbers.
        seed = info.id.rpartition("-")[0]
        self.login(
            Credentials(user=info.user, password=info.password),
            connection_id=info.id if info.fails_over or info.reconnected else None,
            client_id=info.client_id,
            has_generated_id=bool(seed) and (info.client_id or "").rpartition("-")[0] == seed,
            may_repeat=info.reconnected,
            then=welcome,
            failed=refused,
        )

    async def _connect(self, credentials: Credentials, hello: Hello) -> Session:
        try:
            return await super()._connect(credentials, hello)
        except WaypostError:
            if self._reconnected:  # The client will try again as soon as it is refused.
                await asyncio.sleep(_RECONNECT_PAUSE_SECONDS)
            raise

    def _keep_alive(self, command: Command) -> None:
        self.discount_login_bytes(len(replies.KEEP_ALIVE))
        if command.call is not None:
            self.beat()

    def _unsupported(self, command: commands.Unsupported) -> None:
        raise errors.UnsupportedOperation(f"Waypost does not support {command.name}.")

    def _remove(self, info: commands.RemoveInfo) -> None:
        removed = info.id

        async def remove() -> None:
            if removed.kind == CONNECTION_ID:
                await self.session.connection.all_sent()
            self._producers.remove(removed)
            if removed.kind in (CONNECTION_ID, SESSION_ID):
                for name, transaction in list(self.session.transactions.items()):
                    if removed.covers(Id(SESSION_ID, "", transaction.stream)):
                        self.session.rollback(name)
            for consumer in list(filter(removed.covers, self._advisories)):
                self._advisories.pop(consumer).close()
            closing = [
                self._consumers.pop(c) for c in list(filter(removed.covers, self._consumers))
            ]
            await asyncio.gather(*(consumer.close(info.last_seen) for consumer in closing))
            if removed.kind == CONNECTION_ID:
                await self.log_out()  # A resource adapter logs in again on the same socket.

        if removed.kind == PRODUCER_ID:
            self._producers.remove(removed)
            self._answer(info.call)
        else:
            self._in_turn(info, remove)

    def _change_destination(self, info: commands.DestinationInfo) -> None:
        session, destination = self.session, info.destination
        if isinstance(destination, Temporary):
            change = session.delete_temporary if info.remove else session.create_temporary
            self._in_turn(info, partial(change, destination))
        elif info.remove:
            self._in_turn(info, partial(session.destroy, destination))
        else:
            self._in_turn(info, partial(session.check, destination))

    # Sending.

    def _add_producer(self, info: commands.ProducerInfo) -> None:
        if info.window > 0:
            self._producers.add_window(info.id)
        if (destination := info.destination) is None:
            self._answer(info.call)
            return

        async def add() -> None:
            await self.session.check(destination)
            self.session.add_producer(info.id, destination)

        self._in_turn(info, add)

    def _send(self, message: Message) -> None:
        content, producer = message.content, message.producer
        try:
            if isinstance(content, WaypostError):
                raise content
            if self._dialect is Dialect.WHOLE:
                content = whole.unwrap(content)
            if message.transaction is None:
                send = Send((content,))
                if self._fails_over:
                    send.stamp = self._producers.stamp_name(producer), message.sequence
                self.submit(send, partial(self._finish_send, message), producer.session)
                return
            if isinstance(message.transaction, Xid):
                self.session.xa.enlist(message.transaction, (content,), [], list)
            else:
                self._replay.sent(message.transaction, producer)
                # failover: replays a transaction's sends, and then repeats any unanswered one.
                stamp = producer, message.sequence
                self._working(message.transaction, producer).send(content, stamp)
        except WaypostError as error:
            if message.call is None:
                self._doom(message.transaction, error)
            self._finish_send(message, error)
        else:
            self._finish_send(message, None)

    def _finish_send(self, message: Message, error: WaypostError | None) -> None:
        self._answer(message.call, error)
        if message.call is None and message.producer in self._producers.windowed:
            self.write(replies.producer_ack(message.producer, message.charge))

    # Receiving.

    def _add_consumer(self, info: commands.ConsumerInfo) -> None:
        session = self.session
        if info.id in self._consumers or info.id in self._advisories:
            self._answer(info.call)  # failover: may both replay and repeat it
            return
        if advisories.is_of_temporaries(info):
            self._advisories[info.id] = TemporariesFeed(session, info, self.write)
            self._answer(info.call)
            return
        consumer = (
            QueueBrowser(session, info, self.write, self._dialect)
            if info.browser
            else Receiver(session, info, self.write, self._dialect, audited=self._fails_over)
        )

        def ended(reason: WaypostError) -> None:
            self._answer(None, reason)
            self.write(replies.close_consumer(info.id))

        def opened(error: WaypostError | None) -> None:
            self._answer(info.call, error)
            if error is None:
                self._consumers[info.id] = consumer
            elif self._reconnected:  # Nobody hears the answer to a replayed command.
                ended(error)

        self.in_turn(partial(consumer.open, ended), opened)

    def _control(self, control: commands.ConsumerControl) -> None:
        if consumer := self._consumers.get(control.id):
            consumer.set_prefetch(control.prefetch)
        self._answer(control.call)

    def _pull(self, pull: commands.MessagePull) -> None:
        if consumer := self._consumers.get(pull.id):
            consumer.pull(pull.timeout_ms)
        self._answer(pull.call)

    def _acknowledge(self, ack: commands.MessageAck) -> None:
        consumer, taken = self._consumers.get(ack.id), None
        try:
            taken = consumer.acknowledged(ack) if consumer else None
            if taken and ack.transaction is None:
                done = None if ack.call is None else partial(self._answer, ack.call)
                self.session.settle.acknowledge(list(taken.values()), done)
                return
            if taken and ack.transaction is not None and isinstance(consumer, Receiver):
                self._replay.settle(ack.transaction)
                deliveries, restore = list(taken.values()), partial(consumer.restore, taken)
                if isinstance(ack.transaction, Xid):
                    self.session.xa.enlist(ack.transaction, (), deliveries, lambda _: restore())
                else:
                    self._working(ack.transaction, ack.id).acknowledge(deliveries, restore)
            elif consumer is None and ack.transaction is not None and ack.consumes:
                raise errors.IllegalState("A message that it received has gone back to its queue.")
        except WaypostError as error:
            if taken and isinstance(consumer, Receiver):
                consumer.restore(taken)
            self._doom(ack.transaction, error)
            raise
        self._answer(ack.call)

    def _unsubscribe(self, info: commands.RemoveSubscriptionInfo) -> None:
        self._in_turn(info, partial(self.session.unsubscribe, info.subscription))

    # Transactions.

    def _working(self, number: int, worker: Id) -> Transaction:
        transaction = self.session.transaction(number)
        transaction.stream = worker.session
        return transaction

    def _doom(self, name: TransactionId | None, error: WaypostError) -> None:
        if isinstance(name, Xid):
            self._branches.fail(name)
        elif name in self.session.transactions:
            self.session.transactions[name].failure = error

    def _transaction(self, info: commands.TransactionInfo) -> None:
        name, verb = info.transaction, info.verb
        if name is not None and verb is TransactionVerb.BEGIN:
            self._replay.begun(name, self._consumers)
        elif name is not None and self._replay.settle(name):
            self._doom(name, errors.IllegalState("It may have received before the socket broke."))
        if isinstance(name, int):
            if verb is TransactionVerb.COMMIT_ONE_PHASE:
                self._commit(name, info.call)
                return
            if verb is TransactionVerb.BEGIN:
                self.session.begin(name)
            elif verb is not TransactionVerb.ROLLBACK:
                raise errors.IllegalState(f"A local transaction has no {verb.name}.")
            elif name in self.session.transactions:
                self.session.rollback(name)
        elif name is not None and verb is TransactionVerb.BEGIN:
            self.session.xa.start_or_join(name)
        elif name is not None and verb is TransactionVerb.END:
            self.session.xa.end(name)
        else:
            self.spawn(self._finish_branch(info.call or 0, verb, name))
            return
        self._answer(info.call)

    def _commit(self, number: int, call: int | None) -> None:
        if number not in self.session.transactions:
            raise errors.TransactionRolledBack("The transaction ended with an earlier connection.")
        self.commit(number, partial(self._answer, call))

    async def _finish_branch(self, call: int, verb: TransactionVerb, xid: Xid | None) -> None:
        async def finish() -> None:
            self.write(await self._branches.finish(call, verb, xid))

        await self.report(finish, lambda error: self._answer(call, error) if error else None)


def _agreed_seconds(options: dict[str, Any], name: str, ours_ms: int) -> float:
    """Both sides take the lower time. Zero turns the check off."""
    theirs = options.get(name)
    if not isinstance(theirs, int) or theirs <= 0:
        return 0
    return max(min(theirs, ours_ms), _SHORTEST_INACTIVITY_MS) / 1000


_BEFORE_LOGIN = (
    commands.WireFormatInfo,
    commands.ConnectionInfo,
    commands.KeepAliveInfo,
    commands.ShutdownInfo,
    commands.Notice,
    commands.Unsupported,
)
_HANDLERS: dict[type, Callable[[OpenWireGateway, Any], None]] = {
    Message: OpenWireGateway._send,
    commands.MessageAck: OpenWireGateway._acknowledge,
    commands.WireFormatInfo: OpenWireGateway._negotiate,
    commands.ConnectionInfo: OpenWireGateway._greet,
    commands.KeepAliveInfo: OpenWireGateway._keep_alive,
    commands.ShutdownInfo: lambda gateway, _: gateway.close(),
    commands.Notice: lambda gateway, notice: gateway._answer(notice.call),
    commands.Unsupported: OpenWireGateway._unsupported,
    commands.RemoveInfo: OpenWireGateway._remove,
    commands.DestinationInfo: OpenWireGateway._change_destination,
    commands.ProducerInfo: OpenWireGateway._add_producer,
    commands.ConsumerInfo: OpenWireGateway._add_consumer,
    commands.ConsumerControl: OpenWireGateway._control,
    commands.MessagePull: OpenWireGateway._pull,
    commands.RemoveSubscriptionInfo: OpenWireGateway._unsubscribe,
    commands.TransactionInfo: OpenWireGateway._transaction,
}
