"""Forms for destinations, factories and names."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from registry import changes, destinations, factories, impact, naming
from registry.definitions import Principal
from registry.forms.base import EditForm, ServiceForm
from registry.forms.fields import LinesField, RoutesField, field_for
from registry.inheritance import EVERY_SETTING, SETTINGS
from registry.loading import current_catalog
from registry.models import ConnectionFactory, Queue, Topic
from registry.models import factories as factory_models
from registry.models.destinations import DEFAULT_VALUES

FORWARD_TO = "Sends go to all of these instead. One a line: topic://audit, region = 'eu'"
SUBSCRIBES_TO = "Topics whose messages a queue stores. One a line: prices.>, symbol = 'X'"


class _BindableForm(EditForm):
    bind = LinesField(
        label="Bind to", help_text="Such as jms/orders, one a line. Empty binds the name above."
    )
    field_order = ["name", "bind"]

    def prepare(self) -> dict[str, Any]:
        if self.instance.pk:
            self.fields["bind"].help_text = "Further names, one a line."
        return {}


class _DestinationForm(_BindableForm):
    """It shows the values in effect. One that is changed becomes the destination's own."""

    forward_to = RoutesField(help_text=FORWARD_TO)

    def prepare(self) -> dict[str, Any]:
        row, self._policies = self.instance, current_catalog().policies
        if not row.pk:
            return super().prepare()
        for setting, (pattern, value) in self._policies.sources(row.kind, row.name).items():
            field = self.fields[setting]
            its = f"The policy {pattern} gives “{field.prepare_value(value)}”."
            field.help_text = (
                f"{field.help_text} {its if setting in row.own else f'From the policy {pattern}.'}"
            )
        return {**super().prepare(), **row.in_effect(self._policies)}

    def take(self, name: str, value: Any) -> Any:
        if name == "name":  # It comes first, and decides which policies the others meet.
            self.instance.name = value
        elif name in EVERY_SETTING:
            self.instance.choose(
                name, DEFAULT_VALUES[name] if value is None else value, self._policies
            )
            return getattr(self.instance, name)
        return value

    def perform(self, by: Principal, /, **data: Any) -> Any:
        with changes.editing(by):
            destinations.save(self.instance, by, bind=data["bind"] or None)
            if "forward_to" in self.edited and (
                missing := impact.missing_targets(current_catalog(), self.instance.definition())
            ):
                problem = f"There is no {missing[0]}, so every send would fail. Create it first."
                raise ValidationError({"forward_to": problem})
        return self.instance


class QueueForm(_DestinationForm):
    subscribes_to = RoutesField(help_text=SUBSCRIBES_TO)

    class Meta:
        model = Queue
        fields = ("name", "description", *SETTINGS["queue"])
        formfield_callback = field_for


class TopicForm(_DestinationForm):
    class Meta:
        model = Topic
        fields = ("name", "description", *SETTINGS["topic"])
        formfield_callback = field_for


class FactoryForm(_BindableForm):
    endpoints = LinesField(help_text="Addresses, one a line. Empty means every live node.")

    class Meta:
        model = ConnectionFactory
        fields = ("name", "description", *factory_models.SETTINGS)
        formfield_callback = field_for

    def perform(self, by: Principal, /, **data: Any) -> Any:
        factories.save(self.instance, by, bind=data["bind"] or None)
        return self.instance


class BindingForm(ServiceForm, forms.Form):
    name = forms.CharField(help_text="Such as jms/orders. Missing contexts are created.")
    type = forms.ChoiceField(
        label="Holds",
        choices=[
            ("queue", "A queue"),
            ("topic", "A topic"),
            ("connection_factory", "A connection factory"),
            ("link", "A link to another name"),
            ("context", "Other names (a context)"),
        ],
    )
    target = forms.CharField(
        required=False, help_text="The queue's, topic's or factory's name, or where a link leads."
    )
    replace = forms.BooleanField(required=False, label="Replace what the name holds now")

    def perform(self, by: Principal, /, **data: Any) -> Any:
        write = naming.rebind if data["replace"] else naming.bind
        return write(data["name"], naming.find(data["type"], data["target"]), by, parents=True)


class RenameForm(ServiceForm, forms.Form):
    name = forms.CharField(widget=forms.HiddenInput)
    to = forms.CharField(label="New name")

    def perform(self, by: Principal, /, **data: Any) -> Any:
        naming.rename(data["name"], data["to"], by, parents=True)
