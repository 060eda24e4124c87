"""The two Python clients behind one blocking face, so that a promise is written once."""

import asyncio
import concurrent.futures
import inspect
import queue
import threading

import waypost
from tests.support.proxy import Proxy
from waypost import aio
from waypost.fronts.base import Front

PATIENCE = 20  # seconds to wait for what must come

_local = threading.local()


class _Loop:
    """An event loop in a thread. A callback's calls run in the task that awaits the callback."""

    def __init__(self):
        self._ready = queue.Queue()
        self._thread = threading.Thread(target=asyncio.run, args=(self._main(),), daemon=True)
        self._thread.start()
        self.loop, self._stop = self._ready.get()

    async def _main(self):
        stop = asyncio.Event()
        self._ready.put((asyncio.get_running_loop(), stop))
        await stop.wait()

    def close(self):
        self.loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def call(self, function):
        outcome = concurrent.futures.Future()
        work = self._settle(function, outcome)
        if calls := getattr(_local, "calls", None):
            self.loop.call_soon_threadsafe(calls.put_nowait, work)
        else:
            asyncio.run_coroutine_threadsafe(work, self.loop)
        return self.dress(outcome.result())

    async def _settle(self, function, outcome):
        try:
            result = function()
            if inspect.isawaitable(result):
                result = await result
            if isinstance(result, aio.Browser):
                result = [message async for message in result]
            if isinstance(result, asyncio.Future):
                result = asyncio.run_coroutine_threadsafe(asyncio.wait_for(result, None), self.loop)
            outcome.set_result(result)
        except Exception as error:
            outcome.set_exception(error)

    def dress(self, value):
        if isinstance(value, list):
            return [self.dress(each) for each in value]
        faced = Front | waypost.Message | aio.ConnectionFactory | aio.Context
        return _Blocking(self, value) if isinstance(value, faced) else value

    def undress(self, value):
        if isinstance(value, _Blocking):
            return value.real
        return self._callback(value) if inspect.isroutine(value) else value

    def _callback(self, function):
        async def callback(*arguments):
            calls, outcome = asyncio.Queue(), concurrent.futures.Future()

            def run():
                _local.calls = calls
                try:
                    outcome.set_result(function(*map(self.dress, arguments)))
                except BaseException as error:
                    outcome.set_exception(error)
                self.loop.call_soon_threadsafe(calls.put_nowait, None)

            threading.Thread(target=run, daemon=True).start()
            while work := await calls.get():
                await work
            outcome.result()

        return callback


class _Blocking:
    def __init__(self, loop, real):
        self.__dict__.update(loop=loop, real=real)

    def __getattr__(self, name):
        loop, value = self.loop, getattr(self.real, name)
        if not inspect.ismethod(value):
            return loop.dress(value)
        return lambda *arguments, **keywords: loop.call(
            lambda: value(
                *map(loop.undress, arguments), **{k: loop.undress(v) for k, v in keywords.items()}
            )
        )

    def __setattr__(self, name, value):
        setattr(self.real, name, self.loop.undress(value))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __iter__(self):
        while message := self.loop.call(lambda: anext(self.real, None)):
            yield message


class Client:
    """Connects with one client ("sync" or "aio") over one transport, and tidies up after."""

    def __init__(self, server, kind, transport):
        self.server, self.transport = server, transport
        self._loop = _Loop() if kind == "aio" else None
        self._opened, self._proxies = [], []
        self._port = server.http_port if transport == "websocket" else server.openwire_port

    def context(self, **login):
        login = login or {"user": self.server.user, "password": self.server.password}
        if self._loop is None:
            return waypost.InitialContext(self.server.url, **login)
        return self._loop.dress(aio.InitialContext(self.server.url, **login))

    def endpoint(self, port=None):
        scheme = "ws" if self.transport == "websocket" else "tcp"
        return f"{scheme}://127.0.0.1:{port or self._port}"

    def connect(self, factory=None, *, via=None, **options):
        """Connect as admin: with a factory's bound name or without a lookup, `via` a proxy."""
        if factory is not None:
            with self.context() as names:
                found = names.lookup(factory)
            options["transport"] = self.transport
        else:
            kind = waypost.ConnectionFactory if self._loop is None else aio.ConnectionFactory
            endpoint = self.endpoint(via and via.port)
            found = kind(endpoint, user=self.server.user, password=self.server.password)
            found = found if self._loop is None else self._loop.dress(found)
        self._opened.append(found.connect(**options))
        return self._opened[-1]

    def session(self, ack="auto", **options):
        """A session on a connection of its own."""
        return self.connect(**options).session(ack)

    def proxy(self):
        self._proxies.append(Proxy(self._port))
        return self._proxies[-1]

    def close(self):
        for connection in self._opened:
            connection.close()
        for proxy in self._proxies:
            proxy.close()
        if self._loop is not None:
            self._loop.close()


def take(consumer, count=None):
    """The next message or, given a `count`, a list of that many."""
    messages = []
    while len(messages) < (1 if count is None else count):
        messages.append(consumer.receive(timeout=PATIENCE))
        assert messages[-1] is not None, f"Only {bodies(messages[:-1])} came."
    return messages[0] if count is None else messages


def drain(consumer):
    """The bodies of all that is ready for the consumer now."""
    return bodies(iter(lambda: consumer.receive(timeout=0), None))


def bodies(messages):
    return [message.body for message in messages]


def send_all(session, destination, values, **options):
    for value in values:
        session.send(destination, value, **options)


def in_thread(function, *arguments, **keywords):
    """Start a blocking call, and give a future of its outcome."""
    executor = concurrent.futures.ThreadPoolExecutor(1)
    future = executor.submit(function, *arguments, **keywords)
    executor.shutdown(wait=False)
    return future


def still_running(future):
    """True if the call has not ended after a moment in which it easily could have."""
    return not concurrent.futures.wait([future], 0.2).done


def outcome_of(function, *arguments):
    """The class of the error that a call raises, or None."""
    try:
        function(*arguments)
    except waypost.WaypostError as error:
        return type(error)
    return None


class Inbox(queue.Queue):
    """Collects what callbacks see."""

    def take(self, count=None):
        if count is None:
            return self.get(timeout=PATIENCE)
        return [self.get(timeout=PATIENCE) for _ in range(count)]
