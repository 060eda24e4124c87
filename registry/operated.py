"""Managing what only operators may see or change."""

from typing import Any, Generic, TypeVar

from django.db.models import Model

from registry import changes
from registry.definitions import Principal
from registry.loading import current_catalog
from waypost.errors import NameNotFound

Row = TypeVar("Row", bound=Model)


class Operated(Generic[Row]):
    """For a model whose rows have a unique `name`."""

    def __init__(self, model: type[Row]) -> None:
        self.model = model

    def visible(self, by: Principal) -> list[Row]:
        current_catalog().require_operator(by)
        return list(self.model._default_manager.all())

    def get(self, name: str, by: Principal) -> Row:
        for row in self.visible(by):
            if str(row) == name:
                return row
        raise NameNotFound(f"There is no {self.model._meta.verbose_name} {name!r}.")

    def save(self, row: Row, by: Principal, **extras: Any) -> None:
        with changes.editing(by) as known:
            known.require_operator(by)
            self.prepare(row, **extras)
            row.save()

    def prepare(self, row: Row, **extras: Any) -> None:
        """Called under the registry's lock, before a row is saved."""

    def delete(self, row: Row, by: Principal) -> None:
        with changes.editing(by) as known:
            known.require_operator(by)
            row.delete()
