"""Runs a gateway on a TCP socket."""

import asyncio
import math
from collections.abc import Callable
from typing import cast

from messaging.engine.session import LogIn
from messaging.gateways.arrivals import unacknowledged_bytes
from messaging.gateways.gateway import Gateway, Wire, peer_name
from messaging.model import limits

_HIGH_WATER = 1024 * 1024

# Given a connection's first byte, the gateway that speaks its protocol.
Chooser = Callable[[int], Callable[[Wire, LogIn], Gateway]]


class TcpWire(asyncio.Protocol):
    is_websocket = False

    def __init__(self, choose: Chooser, log_in: LogIn) -> None:
        self.peer, self.certificate = "", b""
        self._choose = choose
        self._log_in = log_in
        self._gateway: Gateway | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_HIGH_WATER)
        host, port, *_ = transport.get_extra_info("peername") or ("unknown", 0)
        self.peer = peer_name(host, port)
        if tls := transport.get_extra_info("ssl_object"):
            self.certificate = tls.getpeercert(binary_form=True) or b""
        self._silent = asyncio.get_running_loop().call_later(limits.LOGIN_SECONDS, self.abort)

    def data_received(self, data: bytes) -> None:
        (self._gateway or self._begin(data[0])).on_data(data)

    def _begin(self, first_byte: int) -> Gateway:
        self._silent.cancel()
        self._gateway = self._choose(first_byte)(self, self._log_in)
        return self._gateway

    def eof_received(self) -> None:
        if self._gateway:
            self._gateway.on_end_of_input()

    def connection_lost(self, exc: Exception | None) -> None:
        self._silent.cancel()
        if self._gateway:
            self._gateway.on_lost()

    def pause_writing(self) -> None:
        if self._gateway:
            self._gateway.on_writable(False)

    def resume_writing(self) -> None:
        if self._gateway:
            self._gateway.on_writable(True)

    def write(self, pieces: list[bytes]) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"".join(pieces))

    def on_the_way(self) -> float:
        transport = self._transport
        if transport.is_closing():  # which drops what it is given
            return math.inf
        in_kernel = unacknowledged_bytes(transport.get_extra_info("socket"))
        if in_kernel and transport.get_extra_info("ssl_object"):
            return math.inf  # Under TLS, what the kernel had no room for is out of our sight.
        return in_kernel + transport.get_write_buffer_size()

    def set_reading(self, reading: bool) -> None:
        if not self._transport.is_closing():
            (self._transport.resume_reading if reading else self._transport.pause_reading)()

    def close(self) -> None:
        if self._transport.can_write_eof() and not self._transport.is_closing():
            self._transport.write_eof()
        else:
            self._transport.close()

    def abort(self) -> None:
        self._transport.abort()
