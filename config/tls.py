"""The node's certificate, which it takes in anew whenever its files change."""

import asyncio
import logging
import ssl
from pathlib import Path
from typing import Any

from OpenSSL import SSL

from config import listening
from config.environment import Environment, StartError

logger = logging.getLogger("waypost.tls")

_LOOK_SECONDS = 2


class Tls:
    """The TCP listeners use Python's own TLS, and Daphne uses pyOpenSSL."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._loaded = self._refused = self._contents()
        self._current, self._for_http = self._load()
        self.listening, _ = self._load()
        # OpenSSL calls this in every handshake, whether or not the client names a server.
        self.listening.sni_callback = self._use_current

    def getContext(self) -> SSL.Context:
        """Twisted asks for each connection."""
        return self._for_http

    async def watch(self) -> None:
        """Open connections go on. While a renewal is half written, the old certificate stays."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if (contents := await asyncio.to_thread(self._contents)) == self._loaded:
                continue
            try:
                self._current, self._for_http = await asyncio.to_thread(self._load)
            except StartError as error:
                if contents != self._refused:
                    logger.warning(
                        "The certificate in use is kept. %s", error, extra={"action": "tls.kept"}
                    )
                self._refused = contents
            else:
                self._loaded = contents
                logger.info("The certificate is renewed.", extra={"action": "tls.renewed"})

    def _use_current(self, connection: Any, *_: object) -> None:
        connection.context = self._current

    def _contents(self) -> list[bytes]:
        files = filter(None, (self._env.tls_cert, self._env.tls_key, self._env.tls_client_ca))
        try:
            return [Path(file).read_bytes() for file in files]
        except OSError:
            return []

    def _load(self) -> tuple[ssl.SSLContext, SSL.Context]:
        env, for_tcp = self._env, listening.tls_context(self._env)
        assert for_tcp is not None
        for_http = SSL.Context(SSL.TLS_SERVER_METHOD)
        for_http.set_min_proto_version(SSL.TLS1_2_VERSION)
        try:
            for_http.use_certificate_chain_file(env.tls_cert)
            for_http.use_privatekey_file(env.tls_key or env.tls_cert)
            if env.tls_client_ca:
                for_http.load_verify_locations(env.tls_client_ca)
                for_http.load_client_ca(env.tls_client_ca.encode())
                for_http.set_verify(SSL.VERIFY_PEER)
                for_http.set_session_id(b"waypost")  # or OpenSSL refuses to resume a session
        except SSL.Error as error:
            raise StartError(f"The TLS files changed while they were read: {error}.") from error
        return for_tcp, for_http
