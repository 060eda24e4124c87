"""Reading the catalog's accounts: each credential, with the rights and teams behind it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from django.contrib.auth.models import Group, User

from registry import rights
from registry.catalog import Account
from registry.definitions import Principal, Right, TeamDefinition
from registry.models import Grant, Identity, Membership, ProviderGroup, Team, Token

_RANKS = {role: rank for rank, role in enumerate(rights.ROLES)}


def read() -> dict[str, Any]:
    teams = {team.pk: team.definition() for team in Team.objects.all()}
    of_user: dict[int | None, list[Grant | Membership]] = defaultdict(list)
    of_group: dict[int | None, list[Grant | Membership]] = defaultdict(list)
    rows: list[Grant | Membership] = [*Grant.objects.all(), *Membership.objects.all()]
    for row in rows:
        (of_user[row.user_id] if row.user_id else of_group[row.group_id]).append(row)
    identities = list(Identity.objects.all())
    for user_id, group_id in {
        *User.objects.values_list("pk", "groups"),
        *mapped_groups(identities),
    }:
        of_user[user_id] += of_group[group_id]
    providers = {identity.user_id: identity.provider for identity in identities}
    tokens = defaultdict(list)
    for user_id, digest, expiry in Token.objects.values_list("user_id", "digest", "expires_at"):
        expires_at = expiry.timestamp() if expiry else math.inf
        tokens[user_id].append((rights.token_credential(digest), expires_at))

    accounts = [Account(rights.SYSTEM, rights.ALL)]
    for group in Group.objects.all():
        principal = Principal("anonymous", None, rights.role_credential(group.name))
        accounts.append(_account(principal, of_group[group.pk], teams))
    users = User.objects.filter(is_active=True)
    for user in users:
        password = rights.password_credential(user.username, user.password)
        account = _account(Principal(user.username, user.pk, password), of_user[user.pk], teams)
        allowance = rights.ALL if user.is_superuser else account.allowance
        account = replace(account, allowance=allowance, provider=providers.get(user.pk, ""))
        accounts.append(account)
        for credential, expires_at in tokens[user.pk]:
            principal = Principal(user.username, user.pk, credential)
            accounts.append(replace(account, principal=principal, expires_at=expires_at))
    return {
        "teams": teams,
        "accounts": {account.principal.credential: account for account in accounts},
        "passwords": {user.username: user.password for user in users},
    }


def mapped_groups(identities: Iterable[Identity]) -> set[tuple[int, int]]:
    """Each user's id with each of our groups that their provider's groups stand for."""
    ours = defaultdict(list)
    for name, group_id in ProviderGroup.objects.values_list("name", "group_id"):
        ours[name].append(group_id)
    return {
        (identity.user_id, group_id)
        for identity in identities
        for name in identity.groups
        for group_id in ours.get(name, ())
    }


def _account(
    principal: Principal, rows: Iterable[Grant | Membership], teams: Mapping[int, TeamDefinition]
) -> Account:
    granted: dict[Right, tuple[str, ...]] = {}
    roles: dict[int, str] = {}

    def give(given: Iterable[Right], on: Iterable[str]) -> None:
        for right in given:
            granted[right] = (*granted.get(right, ()), *on)

    for row in rows:
        if isinstance(row, Grant):
            give(map(Right, row.rights), [row.pattern])
        elif row.team_id in teams:  # If not, the catalog is about to be read again.
            roles[row.team_id] = max(
                row.role, roles.get(row.team_id, row.role), key=_RANKS.__getitem__
            )
    for team_id, role in roles.items():
        give(rights.ROLES[role], teams[team_id].owns)
    if roles:
        give([Right.LOOKUP], rights.USUAL_FACTORIES)
    return Account(principal, rights.Allowance(granted), roles)
