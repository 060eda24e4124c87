"""What follows any write to an administered object, from a service, Django admin or the shell:
a new catalog revision, an audit entry, a name's history, and the guard on deleting messages.
"""

from functools import cache
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session
from django.db.models import Model, signals

from registry import audit, changes, destinations, hooks, placing, renaming
from registry.models import (
    Binding,
    BindingChange,
    Bridge,
    ConnectionFactory,
    DeclaredSubscription,
    Destination,
    FormerName,
    Grant,
    Membership,
    Notifier,
    Policy,
    ProviderGroup,
    Queue,
    Schedule,
    Team,
    Token,
    Topic,
)
from waypost.errors import ContextNotEmpty

_UNAUDITED = {
    "id",
    "uid",
    "kind",
    "created_at",
    "date_joined",
    "last_login",
    "digest",
    "owner_id",
    "since_ms",
}
_SECRET = {"password", "secret", "body", "properties", "certificate"}  # or too long for the log
# The part of the catalog that each is in. Notifiers are in none.
_PARTS: dict[type[Model], str] = {
    ConnectionFactory: "factory",
    Policy: "policy",
    DeclaredSubscription: "subscription",
    Schedule: "schedule",
    Bridge: "bridge",
    **dict.fromkeys((User, Group, Grant, Token, Team, Membership, ProviderGroup), "access"),
}


def connect() -> None:
    others: list[type[Model]] = [Destination, Queue, Topic, Binding, Notifier]
    for model in (*others, *_PARTS):
        signals.pre_save.connect(_remember, model)
        signals.post_save.connect(_saved, model)
        signals.pre_delete.connect(_deleting, model)
        signals.post_delete.connect(_deleted, model)
    for signal in (signals.post_save, signals.post_delete):
        signal.connect(_former_name_changed, FormerName)
    signals.m2m_changed.connect(_membership_changed, User.groups.through)


def _remember(sender: type[Model], instance: Any, **_: Any) -> None:
    instance._before = instance.pk and sender._base_manager.filter(pk=instance.pk).first()
    if isinstance(instance, Destination):
        placing.assign([(instance._before, instance)])  # type: ignore[attr-defined]


def _saved(sender: type[Model], instance: Any, **_: Any) -> None:
    before = instance._before
    changed = record_save(before, instance)
    if before and "is_active" in changed:
        _end_sessions(instance)
    if isinstance(instance, Destination) and "name" in changed:
        for taken in FormerName.objects.filter(kind=instance.kind, name=instance.name):
            destinations.free(taken)
        if before:
            renaming.follow(instance, before.definition())


def record_save(before: Any, instance: Any) -> dict[str, Any]:
    """Announce and audit a row that has been written. Returns the values that it changed."""
    model: type = type(instance)
    old, new = _values(before) if before else _defaults(model), _values(instance)
    changed = {name: value for name, value in new.items() if value != old[name]}
    if before and not changed:
        return changed
    _touch(instance)
    if isinstance(instance, Binding):
        if before and before.path != instance.path:
            _touch(before)
            _renamed(before, instance)
        else:
            _rebound(before, instance)
        return changed
    hidden = _SECRET | ({"url"} if isinstance(instance, Notifier) else set())
    changed |= dict.fromkeys(changed.keys() & hidden, "(set)")
    if "password" in changed and isinstance(instance, User) and not instance.has_usable_password():
        changed["password"] = "(none)"
    if before and changed.keys() & {"name", "username"}:
        changed["was"] = old.get("name") or old["username"]
    _audit("change" if before else "create", instance, changed)
    return changed


def _end_sessions(user: User) -> None:
    """Or a disabled user's browser would be logged in again as soon as they were enabled."""
    sessions = Session.objects.iterator()
    own = [s.pk for s in sessions if s.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=own).delete()


def _former_name_changed(**_: Any) -> None:
    changes.touch("former name")


