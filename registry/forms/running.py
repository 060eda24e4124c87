"""Forms for schedules and bridges."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from registry import bridges, schedules
from registry.definitions import Principal
from registry.forms.base import EditForm
from registry.forms.fields import LinesField, field_for
from registry.loading import current_catalog
from registry.models import Bridge, Schedule


class ScheduleForm(EditForm):
    to = forms.CharField(help_text="A queue's physical name, or such as topic://ticks.")
    lines = LinesField(label="Properties", help_text="One a line, as name=text.")
    field_order = ["name", "to"]

    class Meta:
        model = Schedule
        fields = ("name", "cron", "time_zone", "every_ms", "body", "ttl_ms")
        formfield_callback = field_for

    def prepare(self) -> dict[str, Any]:
        self.fields["body"].widget.attrs["rows"] = 3
        lines = [f"{name}={text}" for name, text in self.instance.properties.items()]
        return {"to": schedules.target_of(current_catalog(), self.instance), "lines": lines}

    def take(self, name: str, value: Any) -> Any:
        if name == "lines":
            parts = [line.partition("=") for line in value]
            if not all(equals for _, equals, _ in parts):
                raise ValidationError({name: "Give each property as name=text."})
            self.instance.properties = {key.strip(): text.strip() for key, _, text in parts}
        return value.replace("\r\n", "\n") if name == "body" else value

    def add_error(self, field: str | None, error: Any) -> None:
        if "properties" in (by_field := getattr(error, "error_dict", {})):
            by_field["lines"] = by_field.pop("properties")
        super().add_error(field, error)

    def perform(self, by: Principal, /, **data: Any) -> Any:
        schedules.save(self.instance, by, to=data["to"])
        return self.instance


class BridgeForm(EditForm):
    password = forms.CharField(
        required=False,
        strip=False,
        max_length=2000,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
    )

    class Meta:
        model = Bridge
        fields = (
            "name", "direction", "url", "user", "password", "from", "to", "subscription",
            "selector", "certificate",
        )  # fmt: skip

    def prepare(self) -> dict[str, Any]:
        self.fields["certificate"].widget.attrs["rows"] = 4
        if self.instance.password:
            self.fields["password"].help_text = "Empty keeps the one that is set."
        return {"password": ""}

    def perform(self, by: Principal, /, **data: Any) -> Any:
        bridges.save(self.instance, by)
        return self.instance
