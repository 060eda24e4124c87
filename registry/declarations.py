"""Declaring durable subscriptions. It takes what opening one would: the right to consume."""

from registry import changes, hooks
from registry.catalog import Catalog, refusal
from registry.definitions import Principal, Right, TeamDefinition
from registry.loading import current_catalog
from registry.models import DeclaredSubscription
from waypost.errors import InvalidDestination, JMSSecurity, NameNotFound


def visible(by: Principal) -> list[DeclaredSubscription]:
    known, rows = current_catalog(), DeclaredSubscription.objects.select_related("owner")
    return [
        row for row in rows if (topic := known.by_uid.get(row.topic_uid)) and known.sees(by, topic)
    ]


def get(name: str, by: Principal) -> DeclaredSubscription:
    for row in visible(by):
        if row.name == name:
            return row
    raise NameNotFound(f"No subscription {name!r} that you may see is declared.")


def team_of(known: Catalog, row: DeclaredSubscription) -> TeamDefinition | None:
    return known.team_of_subscription(known.by_uid[row.topic_uid].name, row.declaration().owner)


def may_change(known: Catalog, row: DeclaredSubscription, by: Principal) -> bool:
    """Its maker and its team's operators may, and whoever may repair its topic (TOPIC-13)."""
    topic, team = known.by_uid[row.topic_uid].name, team_of(known, row)
    is_own = row.owner_id == by.user_id or (team and known.roles(by).get(team.id) == "operator")
    return known.permits(by, Right.CONSUME if is_own else Right.REPAIR, topic, "topic")


def save(row: DeclaredSubscription, by: Principal, *, topic: str | None = None) -> None:
    """`topic` is a physical name. A row that is stored may leave it out."""
    with changes.editing(by) as before:
        known = current_catalog()  # The same edit may have made the topic.
        if stored := DeclaredSubscription.objects.filter(pk=row.pk).first():
            _require_change(known, stored, by)
        else:
            row.owner_id = by.user_id
        found = known.by_uid.get(row.topic_uid) if topic is None else known.find("topic", topic)
        if not before.permits(by, Right.CONSUME, found.name if found else topic or "", "topic"):
            raise refusal(by, Right.CONSUME, topic or "its topic")
        if found is None:
            raise InvalidDestination(f"There is no topic named {topic or ''!r}.")
        row.topic_uid = found.uid
        row.clean()
        for guard in hooks.declaration_guards:
            guard(row.declaration())
        for other in DeclaredSubscription.objects.filter(name=row.name):
            if other.topic_uid not in known.by_uid:  # It was kept only for an undo.
                other.delete()
        row.save()


def delete(row: DeclaredSubscription, by: Principal) -> None:
    """The subscription and its messages stay, as one that a client has made."""
    with changes.editing(by) as known:
        _require_change(known, row, by)
        row.delete()


def _require_change(known: Catalog, row: DeclaredSubscription, by: Principal) -> None:
    if row.topic_uid not in known.by_uid:
        raise NameNotFound(f"The topic of {row.name!r} has been deleted.")
    if not may_change(known, row, by):
        raise JMSSecurity(f"Another user has declared {row.name!r}. Changing it takes repair.")
