"""Writing the definitions as YAML. No password, token or notifier's address is among them."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from django.contrib.auth.models import Group, User

from registry import (
    access,
    bridges,
    declarations,
    destinations,
    factories,
    notifiers,
    policies,
    schedules,
    teams,
)
from registry.definitions import Right
from registry.models import Destination, Grant, Team
from registry.transfer.scope import Scope
from registry.transfer.sections import COLUMNS, MEMBERS, SECRETS


def write(scope: Scope) -> str:
    known, by = scope.known, scope.by

    def may_see(path: str) -> bool:
        return scope.has_name(path) and known.permits(by, Right.LOOKUP, path)

    def bindable(kind: str, rows: Iterable[Any]) -> dict[str, Any]:
        return {
            row.name: {"bind": [*filter(may_see, known.names_of(row))], **_stated(kind, row)}
            for row in rows
            if scope.has(row.name)
        }

    entries = [entry for path, entry in sorted(known.bindings.items()) if may_see(path)]
    sections: dict[str, Any] = {
        "connection_factories": bindable("connection_factory", factories.visible(by)),
        "policies": {p.name: p.settings for p in policies.visible(by) if scope.has(p.pattern)},
        "queues": bindable("queue", destinations.visible("queue", by)),
        "topics": bindable("topic", destinations.visible("topic", by)),
        "subscriptions": {
            row.name: {"topic": known.by_uid[row.topic_uid].name, **_stated("subscription", row)}
            for row in declarations.visible(by)
            if scope.team in (None, declarations.team_of(known, row))
        },
        "links": {entry.path: entry.target for entry in entries if entry.type == "link"},
        "contexts": [
            e.path for e in entries if e.type == "context" and e.path not in known.children
        ],
    }
    if scope.is_whole:
        users = access.users(by).filter(identity=None).prefetch_related("grants")
        sections |= {
            "groups": {
                row.name: _group(row) for row in access.groups(by).prefetch_related("grants")
            },
            "users": {user.username: _user(user) for user in users},
            "teams": {row.name: _team(row) for row in teams.visible(by)},
            "notifiers": {row.name: {"match": row.match} for row in notifiers.visible(by)},
            "schedules": {
                row.name: {"to": to, **_stated("schedule", row), "properties": row.properties}
                for row in schedules.visible(by)
                if (to := schedules.target_of(known, row))
            },
            "bridges": {row.name: _stated("bridge", row) for row in bridges.visible(by)},
        }
    elif scope.team:
        applications = teams.get(scope.team.name, by).members("application")
        sections["teams"] = {scope.team.name: {"applications": applications}}
    return yaml.dump(sections, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _stated(kind: str, row: Any) -> Mapping[str, Any]:
    defaults = type(row)()
    changed = {
        key: getattr(row, key)
        for key in COLUMNS[kind][1]
        if getattr(row, key) != getattr(defaults, key) and key not in SECRETS.get(kind, ())
    }
    return changed | row.own if isinstance(row, Destination) else changed


def _team(team: Team) -> dict[str, Any]:
    members = {key: team.members(kind) for key, kind in MEMBERS.items()}
    return {**_stated("team", team), **{key: its for key, its in members.items() if its}}


def _group(group: Group) -> dict[str, Any]:
    mapped = [row.name for row in group.provider_groups.all()]
    return {**_grants(group.grants.all()), **({"provider_groups": mapped} if mapped else {})}


def _user(user: User) -> dict[str, Any]:
    groups = sorted(group.name for group in user.groups.all())
    return {"groups": groups, **_grants(user.grants.all()), **_stated("user", user)}


def _grants(grants: Iterable[Grant]) -> dict[str, Any]:
    return {"grants": [{"pattern": grant.pattern, "rights": grant.rights} for grant in grants]}
