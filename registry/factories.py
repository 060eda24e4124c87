"""Creating, changing and deleting connection factories, with the rights that each takes."""

from collections.abc import Iterable

from registry import changes, naming
from registry.catalog import refusal
from registry.definitions import Principal, Right
from registry.loading import current_catalog
from registry.models import ConnectionFactory
from waypost.errors import NameNotFound


def get(name: str, by: Principal) -> ConnectionFactory:
    known = current_catalog()
    key = next((key for key, row in known.factories.items() if row["name"] == name), None)
    found = ConnectionFactory.objects.filter(pk=key).first() if key else None
    if not known.sees_factory(by, found or ConnectionFactory(name=name)):
        raise refusal(by, Right.LOOKUP, name)
    if found is None:
        raise NameNotFound(f"There is no connection factory named {name!r}.")
    return found


def visible(by: Principal) -> list[ConnectionFactory]:
    known = current_catalog()
    return [each for each in ConnectionFactory.objects.all() if known.sees_factory(by, each)]


def save(factory: ConnectionFactory, by: Principal, *, bind: Iterable[str] | None = None) -> None:
    """Create or change a factory. Without `bind`, a new one is bound under its name if free.

    A factory tells clients where to send their passwords, so even a new one takes configure.
    """
    with changes.editing(by) as known:
        stored = ConnectionFactory.objects.filter(pk=factory.pk).first()
        for name in {factory.name, (stored or factory).name}:
            known.require(by, Right.CONFIGURE, name)
        factory.save()
        if bind is None and not stored:
            naming.bind_if_free(factory.name, factory, by)
        for name in bind or ():
            naming.bind(name, factory, by, parents=True)


def delete(factory: ConnectionFactory, by: Principal) -> None:
    """Delete a factory and its names. Connections made from it stay open."""
    with changes.editing(by) as known:
        known.require(by, Right.CONFIGURE, factory.name)
        factory.delete()
