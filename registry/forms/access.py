"""Forms for users, groups, grants, passwords and tokens."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from registry import access, rights
from registry.definitions import Principal, Right
from registry.forms.base import EditForm, ServiceForm
from registry.forms.fields import LinesField
from registry.models import Grant
from waypost.errors import IllegalArgument


def _password(label: str, autocomplete: str = "new-password", **options: Any) -> forms.CharField:
    # Shown again after an error, or the next try would go through without it.
    widget = forms.PasswordInput(attrs={"autocomplete": autocomplete}, render_value=True)
    return forms.CharField(label=label, strip=False, widget=widget, **options)


class UserForm(EditForm):
    new_password = _password("Password", required=False, help_text="Empty keeps the present one.")
    without_password = forms.BooleanField(
        label="No password: this user logs in with tokens only", required=False
    )
    groups = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"),
        label="Roles and groups",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="A role that is ticked here holds on every name. For rights on some names only, "
        "tick none, and then add the user to a team or grant them rights.",
    )
    field_order = ["username", "new_password", "without_password"]

    class Meta:
        model = User
        fields = ("username", "groups", "is_active")
        help_texts = {"is_active": "Turning this off also closes the user's connections."}

    def prepare(self) -> dict[str, Any]:
        if self.instance.pk:
            self.fields["without_password"].widget = forms.HiddenInput()
        else:
            self.fields["new_password"].help_text = ""
        return {}

    def perform(self, by: Principal, /, **data: Any) -> Any:
        password = data.get("new_password")
        if not self.instance.pk and bool(password) == data["without_password"]:
            raise ValidationError({"new_password": "Either give one, or tick that there is none."})
        if password and self.instance.pk == by.user_id:
            raise ValidationError(
                {"new_password": "Change your own on your page, with the old one."}
            )
        try:
            access.save_user(self.instance, by, password=password, groups=data["groups"])
        except ValidationError as error:
            problems = error.update_error_dict({})
            problems["new_password"] = problems.pop("password", [])
            raise ValidationError({name: its for name, its in problems.items() if its}) from None
        return self.instance


class PasswordForm(ServiceForm, forms.Form):
    old_password = _password("Present password", "current-password")
    password = _password("New password")
    again = _password("New password again")

    def __init__(self, *args: Any, peer: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._peer = peer

    def perform(self, by: Principal, /, **data: Any) -> Any:
        if data["password"] != data["again"]:
            raise ValidationError({"again": "The two differ."})
        return access.change_own_password(
            by, data["old_password"], data["password"], peer=self._peer
        )


class GroupForm(EditForm):
    provider_groups = LinesField(
        label="Groups of the identity provider",
        help_text="One a line. Whoever signs on as a member of one of these is in this group.",
    )

    class Meta:
        model = Group
        fields = ("name",)

    def prepare(self) -> dict[str, Any]:
        mapped = self.instance.provider_groups.all() if self.instance.pk else ()
        return {"provider_groups": [row.name for row in mapped]}

    def perform(self, by: Principal, /, **data: Any) -> Any:
        access.save_group(self.instance, by, provider_groups=data["provider_groups"])
        return self.instance


class GrantForm(ServiceForm, forms.ModelForm[Grant]):
    role = forms.ChoiceField(
        required=False,
        choices=[("", "Only the rights ticked below"), *((role, role) for role in rights.ROLES)],
    )
    rights = forms.MultipleChoiceField(
        required=False,
        choices=[(right.value, right.value) for right in Right],
        widget=forms.CheckboxSelectMultiple,
    )
    field_order = ["user", "group", "pattern", "role"]

    class Meta:
        model = Grant
        fields = ("user", "group", "pattern", "rights")

    def clean(self) -> dict[str, Any] | None:
        data = self.cleaned_data
        data["rights"] = [*data.get("rights", ()), *rights.ROLES.get(data.get("role", ""), ())]
        return super().clean()

    def perform(self, by: Principal, /, **data: Any) -> Any:
        access.save_grant(self.instance, by)
        return self.instance


class TokenForm(ServiceForm, forms.Form):
    """`result` is the token and its secret."""

    label = forms.CharField(max_length=100, help_text="What it is for.")
    expires_in = forms.CharField(required=False, help_text="Such as 90d or 12h. Empty is never.")

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._user = user

    def clean_expires_in(self) -> Any:
        try:
            return access.expiry_in(span) if (span := self.cleaned_data["expires_in"]) else None
        except IllegalArgument as error:
            raise ValidationError(str(error)) from None

    def perform(self, by: Principal, /, **data: Any) -> Any:
        return access.create_token(
            data["label"], by, user=self._user, expires_at=data["expires_in"]
        )
