"""Django admin for the registry. Only operators get in, and it writes through the services."""

from importlib import import_module
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest

from registry import access, auth
from registry.forms import access as access_forms
from registry.forms import objects as forms
from registry.forms.fields import field_for
from registry.models import AuditEntry, Binding, ConnectionFactory, Grant, Queue, Token, Topic


class _ServiceAdmin(admin.ModelAdmin[Any]):
    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """The form calls its service as it validates, so that a refusal keeps what was typed."""
        kwargs["formfield_callback"] = field_for
        base: Any = super().get_form(request, *args, **kwargs)

        def is_valid(form: Any) -> bool:
            return bool(base.is_valid(form) and form.carry_out(auth.principal_of(request)))

        return type(base.__name__, (base,), {"is_valid": is_valid})

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """The form has saved it."""


class _AccessAdmin(_ServiceAdmin):
    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        access.delete(obj, auth.principal_of(request))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        for row in queryset:
            self.delete_model(request, row)


class _ReadOnlyAdmin(admin.ModelAdmin[Any]):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Queue)
class QueueAdmin(_ServiceAdmin):
    form: Any = forms.QueueForm
    list_display = ("name", "description", "paused", "max_depth")
    search_fields = ("name", "description")


@admin.register(Topic)
class TopicAdmin(QueueAdmin):
    form = forms.TopicForm


@admin.register(ConnectionFactory)
class FactoryAdmin(_ServiceAdmin):
    form = forms.FactoryForm
    list_display = ("name", "domain", "transport", "prefetch")
    search_fields = ("name",)


@admin.register(Binding)
class BindingAdmin(admin.ModelAdmin[Binding]):
    list_display = ("path", "type", "target_name")
    list_select_related = ("destination", "factory")
    search_fields = ("path",)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("path",) if obj else ()  # a rename has to move the names below, too


# Django's own pages offer its model permissions, which mean nothing here.
import_module("django.contrib.auth.admin")
admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(_AccessAdmin):
    form = access_forms.UserForm
    fields = ("username", "new_password", "without_password", "groups", "is_active", "shown")
    list_display = ("username", "is_active", "is_superuser", "last_login")
    search_fields = ("username",)


@admin.register(Group)
class GroupAdmin(_AccessAdmin):
    form = access_forms.GroupForm


@admin.register(Grant)
class GrantAdmin(_AccessAdmin):
    form = access_forms.GrantForm
    list_display = ("pattern", "rights", "user", "group")


@admin.register(Token)
class TokenAdmin(_ReadOnlyAdmin):
    list_display = ("label", "user", "prefix", "created_at", "expires_at", "last_used_at")


@admin.register(AuditEntry)
class AuditAdmin(_ReadOnlyAdmin):
    list_display = ("at", "actor", "action", "kind", "name")
    list_filter = ("kind",)
    search_fields = ("name", "actor")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