def _deleting(instance: Any, **_: Any) -> None:
    # Related rows are still there to be described; after a cascade they might not be.
    if isinstance(instance, Binding):
        if instance.type == "context" and Binding.objects.filter(parent=instance.path).exists():
            raise ContextNotEmpty(f"The context {instance.path!r} still holds names.")
        _rebound(instance, None)
    elif isinstance(instance, Destination):
        definition, messages = instance.definition(), instance.messages_going
        if messages is None:
            [messages] = hooks.guarded([(definition, 0)])
        snapshot = destinations.snapshot(instance)
        for listener in hooks.deletion_listeners:
            listener(hooks.Deletion(definition, snapshot, messages, changes.actor()))
        _audit("delete", instance, {"messages": messages} if messages else {})
    else:
        _audit("delete", instance, {})


def _deleted(instance: Model, **_: Any) -> None:
    _touch(instance)


def _membership_changed(instance: Any, action: str, model: Any, pk_set: Any, **_: Any) -> None:
    if action == "post_clear" or (action.startswith("post_") and pk_set):
        changes.touch("access")
        others = sorted(map(str, model.objects.filter(pk__in=pk_set or ())))
        key = "groups" if isinstance(instance, User) else "members"
        _audit(f"{action.removeprefix('post_')} {key}", instance, {key: others})


def _values(instance: Model) -> dict[str, Any]:
    return {name: getattr(instance, name) for name in _defaults(type(instance))}


@cache
def _defaults(model: type[Model]) -> dict[str, Any]:
    names, empty = (field.attname for field in model._meta.concrete_fields), model()
    return {name: getattr(empty, name) for name in names if name not in _UNAUDITED}


def _touch(instance: Model) -> None:
    if isinstance(instance, Destination):
        changes.touch("destination", instance.uid)
    elif isinstance(instance, Binding):
        changes.touch("binding", instance.path)
    elif part := _PARTS.get(type(instance)):
        changes.touch(part)


def _audit(action: str, instance: Any, values: dict[str, Any]) -> None:
    if isinstance(instance, Grant):
        action = "revoke" if action == "delete" else "grant"
        values = {"rights": instance.rights, "pattern": instance.pattern}
        instance = instance.user or instance.group
    elif isinstance(instance, Token):
        action, values, instance = f"{action} token", {"label": instance.label}, instance.user
    elif isinstance(instance, Membership):
        action = {"create": "add", "delete": "remove"}.get(action, action) + " member"
        values, instance = {instance.kind: instance.name, "role": instance.role}, instance.team
    elif isinstance(instance, ProviderGroup):
        action = "unmap" if action == "delete" else "map"
        values, instance = {"provider_group": instance.name}, instance.group
    elif isinstance(instance, DeclaredSubscription) and values.pop("topic_uid", None):
        topics = Destination.objects.filter(uid=instance.topic_uid)
        values["topic"] = topics.values_list("name", flat=True).first()
    elif isinstance(instance, Schedule) and values.pop("destination_uid", None):
        values["to"] = str(Destination.objects.filter(uid=instance.destination_uid).first())
    detail = {key: value for key, value in values.items() if key not in ("name", "username")}
    if isinstance(instance, Destination):
        audit.record(changes.actor(), action, instance.definition(), **detail)
    else:
        kind, uid = audit.kind_of(instance), audit.uid_of(instance)
        audit.record(changes.actor(), action, kind=kind, name=str(instance), uid=uid, **detail)


def _renamed(old: Binding, new: Binding) -> None:
    type, target = new.type, new.target_name
    changes.log(
        BindingChange(
            path=new.path, renamed_from=old.path, actor=changes.actor().name,
            old_type=type, old_target=target, new_type=type, new_target=target,
        )
    )  # fmt: skip
    if not new.goes_along:
        audit.record(changes.actor(), "rename", kind="name", name=new.path, was=old.path)


def _rebound(old: Binding | None, new: Binding | None) -> None:
    binding = new or old
    assert binding is not None
    change = BindingChange(path=binding.path, actor=changes.actor().name)
    if old:
        change.old_type, change.old_target = old.type, old.target_name
        change.old_key = old.entry().target
    if new:
        change.new_type, change.new_target = new.type, new.target_name
    changes.log(change)
    action = "rebind" if old and new else "bind" if new else "unbind"
    detail = {"type": binding.type, "target": binding.target_name}
    audit.record(changes.actor(), action, kind="name", name=binding.path, **detail)
