"""Managing notifiers. Only operators may: the server calls their addresses, which are secret."""

from registry import changes
from registry.definitions import Principal
from registry.models import Notifier
from registry.models.notifiers import new_secret
from registry.operated import Operated

_service = Operated(Notifier)
visible, get, save, delete = _service.visible, _service.get, _service.save, _service.delete


def renew_secret(notifier: Notifier, by: Principal) -> str:
    with changes.editing(by):
        notifier.refresh_from_db()
        notifier.secret = new_secret()
        save(notifier, by)
    return notifier.secret
