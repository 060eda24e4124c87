"""Managing users, groups, grants and tokens.

It takes an operator, but for one's own password and tokens, and the applications of one's team.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta

from django.contrib.auth import password_validation
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils import timezone

from registry import auth, changes, leaks, patterns, rights, units
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import Grant, Identity, ProviderGroup, Token
from registry.models.base import clean_patterns
from registry.throttle import TooManyFailures
from waypost.errors import IllegalArgument, IllegalState, JMSSecurity, NameNotFound

_SHOWN_OF_TOKEN = 9  # characters, which leaves 220 of its 256 bits secret
_LONGEST_SPAN_MS = 100 * 365 * 86_400_000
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
        if not (now := current_catalog()).has_operator:
            raise IllegalState("That would leave no operator. Make another user one first.")
        leaks.refuse_lasting_routes(known, now)


def users(by: Principal) -> QuerySet[User]:
    """Those whom the caller manages."""
    known = current_catalog()
    if "operator" not in known.roles(by).values():
        known.require_operator(by)
    return _managed(known, by).order_by("username").prefetch_related("groups", "identity")


def _managed(known: Catalog, by: Principal) -> QuerySet[User]:
    if known.is_operator(by):
        return User.objects.all()
    teams = [team for team, role in known.roles(by).items() if role == "operator"]
    applications = User.objects.filter(
        memberships__team__in=teams, memberships__is_application=True
    )
    # To manage one that has been made an operator would make the whole team operators.
    raised = [
        user.pk for user in applications if known.is_operator(known.today(Principal("", user.pk)))
    ]
    return applications.exclude(pk__in=raised)


def manages(by: Principal, user_id: int | None) -> bool:
    return _managed(current_catalog(), by).filter(pk=user_id or 0).exists()


@contextmanager
def _managing(user: User, by: Principal) -> Iterator[None]:
    is_teams = not current_catalog().is_operator(by) and manages(by, user.pk)
    with changes.editing(by) if is_teams else administering(by):
        yield


def groups(by: Principal) -> QuerySet[Group]:
    current_catalog().require_operator(by)
    return Group.objects.order_by("name").prefetch_related("user_set", "provider_groups")


def grants(by: Principal) -> QuerySet[Grant]:
    current_catalog().require_operator(by)
    return Grant.objects.select_related("user", "group")


def tokens(by: Principal) -> QuerySet[Token]:
    """The caller's own, and those of the users whom they manage."""
    managed = _managed(current_catalog(), by)
    return Token.objects.select_related("user").filter(Q(user=by.user_id) | Q(user__in=managed))


def save_user(
    user: User, by: Principal, *, password: str | None = None, groups: Iterable[Group] | None = None
) -> None:
    """Create or change a user. One without a password can log in only with a token."""
    known = current_catalog()
    stored = User.objects.filter(pk=user.pk).first()
    if groups is not None or not (stored and stored.username == user.username):
        known.require_operator(by)
    if not manages(by, user.pk):
        known.require_operator(by)
    if password:  # before the lock is taken, since hashing is slow
        _set_password(user, password)
    with _managing(user, by):
        _store_user(user)
        if groups is not None:
            user.groups.set(list(groups))


def add_user(name: str) -> User:
    """One without a password, for a caller that has checked the right and is within an edit."""
    _store_user(user := User(username=name))
    return user


def check_user_name(name: str) -> None:
    if name in rights.RESERVED_NAMES:
        raise ValidationError({"username": "The broker itself uses this name."})


def check_group_name(name: str) -> None:
    if "/" in name or name in (".", "..") or patterns.UNPRINTABLE.search(name):
        raise ValidationError({"name": "Use a name that can stand in a URL, without a slash."})


def _store_user(user: User) -> None:
    check_user_name(user.username)
    if not user.password:
        user.set_unusable_password()
    user.full_clean()
    user.save()


def change_own_password(by: Principal, old: str, new: str, *, peer: str) -> User:
    """It ends the user's other sessions, and the connections that gave the old password."""
    user = User.objects.get(pk=by.user_id or 0)
    _refuse_external(user, "password")
    try:
        auth.check_password(user.username, old, peer=peer)
    except TooManyFailures:
        raise
    except JMSSecurity:
        raise ValidationError({"old_password": "This is not your present password."}) from None
    _set_password(user, new)
    with changes.editing(by):
        user.save(update_fields=["password"])
    return user


def _refuse_external(user: User, what: str) -> None:
    """It would go on working after the provider had removed them."""
    if user.pk and Identity.objects.filter(user=user).exists():
        raise IllegalState(
            f"User {user.username!r} signs on through the identity provider, and can have no "
            f"{what} here."
        )


def _set_password(user: User, password: str) -> None:
    _refuse_external(user, "password")
    try:
        password_validation.validate_password(password, user)
    except ValidationError as error:
        raise ValidationError({"password": error.messages}) from error
    user.set_password(password)


def save_group(
    group: Group, by: Principal, *, provider_groups: Iterable[str] | None = None
) -> None:
    """Whoever is in one of `provider_groups` at the identity provider is in this one."""
    with administering(by):
        check_group_name(group.name)
        group.full_clean()
        group.save()
        if provider_groups is not None:
            wanted, held = (
                set(provider_groups),
                {row.name: row for row in group.provider_groups.all()},
            )
            for name in held.keys() - wanted:
                held[name].delete()
            for name in sorted(wanted - held.keys()):
                ProviderGroup(group=group, name=name).save()


def save_grant(grant: Grant, by: Principal) -> None:
    known = current_catalog()
    with administering(by):
        # Something may really have a name such as "a*", and then a grant can name it.
        _, pattern = patterns.split_kind(grant.pattern)
        if not any(pattern in each for each in (known.queues, known.topics, known.bindings)):
            clean_patterns("pattern", [pattern])
        grant.save()


def delete(row: User | Group | Grant, by: Principal) -> None:
    with _managing(row, by) if isinstance(row, User) else administering(by):
        row.delete()


def create_token(
    label: str, by: Principal, *, user: User | None = None, expires_at: datetime | None = None
) -> tuple[Token, str]:
    """A token for `user`, or for the caller, and its secret, which is not stored."""
    with changes.editing(by) as known:
        owner = user or User.objects.get(pk=by.user_id or 0)
        if owner.pk != by.user_id and not manages(by, owner.pk):
            known.require_operator(by)
        if by.credential.startswith(rights.token_credential("")) and not known.is_operator(by):
            # Its offspring would outlive its revocation.
            raise JMSSecurity("A token cannot make another. Log in with a password.")
        _refuse_external(owner, "token")
        secret = Token.PREFIX + secrets.token_urlsafe(32)
        token = Token(user=owner, label=label, expires_at=expires_at)
        token.digest, token.prefix = Token.digest_of(secret), secret[:_SHOWN_OF_TOKEN]
        if token.has_expired:
            raise ValidationError({"expires_at": "This time has passed."})
        token.save()
        return token, secret


def expiry_in(span: str) -> datetime:
    """The time after a span such as 90d."""
    if span.strip().isdigit():
        raise IllegalArgument(f"Give the span a unit, such as {span.strip()[:20]}d.")
    try:
        return timezone.now() + timedelta(milliseconds=min(units.span_ms(span), _LONGEST_SPAN_MS))
    except ValueError as error:
        raise IllegalArgument(str(error)) from None


def revoke_token(token_id: int, by: Principal) -> None:
    with changes.editing(by):
        token = tokens(by).filter(pk=token_id).first()
        if token is None:
            raise NameNotFound(f"There is no token {token_id} that you may revoke.")
        token.delete()
