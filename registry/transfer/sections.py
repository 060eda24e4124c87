"""The sections of a YAML file, and what the members of each may say."""

from typing import Any

from django.contrib.auth.models import User

from registry.inheritance import EVERY_SETTING
from registry.models import (
    Bridge,
    DeclaredSubscription,
    Destination,
    Notifier,
    Schedule,
    Team,
    bridges,
    schedules,
)
from registry.models.teams import QUOTAS
from registry.transfer.document import MODELS, SETTINGS

KINDS = {
    "connection_factories": "connection_factory",
    "policies": "policy",
    "queues": "queue",
    "topics": "topic",
    "subscriptions": "subscription",
    "links": "link",
    "contexts": "context",
    "groups": "group",
    "users": "user",
    "teams": "team",
    "notifiers": "notifier",
    "schedules": "schedule",
    "bridges": "bridge",
}

# The keys that are columns, with the model that gives their types.
COLUMNS: dict[str, tuple[Any, tuple[str, ...]]] = {
    **{kind: (model, SETTINGS[kind]) for kind, model in MODELS.items()},
    "policy": (Destination, EVERY_SETTING),
    "subscription": (DeclaredSubscription, ("selector", "shared")),
    "group": (None, ()),
    "user": (User, ("is_active",)),
    "team": (Team, ("description", "owns", *QUOTAS)),
    "notifier": (Notifier, ("url", "match", "secret")),
    "schedule": (Schedule, schedules.SETTINGS),
    "bridge": (Bridge, bridges.SETTINGS),
}
# No export or diff shows these, so a file that leaves one out keeps it.
SECRETS = {"notifier": ("url", "secret"), "bridge": ("password",)}

MEMBERS = {"users": "user", "groups": "group", "applications": "application"}  # of a team

# The other keys, with the form of each.
OTHERS: dict[str, dict[str, str]] = {
    **{kind: {"bind": "names"} for kind in MODELS},
    "subscription": {"topic": "text"},
    "schedule": {"to": "text", "properties": "texts"},
    "group": {"grants": "grants", "provider_groups": "list"},
    "user": {"groups": "list", "grants": "grants"},
    "team": dict.fromkeys(MEMBERS, "roles"),
}
