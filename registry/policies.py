"""Managing policies. It takes the rights that configuring each destination of the pattern would."""

from dataclasses import replace

from registry import changes, destinations, patterns, quotas
from registry.catalog import Catalog
from registry.definitions import COMPANIONS, Definition, Principal, Right, served_by
from registry.inheritance import SETTINGS
from registry.loading import current_catalog
from registry.models import Policy
from waypost.errors import NameNotFound


def visible(by: Principal) -> list[Policy]:
    """Those that may reach a name on which the caller has a right."""
    allowance = current_catalog().allowance(by)
    return [
        row
        for row in Policy.objects.all()
        if any(map(allowance.overlaps, {row.pattern, served_by(row.pattern)}))
    ]


def get(pattern: str, by: Principal) -> Policy:
    for policy in visible(by):
        if policy.name == pattern:
            return policy
    raise NameNotFound(f"There is no policy {pattern!r} that you may see.")


def reached(known: Catalog, policy: Policy, by: Principal) -> list[Definition]:
    """The destinations that it matches and the caller may see."""
    matching = (
        it for it in known.by_uid.values() if patterns.covers(policy.name, it.kind, it.name)
    )
    return sorted((each for each in matching if known.sees(by, each)), key=lambda each: each.name)


def save(policy: Policy, by: Principal) -> None:
    with changes.editing(by) as known:
        stored = Policy.objects.filter(pk=policy.pk).first()
        for pattern in {policy.pattern, (stored or policy).pattern}:
            known.require(by, Right.CONFIGURE, pattern)
        policy.save()
        earlier = stored if stored and stored.name == policy.name else None
        for kind in SETTINGS:
            before = _as_destination(earlier, kind) if earlier else None
            destinations.require_routes(known, by, before, _as_destination(policy, kind))
        if any(map(policy.settings.get, COMPANIONS)):
            quotas.require_room(known)


def delete(policy: Policy, by: Principal) -> None:
    with changes.editing(by) as known:
        known.require(by, Right.CONFIGURE, policy.pattern)
        policy.delete()


def _as_destination(policy: Policy, kind: str) -> Definition:
    return replace(policy.sample(kind).definition(), name=policy.pattern)
