"""What all forms share: calling a service, and saving only what the user has changed."""

import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from registry.definitions import Principal
from waypost.errors import JMSSecurity, WaypostError


class ServiceForm(forms.BaseForm):
    result: Any = None

    def submit(self, by: Principal) -> bool:
        """Validate and carry out. False means that the form now shows what is wrong.

        A missing right is not the form's fault, and raises JMSSecurity.
        """
        return self.is_valid() and self.carry_out(by)

    def carry_out(self, by: Principal) -> bool:
        try:
            self.result = self.perform(by, **self.cleaned_data)
        except JMSSecurity:
            raise
        except WaypostError as error:
            self.add_error(None, str(error))
        except ValidationError as error:
            for field, problems in error.update_error_dict({}).items():
                self.add_error(field if field in self.fields else None, problems)
        return not self.errors

    def perform(self, by: Principal, /, **data: Any) -> Any:
        raise NotImplementedError


class EditForm(ServiceForm, forms.ModelForm[Any]):
    """The page sends back the values that it showed, so another's change since then is not undone.

    Make it from a row that was read under the registry's lock. `edited` names what is changed.
    """

    shown = forms.CharField(widget=forms.HiddenInput, required=False, strip=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.edited: set[str] = set()
        self.initial = {**self.initial, **self.prepare()}
        self._present = {
            name: field.prepare_value(self.get_initial_for_field(field, name))
            for name, field in self.fields.items()
            if name != "shown"
        }
        self.initial["shown"] = json.dumps(self._present)
        for name, field in self.fields.items():
            # A browser sends every field but a tick. A script may leave out what is to stay.
            if self.is_bound and self._is_left_out(name) and self._present[name] not in (None, ""):
                field.required = False

    def prepare(self) -> dict[str, Any]:
        """Adjust the fields, and give the present values that are not the row's columns."""
        return {}

    def take(self, name: str, value: Any) -> Any:
        """The column's value, for a field that the user has changed."""
        return value

    def clean(self) -> dict[str, Any] | None:
        data, shown = self.cleaned_data, self._shown()
        for name in [name for name in self._present if name in data]:
            field, typed = self.fields[name], self[name].data
            if self._is_left_out(name) or not field.has_changed(shown[name], typed):
                data[name] = self._as_stored(name)
            elif shown[name] != self._present[name] and field.has_changed(
                self._present[name], typed
            ):
                self._conflict(name, shown)
            else:
                self.edited.add(name)
                data[name] = self.take(name, data[name])
        return super().clean()

    def _as_stored(self, name: str) -> Any:
        if isinstance(self.fields[name], forms.ModelMultipleChoiceField):
            return self.initial.get(name, [])
        if name in {column.name for column in self.instance._meta.concrete_fields}:
            return getattr(self.instance, name)
        return self.initial.get(name, self.cleaned_data[name])

    def _is_left_out(self, name: str) -> bool:
        widget = self.fields[name].widget
        return name != "shown" and widget.value_omitted_from_data(self.data, self.files, name)

    def _shown(self) -> dict[str, Any]:
        try:
            return {**self._present, **json.loads(self.cleaned_data.get("shown") or "{}")}
        except (ValueError, TypeError, RecursionError):
            return self._present

    def _conflict(self, name: str, shown: dict[str, Any]) -> None:
        now = self._present[name]
        if isinstance(self.fields[name], forms.ModelMultipleChoiceField):
            now = ", ".join(map(str, self.initial[name]))
        self.add_error(
            name,
            f"Someone has changed this to “{'nothing' if now in (None, '') else now}” since you "
            "opened the form. Save again to replace that with yours.",
        )
        shown[name] = self._present[name]
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data["shown"] = json.dumps(shown)
