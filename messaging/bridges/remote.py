"""A connection to the other broker. ActiveMQ, Artemis and Waypost all speak OpenWire."""

import asyncio
import itertools
import os
import secrets
import socket
import ssl
import struct
from collections import deque
from contextlib import suppress
from typing import Any

from messaging.bridges import frames
from messaging.bridges.frames import Received
from messaging.gateways.openwire import commands, identifiers, infos, replies, whole
from messaging.gateways.openwire.commands import TransactionVerb
from messaging.gateways.openwire.decoder import MAX_COMMAND_BYTES
from messaging.gateways.openwire.identifiers import Id, pack_id
from messaging.gateways.openwire.messages import FIELDS_START
from messaging.gateways.openwire.primitives import I32, MALFORMED, Reader
from messaging.model import limits
from registry.bridge_urls import Endpoint, endpoints
from registry.definitions import BridgeDefinition
from waypost.envelope import Envelope
from waypost.errors import JMSError, WaypostError
from waypost.model.destinations import Destination

PREFETCH = 1000  # Far below the 20,000 ids by which a bridge knows a repeat.

_CONNECT_SECONDS = 10.0
_ANSWER_SECONDS = 60.0
_GOODBYE_SECONDS = 2.0
_BUFFER_BYTES = 16 * limits.MIB  # of received messages, past which the socket is not read
_START_BYTES = 64 * limits.KIB  # that are kept of a frame which is too large
_COMMAND_START = struct.Struct(">iBi?")


class RemoteFailed(JMSError):
    """The other broker has refused something, or cannot be reached."""


