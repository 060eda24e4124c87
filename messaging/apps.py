from django.apps import AppConfig
from django.conf import settings

from messaging.model import limits, scheduling
from messaging.model.errors import ShardAway


class MessagingConfig(AppConfig):
    name = "messaging"

    def ready(self) -> None:
        from messaging.hosting import registry_hooks
        from registry.api.errors import STATUS

        limits.configure(settings.WAYPOST_MAX_MESSAGE_BYTES, settings.WAYPOST_MAX_CONNECTIONS)
        scheduling.configure(settings.WAYPOST_CRON_TIME_ZONE)
        registry_hooks.register()
        STATUS[ShardAway] = 503
