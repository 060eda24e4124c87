"""A session: sending, local transactions, and the consumers that share its receipts."""

import functools
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypedDict, Unpack

from msgspec import Raw

from waypost.core import spans
from waypost.core.callbacks import (
    Callbacks,
    ErrorListener,
    OnCompletion,
    OnException,
    complete_send,
)
from waypost.core.channel import LAZY, NOW, SOON, Channel, checked_pack
from waypost.core.composing import Composer, SendOptions
from waypost.core.consumer import Consumer, ConsumerScope
from waypost.core.listeners import Listeners
from waypost.core.receipts import Receipts
from waypost.core.requests import Requests
from waypost.core.routines import Routine
from waypost.core.sends import FRAME_OVERHEAD, SendStream
from waypost.core.state import AckMode, ConnectionState, SessionState
from waypost.core.temporaries import Temporaries
from waypost.core.transaction import Transaction
from waypost.core.xa import Branches
from waypost.envelope import DUPLICATE_ID, decode, encode
from waypost.errors import (
    IllegalArgument,
    IllegalState,
    InvalidDestination,
    MessageTooLarge,
    WaypostError,
)
from waypost.model.destinations import (
    LOOKED_UP,
    Destination,
    Temporary,
    TemporaryQueue,
    TemporaryTopic,
    Topic,
    as_destination,
)
from waypost.model.durations import Duration
from waypost.model.message import Message, check_text_header
from waypost.model.settings import check_count
from waypost.model.typed_messages import message_of
from waypost.wire import frames


class ConsumerOptions(TypedDict, total=False):
    """The keywords of `Session.consumer`."""

    selector: str | None
    subscription: str | None  # names a topic subscription, durable unless `durable=False`
    durable: bool | None
    shared: bool  # several consumers split the subscription's messages
    no_local: bool  # leave out what this connection sends
    replay: bool  # a new subscription starts with the topic's retained history
    direct: bool  # never store for this consumer; what overflows is lost and counted
    prefetch: int | None  # the defaults are the connection factory's
    prefetch_bytes: int | None


