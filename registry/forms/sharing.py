"""Forms for teams, policies, declared subscriptions and notifiers."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models

from registry import declarations, notifiers, policies, teams
from registry.definitions import Principal
from registry.forms.base import EditForm, ServiceForm
from registry.forms.fields import LinesField, RoutesField, field_for
from registry.forms.objects import FORWARD_TO, SUBSCRIBES_TO
from registry.inheritance import EVERY_SETTING
from registry.loading import current_catalog
from registry.models import DeclaredSubscription, Destination, Notifier, Policy, Team
from registry.models.teams import QUOTAS
from registry.rights import ROLES
from waypost.errors import InvalidDestination, NameAlreadyBound, NameNotFound


class TeamForm(EditForm):
    owns = LinesField(
        help_text="Patterns of physical and bound names, one a line: billing.> and jms/billing/>."
    )

    class Meta:
        model = Team
        fields = ("name", "description", "owns", *QUOTAS)
        formfield_callback = field_for

    def perform(self, by: Principal, /, **data: Any) -> Any:
        teams.save(self.instance, by)
        return self.instance


class MemberForm(ServiceForm, forms.Form):
    name = forms.CharField(max_length=150)
    role = forms.ChoiceField(
        choices=[(role, role) for role in ROLES],
        help_text="It holds only on the names that the team owns. An operator also manages the "
        "team's destinations, names and applications.",
    )

    def __init__(self, *args: Any, team: Team, kind: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._team, self._kind = team, kind

    def perform(self, by: Principal, /, **data: Any) -> Any:
        try:
            return teams.set_member(self._team, self._kind, data["name"], data["role"], by)
        except (NameNotFound, NameAlreadyBound) as error:
            raise ValidationError({"name": str(error)}) from None


def _optional(setting: str) -> forms.Field:
    """A field that may be left empty, for the policy to say nothing of a setting."""
    column: Any = Destination._meta.get_field(setting)
    if isinstance(column, models.JSONField):
        return RoutesField(help_text=FORWARD_TO if setting == "forward_to" else SUBSCRIBES_TO)
    if isinstance(column, models.BooleanField):
        choices = [("", "Not set"), ("True", "Yes"), ("False", "No")]
        return forms.TypedChoiceField(
            choices=choices, coerce="True".__eq__, required=False, help_text=column.help_text
        )
    field: Any = field_for(column)
    field.required, field.initial = False, None
    if column.choices:
        field.choices = [("", "Not set"), *column.choices]
    return field  # type: ignore[no-any-return]


class PolicyForm(EditForm):
    class Meta:
        model = Policy
        fields = ("name",)

    def prepare(self) -> dict[str, Any]:
        self.fields |= {setting: _optional(setting) for setting in EVERY_SETTING}
        return dict(self.instance.settings)

    def take(self, name: str, value: Any) -> Any:
        if name in EVERY_SETTING:
            others = {key: its for key, its in self.instance.settings.items() if key != name}
            self.instance.settings = others | ({} if value in (None, "", []) else {name: value})
        return value

    def perform(self, by: Principal, /, **data: Any) -> Any:
        policies.save(self.instance, by)
        return self.instance


class DeclarationForm(EditForm):
    topic = forms.CharField(help_text="Its physical name.")
    selector = forms.CharField(required=False, help_text="Such as region = 'eu'.")
    field_order = ["name", "topic"]

    class Meta:
        model = DeclaredSubscription
        fields = ("name", "selector", "shared")

    def prepare(self) -> dict[str, Any]:
        topic = current_catalog().by_uid.get(self.instance.topic_uid)
        return {"topic": topic.name} if topic else {}

    def validate_unique(self) -> None:
        """The service does, once it has cleared away a deleted topic's declaration."""

    def perform(self, by: Principal, /, **data: Any) -> Any:
        try:
            declarations.save(self.instance, by, topic=data["topic"])
        except InvalidDestination as error:
            raise ValidationError({"topic": str(error)}) from None
        return self.instance


class NotifierForm(EditForm):
    url = forms.CharField(
        label="Address",
        max_length=2000,
        widget=forms.TextInput(attrs={"autocomplete": "off", "spellcheck": "false"}),
        help_text=Notifier._meta.get_field("url").help_text,
    )
    match = LinesField(
        label="For",
        help_text="Patterns of physical names, one a line. Only > takes in storage and bridges.",
    )

    class Meta:
        model = Notifier
        fields = ("name", "url", "match")

    def prepare(self) -> dict[str, Any]:
        if self.instance.url:
            self.fields["url"].required = False
            self.fields[
                "url"
            ].help_text = f"It is a secret, and starts {self.instance.address} Empty keeps it."
        return {"url": ""}

    def perform(self, by: Principal, /, **data: Any) -> Any:
        notifiers.save(self.instance, by)
        return self.instance
