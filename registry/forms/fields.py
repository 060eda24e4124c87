"""Fields for lists, routes, sizes and spans."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models

from registry import units


class _Lines(forms.Textarea):
    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        """Tall enough that no line is hidden."""
        rows = min(str(value or "").count("\n") + 2, 20)
        return super().get_context(name, value, {**(attrs or {}), "rows": rows})


class LinesField(forms.CharField):
    """A list of strings, one a line."""

    widget = _Lines(attrs={"spellcheck": "false"})

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, **options})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(self.show, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        lines = (super().to_python(self.prepare_value(value)) or "").splitlines()
        return [self.read(line.strip()) for line in lines if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(initial) != self.to_python(data))

    def show(self, item: Any) -> str:
        return str(item)

    def read(self, line: str) -> Any:
        return line


class RoutesField(LinesField):
    """Each line is a destination, and may go on with a comma and a selector."""

    def show(self, item: Any) -> str:
        if "kind" not in item:  # as it was typed
            return ", ".join(filter(None, (item["name"], item["selector"])))
        selector = " ".join(item["selector"].splitlines())
        return f"{item['kind']}://{item['name']}" + (f", {selector}" if selector else "")

    def read(self, line: str) -> Any:
        name, _, selector = line.partition(",")
        return {"name": name.strip(), "selector": selector.strip()}


class AmountField(forms.IntegerField):
    """A size or a span, shown and taken with its unit."""

    widget = forms.TextInput

    def __init__(self, setting: str, **options: Any) -> None:
        self._setting = setting
        super().__init__(**options)

    def prepare_value(self, value: Any) -> Any:
        return units.spelt(self._setting, value)

    def to_python(self, value: Any) -> Any:
        try:
            return super().to_python(units.plain(self._setting, value))
        except ValueError as error:
            raise ValidationError(str(error)) from None

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.to_python(initial), data)


def field_for(column: "models.Field[Any, Any]", **options: Any) -> Any:
    """A ModelForm's `formfield_callback`."""
    if not (isinstance(column, models.IntegerField) and units.has_unit(column.name)):
        return column.formfield(**options)
    example = "5gb" if column.name.endswith("_bytes") else "30s or 2h"
    return AmountField(
        column.name,
        label=label_of(column),
        help_text=f"{column.help_text} Such as {example}.",
        initial=column.get_default(),
        min_value=0,
    )


def label_of(column: "models.Field[Any, Any]") -> str:
    label = str(column.verbose_name).removesuffix(" (ms)")
    return label[0].upper() + label[1:]