class Session:
    def __init__(
        self,
        ack: AckMode,
        channel: Channel,
        connection: ConnectionState,
        errors: ErrorListener,
        temporaries: Temporaries,
        requests: Requests,
        all_sessions: dict[int, "Session"],
        all_consumers: dict[int, Consumer],
    ) -> None:
        """The two tables are the connection's. The session leaves the first when it closes."""
        self.channel = channel
        self.number = next(connection.numbers)
        self.state = state = SessionState(channel, ack)
        self.require_open = state.require_open
        self.consumers: dict[int, Consumer] = {}
        self.receipts = receipts = Receipts(channel, state)
        self.listeners = Listeners(channel, state, receipts)
        self.completions = Callbacks(channel.host)
        self.sends = SendStream(channel, self.number)
        self.transaction = Transaction(channel, state, receipts, self.sends, self.completions)
        self.branches: Branches | None = None
        if ack == "xa":
            consumers = self.consumers.values()
            self.branches = Branches(channel, state, receipts, self.transaction, consumers)
        self.scope = ConsumerScope(
            channel,
            connection,
            errors,
            state,
            receipts,
            self.listeners,
            self.branches,
            all_consumers,
            self.consumers,
        )
        self._settings = connection.settings
        self._temporaries = temporaries
        self._requests = requests
        self._all_sessions = all_sessions
        self._buffered = ack in ("transacted", "xa")
        self._compose = Composer(self.channel.clock).compose
        self._checked: set[Destination] = set()

    def send(
        self, destination: Destination | str, body: Any = None, **options: Unpack[SendOptions]
    ) -> Routine[Message]:
        """Send a body or a `Message`, and return the message with its headers set.

        When this returns the broker has it on disk, or the transaction has it.
        A `str` destination is a registry name, and follows a rebind.
        """
        target = self.resolve(destination)
        with spans.sending(target, options, body) as span:
            message, data = self._compose(target, body, **options)
            span.describe(message)
            yield from self._submit(target, [Raw(data)], len(data))
        return message

    def send_batch(
        self, destination: Destination | str, bodies: Iterable[Any], **options: Unpack[SendOptions]
    ) -> Routine[list[Message]]:
        """Send several messages in one round trip. All are stored, or none.

        A duplicate id names the whole batch, and only its first message carries it (EXT-10).
        """
        if isinstance(bodies, str | bytes | dict):
            raise IllegalArgument("send_batch takes a list of bodies; use send for one.")
        target = self.resolve(destination)
        with spans.sending(target, options) as span:
            messages = yield from self._send_batch(target, iter(bodies), options)
            span.describe(*messages)
        return messages

    def _send_batch(
        self, target: Destination, remaining: Iterator[Any], options: SendOptions
    ) -> Routine[list[Message]]:
        composed = [self._compose(target, body, **options) for body in islice(remaining, 1)]
        properties = dict(options.get("properties") or {})
        ids = options.pop("duplicate_id", None), properties.pop(DUPLICATE_ID, None)
        options["properties"] = properties
        composed += [self._compose(target, body, **options) for body in remaining]
        if composed:
            envelopes = [Raw(data) for _, data in composed]
            size, one_id = sum(map(len, envelopes)), ids != (None, None)
            yield from self._submit(target, envelopes, size, one_id)
        return [message for message, _ in composed]

    def send_async(
        self,
        destination: Destination | str,
        body: Any = None,
        *,
        on_completion: OnCompletion | None = None,
        on_exception: OnException | None = None,
        **options: Unpack[SendOptions],
    ) -> Routine[Any]:
        """Send without waiting for the confirmation, and return a future of the message.

        The call waits only while too much is unconfirmed. Futures finish and callbacks run in
        the background, one at a time and in the order of the sends (LIFE-8, LIFE-9).
        """
        target = self.resolve(destination)
        span = spans.sending(target, options, body)
        try:
            message, data = self._compose(target, body, **options)
            span.describe(message)
            if self._buffered:
                yield from self._submit(target, [Raw(data)], len(data))
            elif self._must_wait_to_send(len(data)):
                yield from self._until_room()
        except BaseException as error:
            span.end(error)
            raise
        future = self.channel.host.future()

        def answered(error: WaypostError | None) -> None:
            span.end(error)
            self.completions.put(
                functools.partial(
                    complete_send, future, message, error, on_completion, on_exception
                )
            )

        self.completions.expect()
        if self._buffered:
            answered(None)
        else:
            # While an answer is awaited, later sends gather and leave together when it comes.
            gather = self.sends.pending and not self.completions.busy
            self.sends.submit([Raw(data)], then=answered, urgency=LAZY if gather else SOON)
        return future

    def request(
        self,
        destination: Destination | str,
        body: Any = None,
        *,
        timeout: Duration | None = 30,
        **options: Unpack[SendOptions],
    ) -> Routine[Message]:
        """Send, and wait for the reply (EXT-21).

        Raises RequestTimeout if none comes, and RequestFailed if a worker gives the request up.
        """
        if self._buffered:
            raise IllegalState("A request cannot leave a transaction: use another session.")
        target = self.resolve(destination)
        requests = self._requests
        options["reply_to"] = yield from requests.reply_queue()
        with spans.sending(target, options, body) as span:
            message, data = self._compose(target, body, **options)
            span.describe(message)
            keys = {message.id, options.get("correlation_id") or message.correlation_id}
            sending = self._submit(target, [Raw(data)], len(data))
            return (yield from requests.send_and_wait(target, keys, sending, timeout))

    def reply(
        self, request: Message, body: Any = None, **options: Unpack[SendOptions]
    ) -> Routine[Message]:
        """Answer a request: send to its `reply_to`, correlated by its id (MSG-17)."""
        if request.reply_to is None:
            raise InvalidDestination("The message has no reply_to.")
        options.setdefault("correlation_id", request.id)
        return (yield from self.send(request.reply_to, body, **options))

    def commit(self) -> Routine[None]:
        """Acknowledge the transaction's receipts and release its sends, all or nothing.

        Raises TransactionRolledBack if nothing took effect, and ConnectionLost if the server
        stayed out of reach, so that the outcome is unknown (TX-5).
        """
        return self.transaction.commit()

    def rollback(self, reason: str | None = None) -> Routine[None]:
        """Discard the transaction's sends and redeliver its receipts.

        `reason` is recorded on a message that this sends to its dead-letter queue.
        """
        return self.transaction.rollback(reason)

    def forward(self, destination: Destination, envelopes: list[bytes]) -> Routine[None]:
        """Send envelopes that were composed earlier, by this machine's clock, all or none."""
        self.require_open()
        if lead_ms := self.channel.clock.lead_ms():
            envelopes = [_postponed(data, lead_ms) for data in envelopes]
        yield from self._submit(destination, list(map(Raw, envelopes)), sum(map(len, envelopes)))

    def recover(self, reason: str | None = None) -> Routine[None]:
        """Redeliver every unacknowledged message, oldest first (ACK-5)."""
        self.require_open()
        if self._buffered:
            raise IllegalState("A transacted session cannot recover: roll it back.")
        yield from self.receipts.give_back_all(reason)

    def consumer(
        self,
        destination: Destination | str,
        *,
        selector: str | None = None,
        subscription: str | None = None,
        durable: bool | None = None,
        shared: bool = False,
        no_local: bool = False,
        replay: bool = False,
        direct: bool = False,
        prefetch: int | None = None,
        prefetch_bytes: int | None = None,
    ) -> Routine[Consumer]:
        target, settings = self.resolve(destination), self._settings
        if subscription is not None:
            self._require_domain("topic")
        durable = subscription is not None if durable is None else durable
        if bool(check_text_header("subscription", subscription)) != bool(durable or shared):
            raise IllegalArgument(
                "A subscription has a name if, and only if, it is durable or shared."
            )
        if direct and not self.receipts.automatic:
            raise IllegalState('Direct delivery needs an "auto" or "dups_ok" session.')
        spec = frames.ConsumerSpec(
            target,
            check_text_header("selector", selector),
            subscription,
            durable=bool(durable),
            shared=bool(shared),
            no_local=bool(no_local),
            replay=bool(replay),
            auto_ack=self.receipts.automatic,
            direct=bool(direct),
            looked_up_as=LOOKED_UP.get(target, "") if durable else "",
        )
        prefetch = settings.prefetch if prefetch is None else prefetch
        prefetch_bytes = settings.prefetch_bytes if prefetch_bytes is None else prefetch_bytes
        check_count("prefetch", prefetch, 0)
        check_count("prefetch_bytes", prefetch_bytes, 1)
        checked_pack(spec)  # now, since a reconnect may be what first sends it
        consumer = Consumer(self.scope, spec, prefetch, prefetch_bytes)
        yield from consumer.open()
        return consumer

    def browse_page(
        self, destination: Destination | str, selector: str | None, cursor: str
    ) -> Routine[tuple[list[Message], str | None]]:
        target = self.resolve(destination)
        self._require_domain("queue")
        check_text_header("selector", selector)
        page: frames.Page = yield from self.channel.ask(frames.Browse, target, selector, cursor)
        return [message_of(each.envelope, each.count) for each in page.messages], page.cursor

    def unsubscribe(self, subscription: str) -> Routine[None]:
        """Delete a durable subscription and its backlog (TOPIC-9)."""
        self.require_open()
        self._require_domain("topic")
        if not check_text_header("subscription", subscription):
            raise InvalidDestination("A subscription's name cannot be empty.")
        yield from self.channel.until_ready()
        generation = self.channel.generation
        try:
            yield from self.channel.ask(frames.Unsubscribe, subscription)
        except InvalidDestination:
            if generation == self.channel.generation:  # else the unanswered first try did it
                raise

    def temporary_queue(self) -> Routine[TemporaryQueue]:
        """Create a queue that lasts until it is deleted or the connection ends."""
        self.require_open()
        self._require_domain("queue")
        return (yield from self._temporaries.create(TemporaryQueue))

    def temporary_topic(self) -> Routine[TemporaryTopic]:
        """Create a topic that lasts until it is deleted or the connection ends."""
        self.require_open()
        self._require_domain("topic")
        return (yield from self._temporaries.create(TemporaryTopic))

    def delete_temporary(self, destination: Temporary) -> Routine[None]:
        """Delete one of this connection's temporary destinations, with its messages."""
        self.require_open()
        yield from self._temporaries.delete(destination)

    def close(self) -> Routine[None]:
        """Wait for listeners and pending sends, then return all that is unacknowledged."""
        self.refuse_own_callback("close its session")
        self.begin_closing()
        try:
            yield from self.until_quiet()
        finally:
            calls = self.detach()
        for call in calls:
            yield from call.wait()

    def begin_closing(self) -> None:
        self.state.closing = True
        self.listeners.work.fire()
        for consumer in self.consumers.values():
            consumer.settle_loop_message()
            consumer.wake()

    def until_quiet(self) -> Routine[None]:
        yield from self.listeners.until_idle()
        yield from self.until_sent()

    def until_sent(self) -> Routine[None]:
        yield from self.sends.until_answered()
        yield from self.completions.until_done()

    def detach(self) -> list[Any]:
        """Close without waiting. Gives the calls that the server has yet to answer."""
        if self.state.closed:
            return []
        self.state.closed = True
        del self._all_sessions[self.number]
        self.transaction.take_sends()
        self.sends.fail(IllegalState("The session was closed."))
        self.completions.close()
        held, calls = self.receipts.held, []
        for consumer in list(self.consumers.values()):
            failed = [tag for tag, (_, holder, _) in held.items() if holder is consumer]
            calls.append(consumer.detach(list(self.receipts.remove(failed))))
        self.receipts.flush()
        if held:
            calls.append(self.receipts.give_back(self.receipts.remove_all(), None))
        self.channel.emit(frames.CloseSession(self.number))
        return calls

    def check(self, destination: Destination) -> Routine[None]:
        """Fail now, as a send to `destination` would later."""
        yield from self.channel.ask(frames.Check, destination)
        self.require_open()
        if len(self._checked) >= 1000:
            self._checked.clear()
        self._checked.add(destination)

    def resolve(self, destination: Destination | str) -> Destination:
        self.require_open()
        target = as_destination(destination)
        if self._settings.domain != "both" and target.kind != "name":
            self._require_domain("topic" if isinstance(target, Topic | TemporaryTopic) else "queue")
        return target

    def refuse_own_callback(self, action: str) -> None:
        """`action` waits for listeners and callbacks, so none of them may ask for it (LIFE-6)."""
        if self.listeners.is_calling():
            raise IllegalState(f"A listener cannot {action}.")
        self.completions.refuse_from_inside(action)

    def _submit(
        self, destination: Destination, envelopes: list[Raw], size: int, one_id: bool = False
    ) -> Routine[None]:
        if not self._buffered:
            if self._must_wait_to_send(size):
                yield from self._until_room()
            # With one session and no other send under way, nothing could share this write.
            alone = len(self._all_sessions) == 1 and not self.sends.pending
            pending = self.sends.submit(envelopes, urgency=NOW if alone else SOON, one_id=one_id)
            error = yield from self.sends.wait(pending)
            if error is not None:
                raise error
            return
        self._require_fits(size)
        if self.branches is not None:
            self.branches.require_active()
        if destination not in self._checked:
            yield from self.check(destination)
        self.transaction.add(envelopes, size)

    def _must_wait_to_send(self, size: int) -> bool:
        self._require_fits(size)
        return self.sends.is_full()

    def _until_room(self) -> Routine[None]:
        yield from self.sends.until_room()
        self.require_open()

    def _require_fits(self, size: int) -> None:
        welcome = self.channel.welcome
        if size > welcome.max_frame_bytes - FRAME_OVERHEAD:
            raise MessageTooLarge(
                f"The send has {size} bytes. The server accepts {welcome.max_message_bytes} in "
                f"a message and {welcome.max_frame_bytes} in a batch."
            )

    def _require_domain(self, domain: str) -> None:
        allowed = self._settings.domain
        if allowed not in ("both", domain):
            raise IllegalState(f"A {allowed} connection factory cannot be used for {domain}s.")


def _postponed(data: bytes, by_ms: int) -> bytes:
    envelope = decode(data)
    envelope.expires_ms += envelope.expires_ms and by_ms
    envelope.deliver_ms += envelope.deliver_ms and by_ms
    return encode(envelope)
