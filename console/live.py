"""The WebSocket that keeps a page's panels current. With no page open, nothing runs."""

import asyncio
import functools
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

from channels.auth import AuthMiddlewareStack
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.core.signing import BadSignature
from django.db import OperationalError
from django.template.loader import render_to_string
from django.urls import path

from console import panels
from console.middleware import TEAM_IN_VIEW
from messaging.operations import backlogs
from messaging.operations.callers import Caller
from messaging.operations.observe.tail import Tail
from registry import auth
from registry.definitions import Principal
from registry.signon import sessions
from waypost.errors import WaypostError

logger = logging.getLogger(__name__)

_PERIOD_SECONDS = 1.0
_PATIENCE_SECONDS = 2.5
_NO_ANSWER = "Redis or the database does not answer."
_EVERY = {"graphs": 5, "flows": 3, "latest": 3}  # panels that need only every so many turns
_MOST_PANELS = 8
_LOGIN_ENDED, _BAD_REQUEST = 4401, 4400

# Threads of their own, so that many open pages cannot hold up the logins of clients.
_in_thread = functools.partial(
    database_sync_to_async, thread_sensitive=False, executor=ThreadPoolExecutor(2, "live")
)


class _LoginEnded(Exception):
    pass


class _Watch:
    """One page's panels. Its methods block, so they run in a thread."""

    def __init__(self, principal: Principal, session: str, peer: str, signed: list[str]) -> None:
        self._principal, self._session, self._peer = principal, session, peer
        self._panels = [panels.unsign(text) for text in signed[:_MOST_PANELS]]
        self._shown: dict[int, str] = {}
        self._tail: Tail | None = None
        self._turn = 0
        self._open = ExitStack()

    def changes(self) -> dict[str, Any]:
        updates, problem = [], None
        try:
            caller = self._caller()
            for index, (name, arguments) in enumerate(self._panels):
                if name == "tail":
                    if html := self._tail_rows(caller, **arguments):
                        updates.append({"index": index, "html": html})
                elif self._turn % _EVERY.get(name, 1) == 0:
                    html = panels.render(caller, name, arguments)
                    if html != self._shown.get(index):
                        self._shown[index] = html
                        updates.append({"index": index, "html": html})
        except (WaypostError, OperationalError) as error:
            problem = str(error)
            self.close()
        self._turn += 1
        return {"updates": updates, "problem": problem}

    def close(self) -> None:
        self._tail = None
        self._open.close()

    def _caller(self) -> Caller:
        caller = Caller.now(self._principal)
        session = import_module(settings.SESSION_ENGINE).SessionStore(self._session).load()
        if not (caller.catalog.is_valid(self._principal) and session and sessions.holds(session)):
            raise _LoginEnded
        return caller.focused_on(session.get(TEAM_IN_VIEW))

    def _tail_rows(self, caller: Caller, key: str, selector: str) -> str:
        if self._tail is None:
            tail = Tail(caller, backlogs.by_key(caller, key), selector, self._peer)
            self._tail = self._open.enter_context(tail)
        envelopes, skipped = self._tail.take()
        context = {"envelopes": envelopes[::-1], "skipped": skipped}
        return render_to_string("console/panels/tail.html", context).strip()


class LiveConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """The page sends the list of its panels once. After that the server only pushes."""

    channel_layer_alias = None
    _pushing: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        if self.scope["user"].is_authenticated:
            self._left = asyncio.Event()
            await self.accept()
        else:
            await self.close()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if self._pushing:
            return
        principal = auth.principal_of_user(self.scope["user"])
        peer = (self.scope.get("client") or [""])[0]
        try:
            watch = _Watch(
                principal, self.scope["session"].session_key, peer, json.loads(text_data or "")
            )
        except BadSignature:  # The page is from before the secret key changed.
            await self.close(_LOGIN_ENDED)
        except (ValueError, TypeError, KeyError):
            await self.close(_BAD_REQUEST)
        else:
            self._pushing = asyncio.create_task(self._push(watch))

    async def disconnect(self, code: int) -> None:
        if self._pushing:
            self._left.set()
            await asyncio.shield(self._pushing)

    async def _push(self, watch: _Watch) -> None:
        """Every turn sends something, so a page that hears nothing knows that it is stale."""
        try:
            while not self._left.is_set():
                reading = asyncio.ensure_future(_in_thread(watch.changes)())
                while not (await asyncio.wait([reading], timeout=_PATIENCE_SECONDS))[0]:
                    if not self._left.is_set():
                        await self.send(json.dumps({"updates": [], "problem": _NO_ANSWER}))
                await self.send(json.dumps(reading.result()))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._left.wait(), _PERIOD_SECONDS)
        except _LoginEnded:
            await self.close(_LOGIN_ENDED)
        except Exception:
            logger.exception("A page's live updates failed")
            await self.close()
        finally:
            await _in_thread(watch.close)()


websocket_urlpatterns = [path("ws/console", AuthMiddlewareStack(LiveConsumer.as_asgi()))]
