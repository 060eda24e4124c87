"""The name tree, its history, and who has been reading it."""

from typing import cast

from django.core.exceptions import ValidationError
from django.db import models

from registry import names
from registry.models.base import Administered, as_validation_error
from registry.models.destinations import Destination
from registry.models.factories import ConnectionFactory


class Binding(Administered):
    """A name. It holds a destination, a factory or a link, or, with none of them, is a context."""

    path = models.CharField("name", max_length=names.MAX_LENGTH, unique=True)
    parent = models.CharField(
        max_length=names.MAX_LENGTH, blank=True, db_index=True, editable=False
    )
    destination = models.ForeignKey(
        Destination, models.CASCADE, to_field="uid", null=True, blank=True, related_name="bindings"
    )
    factory = models.ForeignKey(
        ConnectionFactory, models.CASCADE, null=True, blank=True, related_name="bindings"
    )
    link = models.CharField(
        max_length=names.MAX_LENGTH,
        blank=True,
        help_text="Another name: from the root, or from this context if it starts with ./",
    )

    goes_along = False  # with a context that is being renamed

    class Meta:
        ordering = ["path"]

    def __str__(self) -> str:
        return self.path

    @property
    def type(self) -> names.Type:
        return self.entry().type

    @property
    def target_name(self) -> str:
        """The name of what is bound, as people know it. A context has none."""
        bound = self.destination or self.factory
        return bound.name if bound else self.link

    def entry(self) -> names.Entry:
        kind = self.destination.kind if self.destination else None
        held = self.destination_id, self.factory_id, self.link
        return _entry(self.path, self.parent, kind, *held, self.pk or 0)

    def clean(self) -> None:
        if sum(map(bool, (self.destination_id, self.factory_id, self.link))) > 1:
            raise ValidationError("A name holds one thing: a destination, a factory or a link.")
        with as_validation_error():
            parts = names.split_for_writing(self.path)
            self.path, self.parent = names.join(parts), names.join(parts[:-1])
            names.link_path(self.link, self.parent)
        parent = read_entry(self.parent) if self.parent else names.ROOT
        if parent is None or parent.type != "context":
            raise ValidationError({"path": f"{self.parent!r} is not a context."})
        if self.type != "context" and Binding.objects.filter(parent=self.path).exists():
            raise ValidationError(f"The context {self.path!r} still holds names.")


def read_entries(**where: object) -> list[names.Entry]:
    columns = ("path", "parent", "destination__kind", "destination_id", "factory_id", "link", "pk")
    return [
        _entry(*row) for row in Binding.objects.filter(**where).order_by().values_list(*columns)
    ]


def read_entry(path: str) -> names.Entry | None:
    return next(iter(read_entries(path=path)), None)


def _entry(
    path: str,
    parent: str,
    kind: str | None,
    uid: str | None,
    factory: int | None,
    link: str,
    pk: int,
) -> names.Entry:
    type = kind or ("connection_factory" if factory else "link" if link else "context")
    return names.Entry(path, cast(names.Type, type), uid or str(factory or link), parent, pk)


class BindingChange(models.Model):
    """What a name held before and after one change. An empty type means unbound."""

    path = models.CharField(max_length=names.MAX_LENGTH, db_index=True)
    at = models.DateTimeField(auto_now_add=True)
    actor = models.CharField(max_length=150)
    old_type = models.CharField(max_length=20, blank=True)
    old_target = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    old_key = models.CharField(max_length=names.MAX_LENGTH, blank=True)  # survives a rename
    new_type = models.CharField(max_length=20, blank=True)
    new_target = models.CharField(max_length=names.MAX_LENGTH, blank=True)
    # A rename is one change, which is in the history of both names. `path` is the new one.
    renamed_from = models.CharField(max_length=names.MAX_LENGTH, blank=True, db_index=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        old, new = self.old_target or self.old_type, self.new_target or self.new_type
        return f"{self.path}: {old or 'unbound'} to {new or 'unbound'}"


class Lookup(models.Model):
    """When a user last looked a name up from one address, to the minute."""

    path = models.CharField(max_length=names.MAX_LENGTH)
    user = models.CharField(max_length=150)
    peer = models.CharField(max_length=64)
    at = models.DateTimeField()

    class Meta:
        ordering = ["-at"]
        constraints = [models.UniqueConstraint("path", "user", "peer", name="one_row_per_reader")]
