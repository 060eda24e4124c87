"""Managing users, groups, grants and tokens. It takes an operator, but for one's own tokens."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.contrib.auth import password_validation
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from registry import changes, patterns, rights
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import Grant, Token
from waypost.errors import IllegalState, JMSSecurity, NameNotFound

_RESERVED = (rights.SYSTEM.name, "anonymous")  # they would be mistaken in the audit log
_administering = ContextVar("administering", default=False)


@contextmanager
def administering(by: Principal) -> Iterator[None]:
    """An edit of who may do what. It is undone if no operator would be left."""
    with changes.editing(by) as known:
        known.require_operator(by)
        if _administering.get():  # only the end of the outermost edit counts
            yield
            return
        token = _administering.set(True)
        try:
            yield
        finally:
            _administering.reset(token)
        if not current_catalog().has_operator:
            raise IllegalState("That would leave no operator. Make another user one first.")


def users(by: Principal) -> QuerySet[User]:
    current_catalog().require_operator(by)
    return User.objects.order_by("username").prefetch_related("groups")


def groups(by: Principal) -> QuerySet[Group]:
    current_catalog().require_operator(by)
    return Group.objects.order_by("name").prefetch_related("user_set")


def grants(by: Principal) -> QuerySet[Grant]:
    current_catalog().require_operator(by)
    return Grant.objects.select_related("user", "group")


def tokens(by: Principal) -> QuerySet[Token]:
    """Everyone's for an operator; otherwise the caller's own."""
    everyones = Token.objects.select_related("user")
    return everyones if current_catalog().is_operator(by) else everyones.filter(user=by.user_id)


def save_user(
    user: User, by: Principal, *, password: str | None = None, groups: Iterable[Group] | None = None
) -> None:
    """Create or change a user. One without a password can log in only with a token."""
    if password:  # before the lock is taken, since hashing is slow
        current_catalog().require_operator(by)
        _set_password(user, password)
    elif not user.password:
        user.set_unusable_password()
    with administering(by):
        if user.username in _RESERVED:
            raise ValidationError({"username": "The broker itself uses this name."})
        user.full_clean()
        user.save()
        if groups is not None:
            user.groups.set(list(groups))


def _set_password(user: User, password: str) -> None:
    try:
        password_validation.validate_password(password, user)
    except ValidationError as error:
        raise ValidationError({"password": error.messages}) from error
    user.set_password(password)


def save_group(group: Group, by: Principal) -> None:
    with administering(by):
        if (
            "/" in group.name
            or group.name in (".", "..")
            or patterns.UNPRINTABLE.search(group.name)
        ):
            raise ValidationError({"name": "Use a name that can stand in a URL, without a slash."})
        group.full_clean()
        group.save()


def save_grant(grant: Grant, by: Principal) -> None:
    with administering(by):
        grant.save()


def delete(row: User | Group | Grant, by: Principal) -> None:
    with administering(by):
        row.delete()


def create_token(label: str, by: Principal, *, user: User | None = None) -> tuple[Token, str]:
    """A token for `user`, or for the caller, and its secret, which is not stored."""
    with changes.editing(by) as known:
        owner = user.pk if user else by.user_id
        if owner != by.user_id:
            known.require_operator(by)
        elif by.credential.startswith(rights.token_credential("")) and not known.is_operator(by):
            # Its offspring would outlive its revocation.
            raise JMSSecurity("A token cannot make another. Log in with a password.")
        secret = Token.PREFIX + secrets.token_urlsafe(32)
        token = Token(user_id=owner, label=label, digest=Token.digest_of(secret))
        token.save()
        return token, secret


def revoke_token(token_id: int, by: Principal) -> None:
    with changes.editing(by):
        token = tokens(by).filter(pk=token_id).first()
        if token is None:
            raise NameNotFound(f"There is no token {token_id} that you may revoke.")
        token.delete()
