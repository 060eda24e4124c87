"""Users, groups, their rights, passwords and API tokens."""

from typing import Any

from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import Group, User
from django.db.models import Q
from django.forms import HiddenInput
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST, require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views.dialogs import ask, done, form_page, get_or_post, show_once
from registry import access, audit, auth
from registry.forms import access as forms
from registry.forms.base import ServiceForm
from registry.loading_access import mapped_groups
from registry.models import Grant, Identity, Membership
from waypost.errors import IllegalState

_FORMS: dict[str, type[ServiceForm]] = {"user": forms.UserForm, "group": forms.GroupForm}


def _frame() -> dict[str, Any]:
    return {"section": "access", "crumbs": [("Users and rights", url("access"))]}


def _holder(request: Request, kind: str, key: int) -> User | Group:
    request.caller.require_operator()
    return get_object_or_404(User, pk=key) if kind == "user" else get_object_or_404(Group, pk=key)


def _own_or_managed(request: Request, key: int) -> User:
    if key != request.user.pk and not access.manages(request.caller.principal, key):
        request.caller.require_operator()
    return get_object_or_404(User, pk=key)


@require_safe
def index(request: Request) -> HttpResponse:
    by = request.caller.principal
    groups = access.groups(by).prefetch_related("grants", "memberships__team")
    context = {
        "section": "access",
        "title": "Users and rights",
        "lead": "A user also has their groups' rights. A change reaches open connections.",
        "users": paging.page_of(access.users(by).prefetch_related("memberships__team"), request),
        "groups": paging.page_of(groups, request, "groups"),
    }
    return render(request, "console/access/index.html", context)


@require_safe
def holder(request: Request, kind: str, key: int) -> HttpResponse:
    """A user's or a group's page. Anyone may see their own, and their team's applications."""
    found = _own_or_managed(request, key) if kind == "user" else _holder(request, kind, key)
    context = {
        **(_frame() if request.caller.is_operator else {}),
        "title": str(found),
        "kind": kind,
        "holder": found,
        "audit": paging.page_of(audit.of(audit.uid_of(found)), request),
    }
    if isinstance(found, User):
        identity = Identity.objects.filter(user=found).first()
        mapped = [group for _, group in mapped_groups([identity] if identity else [])]
        reaching = Q(user=found) | Q(group__in=found.groups.all()) | Q(group__in=mapped)
        context |= {
            "tokens": found.tokens.all(),
            "identity": identity,
            "is_own": key == request.user.pk,
        }
    else:
        reaching = Q(group=found)
        context["members"] = found.user_set.order_by("username")
    context["grants"] = Grant.objects.filter(reaching).select_related("group")
    context["memberships"] = Membership.objects.filter(reaching).select_related("group", "team")
    return render(request, "console/access/holder.html", context)


@get_or_post
def edit(request: Request, kind: str, key: int | None = None) -> HttpResponse:
    request.caller.require_operator()
    found = _holder(request, kind, key) if key else None
    page = {
        **_frame(),
        "title": f"Edit {found}" if found else f"New {kind}",
        "verb": "Save" if found else "Create",
        "back": url(kind, key) if found else url("access"),
    }
    return form_page(
        request,
        _FORMS[kind],
        lambda saved: done(request, f"{saved} is saved.", url(kind, saved.pk)),
        page,
        instance=found,
    )


@get_or_post
def delete(request: Request, kind: str, key: int) -> HttpResponse:
    found = _holder(request, kind, key)
    if request.method == "POST":
        access.delete(found, request.caller.principal)
        return done(request, f"{found} is deleted.", url("access"))
    consequence = {
        "user": "Their tokens and rights go too, and their connections are closed.",
        "group": "Its members lose the rights that it gave them.",
    }[kind]
    return ask(request, f"Delete {found}?", consequence, url(kind, key), **_frame())


class _GrantForm(forms.GrantForm):
    """The page has already said whom the rights are for."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in _FORMS:
            self.fields[name].widget, self.fields[name].disabled = HiddenInput(), True


@get_or_post
def grant(request: Request, kind: str, key: int) -> HttpResponse:
    found, back = _holder(request, kind, key), url(kind, key)
    page = {
        **_frame(),
        "title": f"Grant rights to {found}",
        "lead": "Lookup matches bound names. Every other right matches physical names.",
        "verb": "Grant",
        "back": back,
    }
    return form_page(
        request, _GrantForm, lambda _: done(request, "Granted.", back), page, initial={kind: key}
    )


@require_POST
def revoke_grant(request: Request, key: int) -> HttpResponse:
    found = get_object_or_404(access.grants(request.caller.principal), pk=key)
    back = url("user", found.user_id) if found.user_id else url("group", found.group_id)
    access.delete(found, request.caller.principal)
    return done(request, "The rights are revoked.", back)


@get_or_post
def new_token(request: Request, key: int) -> HttpResponse:
    user = _own_or_managed(request, key)
    page = {"title": f"New API token for {user}", "verb": "Create", "back": url("user", key)}
    shown = page | {"what": "token", "is_token": True}
    return form_page(
        request, forms.TokenForm, lambda made: show_once(request, made[1], shown), page, user=user
    )


@get_or_post
def password(request: Request) -> HttpResponse:
    back = url("user", request.user.pk)
    if hasattr(request.user, "identity"):
        raise IllegalState("Your password is the identity provider's. Change it there.")

    def changed(user: User) -> HttpResponse:
        update_session_auth_hash(request, user)
        return done(request, "Your password is changed.", back)

    page = {
        "title": "Change your password",
        "lead": "Your other sessions end, as do connections that gave the old one. Tokens go on.",
        "verb": "Change it",
        "back": back,
    }
    return form_page(request, forms.PasswordForm, changed, page, peer=auth.peer_of(request))


@require_POST
def revoke_token(request: Request, key: int) -> HttpResponse:
    token = get_object_or_404(access.tokens(request.caller.principal), pk=key)
    access.revoke_token(key, request.caller.principal)
    return done(request, f"The token “{token.label}” is revoked.", url("user", token.user_id))
