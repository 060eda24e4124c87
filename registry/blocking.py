"""Lets the event loop run code that seldom has to wait, and gives it a thread when it does.

A hop to a thread and back takes several times as long as a lookup or a repeated login.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from asgiref.sync import sync_to_async
from django.core.exceptions import SynchronousOnlyOperation
from django.db import close_old_connections

from registry.catalog import Catalog

R = TypeVar("R")

_threads = ThreadPoolExecutor(64, "waypost-request")  # Some may wait for an identity provider.
# Set only while code is tried on the loop: the catalog that it is to take for the current one.
_on_loop: ContextVar[Catalog | None] = ContextVar("on_loop", default=None)

catalog_on_loop = _on_loop.get


class MustWait(BaseException):
    """It is no Exception, so that nothing on its way takes it for a failure."""


def ahead() -> None:
    """Call this before slow work other than SQL, which Django refuses on a loop by itself."""
    if _on_loop.get():
        raise MustWait


def at_once(known: Catalog, function: Callable[[], R]) -> R:
    """Raises MustWait if the function would wait. Until that point it must change nothing."""
    token = _on_loop.set(known)
    try:
        return function()
    except SynchronousOnlyOperation:
        raise MustWait from None
    finally:
        _on_loop.reset(token)


async def call(known: Catalog, function: Callable[[], R]) -> R:
    """`at_once`, or else again from its start in a thread."""
    try:
        return at_once(known, function)
    except MustWait:
        pass
    return await in_thread(function)


async def in_thread(function: Callable[[], R]) -> R:
    def run() -> R:
        try:
            return function()
        finally:
            close_old_connections()

    return await sync_to_async(run, thread_sensitive=False, executor=_threads)()
