"""HTTP goes to Django, and WebSockets to the gateways and the console."""

import os

import django
from channels.routing import ProtocolTypeRouter, URLRouter
from django.urls import get_resolver, re_path

from config.edge import ProxyHeaders, SameOrigin, refuse

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)  # before any import of a model
get_resolver().check()  # imports every view now, so that the first request does not wait

from config.handler import Handler  # noqa: E402
from console import live  # noqa: E402
from messaging.hosting.websocket_urls import websocket_urlpatterns  # noqa: E402

_websockets = [
    *websocket_urlpatterns,
    *live.websocket_urlpatterns,
    re_path("", refuse),  # type: ignore[arg-type]
]

application = ProxyHeaders(
    ProtocolTypeRouter({"http": Handler(), "websocket": SameOrigin(URLRouter(_websockets))})
)
