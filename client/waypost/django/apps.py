import contextlib
from collections.abc import Iterator

from django.apps import AppConfig
from django.db import close_old_connections

from waypost.handlers.declaring import handler_scopes


@contextlib.contextmanager
def _fresh_connections() -> Iterator[None]:
    """Treat a message as Django treats a request: drop broken or outdated connections."""
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


class WaypostConfig(AppConfig):
    name = "waypost.django"
    label = "waypost"
    verbose_name = "Waypost"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        if _fresh_connections not in handler_scopes:
            handler_scopes.append(_fresh_connections)
