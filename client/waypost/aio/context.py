"""The name tree, for the asyncio client."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar, Unpack, overload

from waypost.aio.client import Closing, ConnectionFactory
from waypost.errors import ConnectionLost, NameNotFound
from waypost.model.destinations import Queue, Topic
from waypost.model.durations import Duration, seconds
from waypost.naming.names import ContextFront, DefaultFactory, Names, RegistryCall
from waypost.naming.rest import Access, AsyncRest, Login

P = ParamSpec("P")
T = TypeVar("T")
Bound = TypeVar("Bound", bound="Queue | Topic | ConnectionFactory | Context")


def _remote(
    call: Callable[Concatenate[Names, P], RegistryCall[T]],
) -> Callable[Concatenate["Context", P], Coroutine[Any, Any, T]]:
    @functools.wraps(call)
    async def method(self: "Context", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        request, read = call(self._names, *arguments, **keywords)
        return read(await self._rest.call(request))

    return method


class Context(ContextFront, Closing):
    """A context of the name tree. It works until its `InitialContext` is closed."""

    def __init__(self, rest: AsyncRest, names: Names) -> None:
        self._rest, self._names = rest, names

    @overload
    async def lookup(self, name: str, kind: type[Bound]) -> Bound: ...
    @overload
    async def lookup(self, name: DefaultFactory) -> ConnectionFactory: ...
    @overload
    async def lookup(self, name: str) -> Any: ...
    async def lookup(self, name: str, kind: type | None = None) -> Any:
        """The queue, topic, connection factory or context that a name leads to.

        Given one of those classes as `kind`, raises UnexpectedType for anything else.
        """
        request, read = self._names.lookup(name, kind)
        return read(await self._rest.call(request))

    async def create_subcontext(self, name: str) -> "Context":
        """Create a context under a free name, and return it."""
        request, read = self._names.create_subcontext(name)
        created: Context = read(await self._rest.call(request))
        return created

    lookup_link = _remote(Names.lookup_link)
    list = _remote(Names.list)
    list_bindings = _remote(Names.list_bindings)
    bind = _remote(Names.bind)
    rebind = _remote(Names.rebind)
    unbind = _remote(Names.unbind)
    rename = _remote(Names.rename)
    destroy_subcontext = _remote(Names.destroy_subcontext)

    async def watch(self, name: str, interval: Duration = 1) -> AsyncIterator[Any]:
        """Yield what `name` leads to, then each change of that. None says that it is unbound.

        The registry is asked every `interval`, and the watch outlasts a restart of the server.
        """
        pause, last = seconds("interval", interval), ...
        while True:
            try:
                found = await self.lookup(name)
            except NameNotFound:
                found = None
            except ConnectionLost:
                if last is ...:
                    raise
                found = last
            if found != last:
                last = found
                yield found
            await asyncio.sleep(pause)

    async def close(self) -> None:
        """Only an `InitialContext` holds anything to release."""


class InitialContext(Context):
    """The root of a server's name tree. Factories looked up here log in as it does.

    The defaults are WAYPOST_URL, and WAYPOST_TOKEN or WAYPOST_USER and WAYPOST_PASSWORD.
    """

    def __init__(self, url: str | None = None, **login: Unpack[Login]) -> None:
        rest = AsyncRest(Access(url, **login))
        make_context = functools.partial(Context, rest)
        super().__init__(rest, Names(rest.access, "", ConnectionFactory, make_context))

    async def close(self) -> None:
        await self._rest.client.aclose()
