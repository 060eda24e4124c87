"""Managing notifiers. Only operators may: the server calls their addresses, which are secret."""

from registry import changes
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import Notifier
from registry.models.notifiers import new_secret
from waypost.errors import NameNotFound


def visible(by: Principal) -> list[Notifier]:
    current_catalog().require_operator(by)
    return list(Notifier.objects.all())


def get(name: str, by: Principal) -> Notifier:
    for notifier in visible(by):
        if notifier.name == name:
            return notifier
    raise NameNotFound(f"There is no notifier {name!r}.")


def save(notifier: Notifier, by: Principal) -> None:
    with changes.editing(by) as known:
        known.require_operator(by)
        notifier.save()


def renew_secret(notifier: Notifier, by: Principal) -> str:
    with changes.editing(by):
        notifier.refresh_from_db()
        notifier.secret = new_secret()
        save(notifier, by)
    return notifier.secret


def delete(notifier: Notifier, by: Principal) -> None:
    with changes.editing(by) as known:
        known.require_operator(by)
        notifier.delete()
