"""A bare ASGI application, on Daphne and uvloop: python -m benchmarks.bare PORT"""

import asyncio
import sys

import uvloop


async def application(scope, receive, send) -> None:
    await receive()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"2")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": b"{}"})


if __name__ == "__main__":
    asyncio.new_event_loop = uvloop.new_event_loop  # Daphne makes its loop as it is imported.
    from daphne.server import Server

    Server(application, endpoints=[f"tcp:{sys.argv[1]}:interface=127.0.0.1"], verbosity=0).run()
