"""The command line's calls to the server."""

import sys
from functools import cache
from typing import Any

import typer

from waypost.errors import JMSSecurity
from waypost.naming.rest import Access, Request, Rest


@cache
def rest() -> Rest:
    access = Access()
    if not (access.token or access.user or access.ssl_context):
        raise JMSSecurity("Log in: set WAYPOST_USER and WAYPOST_PASSWORD, or WAYPOST_TOKEN.")
    if access.user and not access.password and sys.stdin.isatty():
        access.password = typer.prompt(f"Password of {access.user}", hide_input=True, err=True)
    return Rest(access)


def call(method: str, path: str, body: Any = None, **params: Any) -> Any:
    """Call /api/v1/`path` and give its JSON. Parameters that are None are left out."""
    given = {name: value for name, value in params.items() if value is not None}
    return rest().call(Request(method, path, body, given))


def transfer(
    method: str, path: str, content: bytes | dict[str, Any] | None = None, **params: Any
) -> bytes:
    """As `call`, for a file in either direction, and for as long as the server takes."""
    import httpx

    body: dict[str, Any] = {"json" if isinstance(content, dict) else "content": content}
    try:
        response = rest().client.request(method, path, **body, params=params, timeout=None)
    except httpx.RequestError as error:
        raise rest().access.unreachable(error) from None
    if not response.is_success:
        rest().access.read(response)
    return response.content
