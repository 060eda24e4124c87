"""Calls to the REST API: where the server is, who is calling, and what its errors mean."""

import os
import ssl
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict
from urllib.parse import quote, unquote, urlsplit

from waypost.errors import ConnectionLost, IllegalArgument, IllegalState, WaypostError, from_code
from waypost.model.durations import Duration, seconds
from waypost.model.settings import Token, text_of

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8161"


class Request(NamedTuple):
    method: str
    path: str  # below /api/v1/
    body: Any = None
    params: dict[str, Any] | None = None


class Login(TypedDict, total=False):
    """The keywords of `InitialContext`."""

    user: str | None
    password: str | None
    token: Token | None
    ssl_context: ssl.SSLContext | None  # the default verifies against the system's authorities
    timeout: Duration  # for each call to the registry


def path_of(name: str) -> str:
    """A name as part of a URL. Dots are escaped where a URL parser would act on them."""
    parts = quote(name, errors="surrogatepass").split("/")
    return "/".join(part.replace(".", "%2E") if part in (".", "..") else part for part in parts)


def _with_client_certificate() -> ssl.SSLContext | None:
    if not (certificate := os.environ.get("WAYPOST_CLIENT_CERT")):
        return None
    context = ssl.create_default_context()
    try:
        context.load_cert_chain(certificate, os.environ.get("WAYPOST_CLIENT_KEY") or None, "")
    except OSError as error:
        raise IllegalArgument(
            "WAYPOST_CLIENT_CERT and WAYPOST_CLIENT_KEY must name a PEM certificate and its "
            f"unencrypted key: {error.strerror}."
        ) from None
    return context


class Access:
    """A server's address and a login. What is not given comes from the environment."""

    def __init__(
        self,
        url: str | None = None,
        *,
        user: str | None = None,
        password: str | None = None,
        token: Token | None = None,
        ssl_context: ssl.SSLContext | None = None,
        timeout: Duration = 30,
    ) -> None:
        given = (url or os.environ.get("WAYPOST_URL") or DEFAULT_URL).strip()
        try:
            parts = urlsplit(given if "://" in given else f"http://{given}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(f"it must look like {DEFAULT_URL}")
        except ValueError as error:
            raise IllegalArgument(f"The server's URL is malformed: {error}.") from None
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        user = user or unquote(parts.username or "")
        password = password or unquote(parts.password or "")
        if not (user or password or token):
            token = os.environ.get("WAYPOST_TOKEN", "").strip()
        self.token = token or None
        self.user = None if token else user or os.environ.get("WAYPOST_USER") or None
        self.password = None if token else password or os.environ.get("WAYPOST_PASSWORD") or None
        self.ssl_context = ssl_context or _with_client_certificate()
        self.timeout = seconds("timeout", timeout)

    def client_options(self) -> dict[str, Any]:
        """The arguments of an httpx client."""
        verify = self.ssl_context or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.ssl_context is None and self.url.startswith("https"):
            verify = ssl.create_default_context()
        return {
            "base_url": f"{self.url}/api/v1/",
            "auth": (self.user, self.password or "") if self.user else self._add_token,
            "timeout": self.timeout,
            "verify": verify,
            "trust_env": False,  # messaging connections go direct too, and so must the login
        }

    def _add_token(self, request: "httpx.Request") -> "httpx.Request":
        if token := text_of(self.token):
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    def unreachable(self, error: Exception) -> ConnectionLost:
        return ConnectionLost(f"Cannot reach {self.url}: {str(error) or type(error).__name__}")

    def read(self, response: "httpx.Response") -> Any:
        """The JSON of a successful response. Raises the error that any other reports."""
        try:
            data: Any = response.json() if response.content else None
            if response.is_success:
                return data
            error = from_code(data["code"], data["message"])
        except (ValueError, TypeError, KeyError):
            kind = ConnectionLost if response.is_server_error else WaypostError
            status = f"{response.status_code} {response.reason_phrase}"
            error = kind(f"{self.url} answered {status}, and not as Waypost's API does.")
        raise error


def _build(client: "httpx.Client | httpx.AsyncClient", request: Request) -> "httpx.Request":
    if client.is_closed:
        raise IllegalState("The context is closed.")
    return client.build_request(
        request.method, request.path, json=request.body, params=request.params
    )


class Rest:
    def __init__(self, access: Access) -> None:
        import httpx  # slow to import

        self.access = access
        self.client = httpx.Client(**access.client_options())
        self._failure = httpx.RequestError

    def call(self, request: Request) -> Any:
        try:
            return self.access.read(self.client.send(_build(self.client, request)))
        except self._failure as error:
            raise self.access.unreachable(error) from None


class AsyncRest:
    def __init__(self, access: Access) -> None:
        import httpx  # slow to import

        self.access = access
        self.client = httpx.AsyncClient(**access.client_options())
        self._failure = httpx.RequestError

    async def call(self, request: Request) -> Any:
        try:
            return self.access.read(await self.client.send(_build(self.client, request)))
        except self._failure as error:
            raise self.access.unreachable(error) from None
