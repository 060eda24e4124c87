"""One node: the engine, its TCP listeners and Daphne, on one uvloop. The supervisor runs this."""

import asyncio
import gc
import logging
import os
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import django
import uvloop

from config.environment import Environment, StartError
from config.supervisor import READY
from waypost.errors import WaypostError

if TYPE_CHECKING:
    from config.http_server import HttpServer

logger = logging.getLogger("waypost.node")

_STOP_TIMEOUT_S = 10


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    gc.disable()  # imports make little garbage, and looking for it is a fifth of their time
    try:
        env = Environment.read()
        _put_daphne_on_uvloop()
        from config.http_server import HttpServer

        django.setup()
        from config import startup

        startup.prepare_registry(env)
        startup.share_connections()
        from config.asgi import application

        if env.embedded:
            startup.wait_for_embedded_redis(env)
    except (StartError, WaypostError) as error:
        _fail(error)
    gc.freeze()
    gc.set_threshold(20_000)  # messages make many objects and next to no cycles
    gc.enable()

    def on_running() -> None:
        life.append(asyncio.get_event_loop().create_task(_live(env, server)))

    life: list[asyncio.Task[None]] = []  # the loop itself holds a task only weakly
    server = HttpServer(application, on_running)
    server.run()


def _put_daphne_on_uvloop() -> None:
    """Daphne makes its loop as it is imported, and has no setting for the kind.

    An event loop policy would choose it too, but Python 3.14 deprecates those.
    """
    standard, asyncio.new_event_loop = asyncio.new_event_loop, uvloop.new_event_loop
    try:
        import_module("daphne.server")
    finally:
        asyncio.new_event_loop = standard


async def _live(env: Environment, server: "HttpServer") -> None:
    from config.tls import Tls
    from messaging.hosting import runtime

    try:
        tls = Tls(env) if env.tls_cert else None
        await runtime.start(tls.listening if tls else None)
        server.listen(env, tls)
        _renewing = asyncio.create_task(tls.watch()) if tls else None  # lives as long as this call
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        _report(READY)
        await stop.wait()
        await asyncio.wait_for(runtime.stop(), _STOP_TIMEOUT_S)
    except (StartError, WaypostError) as error:
        _fail(error)
    except Exception:
        logger.exception("The node failed.")
        _exit(1)
    _exit(0)


def _report(line: str) -> None:
    os.write(int(sys.argv[1]), f"{' '.join(line.split())}\n".encode(errors="replace"))


def _fail(error: Exception) -> NoReturn:
    _report(str(error))
    _exit(1)


def _exit(status: int) -> NoReturn:
    """Leave without waiting for the threads of long polls. A node keeps nothing that matters."""
    logging.shutdown()
    os._exit(status)


if __name__ == "__main__":
    main()
