"""Writing to the name tree (the NAME rules). Reading is in registry.lookups.

A new name takes the create or configure right on it. Changing or removing one takes the
configure right on it, and on the destination or factory that it holds.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from registry import changes, names
from registry.catalog import Catalog, refusal
from registry.definitions import Principal, Right
from registry.loading import current_catalog
from registry.models import Binding, BindingChange, ConnectionFactory, Destination
from registry.models.bindings import read_entry
from waypost.errors import (
    ContextNotEmpty,
    IllegalState,
    InvalidDestination,
    InvalidName,
    NameAlreadyBound,
    NameNotFound,
    NamingError,
    NotContext,
    WaypostError,
)


@dataclass(frozen=True, slots=True)
class Link:
    target: str


@dataclass(frozen=True, slots=True)
class Context:
    pass


Bindable = Destination | ConnectionFactory | Link | Context


def find(type: str, target: str = "") -> Bindable:
    """What a type and a name, as REST and files give them, stand for."""
    if type == "context":
        return Context()
    if type == "link":
        return Link(target)
    found: Bindable | None
    if type == "connection_factory":
        found = ConnectionFactory.objects.filter(name=target).first()
    else:
        found = Destination.objects.filter(kind=type, name=target).first()
    if found is None:
        raise InvalidDestination(f"There is no {type.replace('_', ' ')} named {target!r}.")
    return found


def bind(name: str, target: Bindable, by: Principal, *, parents: bool = False) -> Binding:
    """Bind a free name. `parents` creates the contexts that are missing (NAME-2a)."""
    with changes.editing(by) as known:
        path, existing = _locate(name, parents)
        require_new(known, by, path)
        if existing:
            raise NameAlreadyBound(f"{path!r} is already bound.")
        return _store(Binding(path=path), target, known, by)


def rebind(name: str, target: Bindable, by: Principal, *, parents: bool = False) -> Binding:
    """Bind a name, in place of whatever it holds."""
    with changes.editing(by) as known:
        path, existing = _locate(name, parents)
        if existing is None:
            require_new(known, by, path)
        else:
            require_change(known, by, path, existing)
            if Binding.objects.filter(parent=path).exists():
                raise ContextNotEmpty(f"The context {path!r} still holds names.")
        return _store(existing or Binding(path=path), target, known, by)


def bind_if_free(name: str, target: Bindable, by: Principal) -> None:
    """Bind a new object under its own name, if that is a free and valid one (NAME-14)."""
    with suppress(NamingError), changes.editing(by) as known:
        path, existing = _locate(name, parents=True)
        if path != name:  # a link or a java: prefix would put it where the caller has no right
            raise InvalidName(name)
        if existing is None:
            _store(Binding(path=path), target, known, by)


def bind_again(path: str, target: Destination, by: Principal) -> None:
    """Give a restored destination a name that went with it, if that is still free.

    Deleting it took the name away without a right on that name, so this takes none either.
    """
    with changes.editing(by):
        located, existing = _locate(path, parents=True)
        if located == path and existing is None:
            Binding(path=path, destination=target).save()


def unbind(name: str, by: Principal, *, only_context: bool = False) -> None:
    """Remove a name, if it is there. What it held is left alone (NAME-5, NAME-12)."""
    with changes.editing(by) as known:
        path, existing = _locate(name)
        require_change(known, by, path, existing)
        if existing:
            if only_context and existing.type != "context":
                raise NotContext(f"{path!r} is not a context.")
            existing.delete()


def rename(old: str, new: str, by: Principal, *, parents: bool = False) -> None:
    """Move a name, with all that is below it (NAME-7)."""
    with changes.editing(by) as known:
        source, moved = _locate(old)
        require_change(known, by, source, moved)
        if moved is None:
            raise NameNotFound(f"Nothing is bound to {source!r}.")
        if names.canonical(new).startswith(f"{source}/"):
            raise InvalidName(f"{source!r} cannot be moved into itself.")
        path, taken = _locate(new, parents)
        if path.startswith(f"{source}/"):
            raise InvalidName(f"{source!r} cannot be moved into itself.")
        if taken:
            raise NameAlreadyBound(f"{path!r} is already bound.")
        # SQLite's LIKE ignores case, so the prefix is checked again. Parents sort first.
        below = Binding.objects.filter(path__startswith=f"{source}/")
        subtree = [moved, *(each for each in below if each.path.startswith(f"{source}/"))]
        for binding in sorted(subtree, key=lambda each: len(each.path)):
            require_change(known, by, binding.path, binding)
            binding.path = names.canonical(path + binding.path.removeprefix(source))
            require_new(known, by, binding.path)
            _require_link(known, by, binding)
            binding.goes_along = binding is not moved
            binding.save()


def history(name: str, by: Principal) -> QuerySet[BindingChange]:
    """A name's changes, newest first. They outlive the binding."""
    current_catalog().require(by, Right.LOOKUP, name)
    path = names.canonical(name)
    return BindingChange.objects.filter(Q(path=path) | Q(renamed_from=path))