class Remote:
    """Calls raise RemoteFailed. After that, only `close` is of use."""

    broker_id = ""

    def __init__(self, bridge: BridgeDefinition) -> None:
        self._bridge = bridge
        self._connection = Id(identifiers.CONNECTION_ID, f"ID:waypost-{secrets.token_hex(8)}")
        self._consumer = Id(identifiers.CONSUMER_ID, self._connection.connection, 1, 1)
        self._producer = Id(identifiers.PRODUCER_ID, self._connection.connection, 1, 1)
        self._numbers = itertools.count(1)
        self._options: dict[str, Any] = {}  # the other side's
        self._writer: asyncio.StreamWriter | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._unanswered: set[int] = set()
        self._received: deque[Received] = deque()
        self._received_bytes = 0
        self._failure: RemoteFailed | None = None
        self._is_consuming = self._is_stopping = False
        self._changed = asyncio.Event()

    async def connect(self, client_id: str) -> None:
        problems = []
        for endpoint in endpoints(self._bridge.url):
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    reader = await self._open(endpoint)
                break
            except (OSError, EOFError, *MALFORMED) as error:
                self._drop_socket()
                problems.append(f"{endpoint.host}:{endpoint.port} {_in_words(error)}")
        else:
            raise RemoteFailed(f"Cannot connect: {'; '.join(problems)}.")
        period_ms = min(self._options.get("MaxInactivityDuration") or 0, replies.INACTIVITY_MS)
        self._tasks = [
            asyncio.create_task(self._read(reader, period_ms and 2 * period_ms / 1000)),
            asyncio.create_task(self._beat((period_ms or replies.INACTIVITY_MS) / 3000)),
        ]
        login = infos.connection(
            self._connection, client_id, self._bridge.user, self._bridge.password
        )
        await self._call(infos.CONNECTION, login)
        session = Id(identifiers.SESSION_ID, self._connection.connection, 1)
        await self._call(infos.SESSION, pack_id(session))

    # Receiving.

    async def subscribe(self, source: Destination, selector: str, subscription: str) -> None:
        asked = infos.consumer(self._consumer, source, PREFETCH, selector, subscription)
        self._is_consuming = True
        self._submit(infos.CONSUMER, asked)
        while self._unanswered and not self._received:  # The answer may lie behind messages.
            await self._next_change(_ANSWER_SECONDS)

    async def waiting(self) -> deque[Received]:
        """What has come and is not acknowledged, once there is any. Nothing after `stop`."""
        while not (self._received or self._is_stopping):
            await self._next_change(None)
        self.check()
        return deque() if self._is_stopping else self._received

    def acknowledge(self, count: int) -> None:
        """The first that wait. Asking for an answer makes ActiveMQ write that to its disk."""
        taken = [self._received.popleft() for _ in range(count)]
        self._received_bytes -= sum(each.size for each in taken)
        for fields in frames.acknowledgements(self._consumer, self._bridge.source, taken):
            self._submit(frames.ACK, fields)
        self._tell()

    # Sending.

    async def open_producer(self) -> None:
        await self._call(infos.PRODUCER, infos.producer(self._producer, None))

    async def send(self, messages: list[Envelope]) -> None:
        """All or none. They are safe with the other broker once this returns."""
        its_id = frames.transaction_id(self._connection, next(self._numbers))
        sends = [
            frames.send(each, self._producer, next(self._numbers), its_id, is_whole=self._is_whole)
            for each in messages
        ]
        begin, commit = (
            frames.transaction(self._connection, its_id, verb)
            for verb in (TransactionVerb.BEGIN, TransactionVerb.COMMIT_ONE_PHASE)
        )
        self._submit(frames.TRANSACTION, begin)
        for send in sends:
            self._submit(*send)
        await self._all_answered()  # ActiveMQ would commit the rest without one that it refused.
        await self._call(frames.TRANSACTION, commit)

    # Ending.

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Let what is under way finish, if it does so soon."""
        self._is_stopping = True
        self._tell()
        asyncio.get_running_loop().call_later(_CONNECT_SECONDS, self._fail, "The bridge stopped.")

    async def close(self) -> None:
        """Saying that no unsettled message was seen keeps the other broker from counting them."""
        self._is_stopping = True
        self._tell()
        with suppress(WaypostError, TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS if self._tasks else 0):
                self._failure = None if self._tasks and not self._tasks[0].done() else self._failure
                if self._is_consuming:
                    self._submit(infos.REMOVE, infos.removal(self._consumer))
                await self._call(infos.REMOVE, infos.removal(self._connection))
                self._write(replies.command(frames.SHUTDOWN))
        for task in self._tasks:
            task.cancel()
        self._drop_socket()

    @property
    def _is_whole(self) -> bool:
        return whole.IS_OFFERED in self._options

    async def _open(self, endpoint: Endpoint) -> asyncio.StreamReader:
        tls = None
        if endpoint.has_tls:
            tls = await asyncio.to_thread(
                ssl.create_default_context, cadata=self._bridge.certificate or None
            )
        reader, self._writer = await asyncio.open_connection(
            endpoint.host, endpoint.port, ssl=tls, limit=limits.MIB
        )
        self._writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._write(replies.wire_format(whole.IS_WANTED))
        (size,) = I32.unpack(await reader.readexactly(I32.size))
        if not 0 < size <= MAX_COMMAND_BYTES:
            raise ValueError("it is not OpenWire")
        theirs = commands.read_wire_format(Reader(await reader.readexactly(size), 1))
        if theirs.version < commands.OLDEST_VERSION:
            raise ValueError(f"it has version {theirs.version}, and bridges need ActiveMQ 5.9")
        self._options = theirs.options
        return reader

    def _drop_socket(self) -> None:
        if self._writer:
            self._writer.close()
            asyncio.get_running_loop().call_later(_GOODBYE_SECONDS, self._writer.transport.abort)
            self._writer = None

    def _write(self, data: bytes) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(data)

    def _submit(self, kind: int, fields: bytes) -> None:
        self._unanswered.add(number := next(self._numbers) & 0x7FFFFFFF)
        self._write(_COMMAND_START.pack(FIELDS_START + len(fields), kind, number, True) + fields)

    async def _call(self, kind: int, fields: bytes) -> None:
        self._submit(kind, fields)
        await self._all_answered()

    async def _all_answered(self) -> None:
        while self._unanswered:
            await self._next_change(_ANSWER_SECONDS)
        self.check()

    async def _next_change(self, seconds: float | None) -> None:
        self.check()
        try:
            await asyncio.wait_for(self._changed.wait(), seconds)
        except TimeoutError:
            self._fail(f"The other broker has not answered for {seconds:g} s. It may be full.")
        self.check()

    def _tell(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _fail(self, reason: str) -> None:
        self._failure = self._failure or RemoteFailed(reason)
        self._tell()

    async def _beat(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            self._write(replies.KEEP_ALIVE)

    async def _read(self, reader: asyncio.StreamReader, patience: float) -> None:
        try:
            while True:
                while self._received_bytes > _BUFFER_BYTES and not self._is_stopping:
                    await self._changed.wait()
                async with asyncio.timeout(patience or None):
                    (size,) = I32.unpack(await reader.readexactly(I32.size))
                is_too_large = size > 2 * limits.MESSAGE_BYTES + MAX_COMMAND_BYTES
                frame = await _read_frame(
                    reader, _START_BYTES if is_too_large else size, size, patience
                )
                self._take_in(frame, size)
                self._tell()
        except (OSError, EOFError, *MALFORMED) as error:
            self._fail(f"The connection was lost: the other broker {_in_words(error)}.")

    def _take_in(self, frame: bytes, size: int) -> None:
        reader = Reader(frame, FIELDS_START)
        match frame[0]:
            case frames.DISPATCH if not self._is_stopping:
                is_waypost = self._options.get("ProviderName") == "Waypost"
                self._received.append(
                    frames.read_dispatch(
                        frame, size, is_waypost=is_waypost, is_whole=self._is_whole
                    )
                )
                self._received_bytes += size
            case frames.RESPONSE:
                self._unanswered.discard(reader.int32())
            case frames.FAILURE | frames.CONNECTION_ERROR:
                if frame[0] == frames.FAILURE:
                    self._unanswered.discard(reader.int32())
                reason = frames.read_error(reader)
                if password := self._bridge.password:
                    reason = reason.replace(password, "(password)")
                self._fail(f"The other broker says: {reason}")
            case frames.BROKER_INFO if reader.object_type():
                self.broker_id = reader.string() or ""
            case frames.CONSUMER_CONTROL:
                identifiers.read_destination(reader)
                if reader.byte():
                    self._fail("The other broker has closed the bridge's consumer.")
            case frames.SHUTDOWN:
                self._fail("The other broker is stopping.")


async def _read_frame(reader: asyncio.StreamReader, kept: int, size: int, patience: float) -> bytes:
    """The first `kept` bytes. A slow link may take any time, so long as it is never silent."""
    pieces, left = [], size
    while left > 0:
        async with asyncio.timeout(patience or None):
            piece = await reader.readexactly(min(left, _START_BYTES))
        if size - left < kept:
            pieces.append(piece)
        left -= len(piece)
    return b"".join(pieces)


def _in_words(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "does not answer"
    if isinstance(error, EOFError):
        return "closed the connection"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted ({error.verify_message})"
    if isinstance(error, OSError):
        is_plain = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
        return f"failed ({os.strerror(error.errno or 0) if is_plain else error.strerror or error})"
    return f"sent what cannot be read ({error})"
