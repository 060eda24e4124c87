"""REST: users, groups, grants, tokens and the audit log."""

from collections.abc import Sequence
from typing import Any, ClassVar

from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry import access, audit, auth, destinations, patterns, rights
from registry.api import serializers as forms
from registry.api.objects import Collection
from registry.api.views import LoopView, View
from registry.catalog import Catalog
from registry.loading import current_catalog
from registry.models import AuditEntry, Bridge, ConnectionFactory, Notifier, Policy, Schedule, Team
from waypost.errors import NameNotFound


class _OperatorCollection(Collection):
    key: ClassVar[str]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # Before the body is checked, whose errors would tell which users exist.
        self.query_set()

    def query_set(self) -> QuerySet[Any]:
        """Raises JMSSecurity for a caller who manages none."""
        raise NotImplementedError

    def rows(self) -> Sequence[Any]:
        return [*self.query_set()]

    def row(self, name: str) -> Any:
        rows = self.query_set()
        if patterns.UNPRINTABLE.search(str(name)) or not (found := rows.filter(**{self.key: name})):
            raise NameNotFound(f"There is no {rows.model._meta.verbose_name} {name!r}.")
        return found[0]

    def remove(self, row: Any) -> None:
        access.delete(row, self.principal)


class Users(_OperatorCollection):
    """Users. Deleting or deactivating one, or setting its password, ends its connections.

    A team's operators have its applications here, and may not change their names or groups.
    """

    serializer_class = forms.UserSerializer
    key = "username"
    extra_fields = ("password", "groups")

    def query_set(self) -> QuerySet[Any]:
        return access.users(self.principal)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        given = request.data if request.method == "PATCH" and isinstance(request.data, dict) else {}
        if request.method == "POST" or given.keys() & {"username", "groups"}:
            current_catalog().require_operator(self.principal)

    def save(self, row: Any, **extras: Any) -> None:
        access.save_user(row, self.principal, **extras)


class Groups(_OperatorCollection):
    """Groups of users. The four roles are groups."""

    serializer_class = forms.GroupSerializer
    key = "name"
    extra_fields = ("provider_groups",)

    def query_set(self) -> QuerySet[Any]:
        return access.groups(self.principal)

    def save(self, row: Any, **extras: Any) -> None:
        access.save_group(row, self.principal, **extras)


class Grants(_OperatorCollection):
    """Rights for one user or group, on the names that match a pattern."""

    serializer_class = forms.GrantSerializer
    key = "pk"
    extra_fields = ("role",)

    def query_set(self) -> QuerySet[Any]:
        return access.grants(self.principal)

    def save(self, row: Any, **extras: Any) -> None:
        row.rights = [*row.rights, *rights.ROLES.get(extras.get("role", ""), ())]
        access.save_grant(row, self.principal)


class TokensView(View):
    @extend_schema(responses=forms.TokenSerializer(many=True))
    def get(self, request: Request) -> Response:
        """The caller's tokens, and those of the users whom they manage."""
        return Response(forms.TokenSerializer(access.tokens(self.principal), many=True).data)

    @extend_schema(request=forms.TokenSerializer, responses={201: forms.NewTokenSerializer})
    def post(self, request: Request) -> Response:
        """Make a token. The answer is the only place where it ever appears."""
        own = self.principal.name
        user = request.data.get("user", own) if isinstance(request.data, dict) else own
        # Before the body is checked, whose errors would tell which users exist.
        if user != own and not any(each.username == user for each in access.users(self.principal)):
            current_catalog().require_operator(self.principal)
        body = self.body(forms.TokenSerializer)
        expiry = (
            access.expiry_in(body["expires_in"]) if "expires_in" in body else body.get("expires_at")
        )
        token, secret = access.create_token(
            body["label"], self.principal, user=body.get("user"), expires_at=expiry
        )
        shown = {**forms.TokenSerializer(token).data, "token": secret}
        return Response(shown, 201, headers={"Cache-Control": "no-store"})


class TokenView(View):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, token: int) -> Response:
        """Revoke a token, and end the connections that use it."""
        access.revoke_token(token, self.principal)
        return Response(status=204)


_NAMED: dict[str, tuple[Any, str]] = {
    "user": (User, "username"),
    "group": (Group, "name"),
    "connection_factory": (ConnectionFactory, "name"),
    "team": (Team, "name"),
    "policy": (Policy, "name"),
    "notifier": (Notifier, "name"),
    "schedule": (Schedule, "name"),
    "bridge": (Bridge, "name"),
}


class AuditOptions(forms.Strict):
    kind = serializers.CharField(required=False, help_text="Such as queue, name or user.")
    name = serializers.CharField(required=False)
    actor = serializers.CharField(required=False)
    text = serializers.CharField(default="", help_text="Words from any of those, or the action.")
    since = serializers.DateField(required=False, help_text="The first day, in UTC.")
    until = serializers.DateField(required=False, help_text="The last.")
    before = serializers.IntegerField(required=False, help_text="Entries with a lower id.")
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)


def _present_holder(known: Catalog, kind: str, name: str) -> str:
    """The id of what has this name now, whose history goes back through its earlier names."""
    if kind in ("queue", "topic"):
        found = (known.queues if kind == "queue" else known.topics).get(name)
        return found.uid if found else ""
    model, column = _NAMED.get(kind, (None, ""))
    row = model.objects.filter(**{column: name}).first() if model else None
    return audit.uid_of(row) if row else ""


class AuditView(View):
    @extend_schema(parameters=[AuditOptions], responses=forms.AuditSerializer(many=True))
    def get(self, request: Request) -> Response:
        """Administrative acts, newest first. All but one destination's take an operator."""
        wanted = self.query(AuditOptions)
        limit, before = wanted.pop("limit"), wanted.pop("before", None)
        search = wanted.pop("text"), wanted.pop("since", None), wanted.pop("until", None)
        known = current_catalog()
        entries = AuditEntry.objects.all()
        if not known.is_operator(self.principal) and wanted.get("kind") in ("queue", "topic"):
            row = destinations.get(wanted.pop("kind"), wanted.pop("name", ""), self.principal)
            entries = audit.of(row.uid)
        else:
            known.require_operator(self.principal)
            if uid := _present_holder(known, wanted.get("kind", ""), wanted.get("name", "")):
                entries = audit.of(uid)
                del wanted["name"]
        entries = audit.matching(entries, *search)
        if before is not None:
            entries = entries.filter(pk__lt=before)
        return Response(forms.AuditSerializer(entries.filter(**wanted)[:limit], many=True).data)


class WhoView(LoopView):
    @extend_schema(responses=forms.WhoSerializer, tags=["users"])
    async def get(self, request: Request) -> Response:
        """The caller, and the patterns on which each right is held."""
        known, by = self.catalog, self.principal
        held = {str(right): sorted({*on}) for right, on in known.allowance(by).granted.items()}
        teams = {known.teams[team].name: role for team, role in known.roles(by).items()}
        who = {"user": by.name, "operator": known.is_operator(by), "rights": held, "teams": teams}
        return Response(who)


class PasswordView(View):
    @extend_schema(request=forms.PasswordSerializer, responses={204: None}, tags=["users"])
    def post(self, request: Request) -> Response:
        """Change the caller's own password."""
        body = self.body(forms.PasswordSerializer)
        access.change_own_password(
            self.principal, body["old_password"], body["password"], peer=auth.peer_of(request)
        )
        return Response(status=204)