def names_rebound(old_uid: str, new_uid: str) -> bool:
    """Whether some name that once led to one destination now leads to the other."""
    known = current_catalog()

    def leads_to(path: str) -> str:
        with suppress(WaypostError):
            return known.resolve(path).uid
        return ""

    earlier = BindingChange.objects.filter(Q(old_key=old_uid) | Q(old_type="link"))
    for path, type, key in earlier.order_by().values_list("path", "old_type", "old_key").distinct():
        context = names.join(names.split(path)[:-1])
        held = leads_to(names.link_path(key, context)) if type == "link" else key
        if held == old_uid and leads_to(path) == new_uid:
            return True
    return False


def revert(change_id: int, by: Principal) -> BindingChange:
    """Give a name back what it held before one change, or undo the whole of a rename.

    That is a new change in its history.
    """
    with changes.editing(by) as known:
        change = BindingChange.objects.filter(pk=change_id).first()
        if change is None:
            raise NameNotFound(f"No name's history has a change {change_id}.")
        require_change(known, by, change.path, None)
        if change.renamed_from:
            rename(*whole_rename(change), by, parents=True)
        elif change.old_type:
            rebind(change.path, _former_target(change), by, parents=True)
        else:
            unbind(change.path, by)
        return change


def whole_rename(change: BindingChange) -> tuple[str, str]:
    """The new and the old name of what was renamed, of which `change` may be only a part."""
    while True:
        new, old = (names.join(names.split(p)[:-1]) for p in (change.path, change.renamed_from))
        earlier = BindingChange.objects.filter(pk__lt=change.pk, path=new, renamed_from=old)
        # The changes of one rename have no other between them, and its outermost comes first.
        if (
            not (new and old and (outer := earlier.first()))
            or BindingChange.objects.filter(pk__range=(outer.pk + 1, change.pk))
            .exclude(renamed_from__startswith=f"{old}/")
            .exists()
        ):
            return change.path, change.renamed_from
        change = outer


def _former_target(change: BindingChange) -> Bindable:
    found: Bindable | None
    if change.old_type in ("queue", "topic"):
        found = Destination.objects.filter(uid=change.old_key).first()
    elif change.old_type == "connection_factory":
        found = ConnectionFactory.objects.filter(pk=change.old_key).first()
    else:
        found = find(change.old_type, change.old_target)
    if found is None:
        kind = change.old_type.replace("_", " ")
        raise IllegalState(f"The {kind} {change.old_target!r} has been deleted since.")
    return found


def _locate(name: str, parents: bool = False) -> tuple[str, Binding | None]:
    """The path that a write to `name` acts on, after links on the way, and what is there."""
    path = place(name, read_entry, (lambda path: Binding(path=path).save()) if parents else None)
    return path, Binding.objects.filter(path=path).first()


def place(name: str, read: names.Reader, make_context: Callable[[str], object] | None) -> str:
    """The path that a write to `name` acts on. `make_context` gets each parent that is missing."""
    *leading, leaf = names.split_for_writing(name)
    if make_context:
        for depth, part in enumerate(leading):
            path = names.join([part], names.walk_to_context(read, leading[:depth]).path)
            if read(path) is None:
                make_context(path)
    return names.canonical(names.join([leaf], names.walk_to_context(read, leading).path))


def _store(binding: Binding, target: Bindable, known: Catalog, by: Principal) -> Binding:
    if isinstance(target, Link) and not target.target:
        raise InvalidName("A link needs a name to lead to.")
    binding.destination = target if isinstance(target, Destination) else None
    binding.factory = target if isinstance(target, ConnectionFactory) else None
    binding.link = target.target if isinstance(target, Link) else ""
    _require_link(known, by, binding)
    require_sight(known, by, target)
    binding.save()
    return binding


def require_new(known: Catalog, by: Principal, path: str) -> None:
    if not any(known.permits_on_name(by, right, path) for right in (Right.CREATE, Right.CONFIGURE)):
        raise refusal(by, Right.CREATE, path)


def require_change(known: Catalog, by: Principal, path: str, binding: Binding | None) -> None:
    if not known.permits_on_name(by, Right.CONFIGURE, path):
        raise refusal(by, Right.CONFIGURE, path)
    if binding and binding.destination:
        known.require(by, Right.CONFIGURE, binding.destination.name)
    if binding and binding.factory:
        known.require(by, Right.CONFIGURE, binding.factory.name)


def _require_link(known: Catalog, by: Principal, binding: Binding) -> None:
    """A link lets others look up all that it leads to, so its maker must be able to."""
    if binding.link:
        path = names.link_path(binding.link, names.join(names.split(binding.path)[:-1]))
        known.require(by, Right.LOOKUP, names.join([">"], path))


def require_sight(known: Catalog, by: Principal, target: Bindable) -> None:
    """Nor may a name show its maker an object that was hidden from them."""
    if isinstance(target, Destination) and not known.sees(by, target.definition()):
        raise refusal(by, Right.LOOKUP, target.name)
    if isinstance(target, ConnectionFactory) and not known.sees_factory(by, target):
        raise refusal(by, Right.LOOKUP, target.name)
