"""Forms for the console and Django admin. They only gather input; the services decide."""

from typing import Any

from django import forms
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from registry import access, destinations, factories, naming, rights
from registry.definitions import Principal, Right
from registry.models import ConnectionFactory, Grant, Queue, Topic
from registry.models import factories as factory_models
from registry.models.destinations import SETTINGS
from waypost.errors import JMSSecurity, WaypostError


class LinesField(forms.CharField):
    """A list of strings, one a line."""

    widget = forms.Textarea(attrs={"rows": 2, "spellcheck": "false"})

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, **options})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(self.show, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        lines = (super().to_python(self.prepare_value(value)) or "").splitlines()
        return [self.read(line.strip()) for line in lines if line.strip()]

    def show(self, item: Any) -> str:
        return str(item)

    def read(self, line: str) -> Any:
        return line


class RoutesField(LinesField):
    """Each line is a destination, and may go on with a comma and a selector."""

    def show(self, item: Any) -> str:
        selector = " ".join(item["selector"].splitlines())
        return f"{item['kind']}://{item['name']}" + (f", {selector}" if selector else "")

    def read(self, line: str) -> Any:
        name, _, selector = line.partition(",")
        return {"name": name.strip(), "selector": selector.strip()}


class ServiceForm(forms.BaseForm):
    result: Any = None

    def submit(self, by: Principal) -> bool:
        """Validate and carry out. False means that the form now shows what is wrong.

        A missing right is not the form's fault, and raises JMSSecurity.
        """
        if not self.is_valid():
            return False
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


class _BindableForm(ServiceForm, forms.ModelForm[Any]):
    bind = LinesField(
        label="Bind to", help_text="Such as jms/orders, one a line. Empty binds the name above."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.fields["bind"].help_text = "Further names, one a line."
        self.order_fields(["name", "bind"])
        for name, field in self.fields.items():  # a setting that is not posted keeps its value
            field.required = name == "name"

    def clean(self) -> dict[str, Any] | None:
        for name, value in self.cleaned_data.items():
            left_out = self.add_prefix(name) not in self.data and not isinstance(value, bool)
            if name != "bind" and (value is None or left_out):
                self.cleaned_data[name] = getattr(self.instance, name)
        return super().clean()


class _DestinationForm(_BindableForm):
    forward_to = RoutesField(
        help_text="Sends go to all of these instead. One a line: topic://audit, region = 'eu'"
    )

    def perform(self, by: Principal, /, **data: Any) -> Any:
        destinations.save(self.instance, by, bind=data["bind"] or None)
        return self.instance


class QueueForm(_DestinationForm):
    subscribes_to = RoutesField(
        help_text="Topics whose messages this queue stores. One a line: prices.>, symbol = 'X'"
    )

    class Meta:
        model = Queue
        fields = ("name", "description", *SETTINGS["queue"])


class TopicForm(_DestinationForm):
    class Meta:
        model = Topic
        fields = ("name", "description", *SETTINGS["topic"])


class FactoryForm(_BindableForm):
    endpoints = LinesField(help_text="Addresses, one a line. Empty means every live node.")

    class Meta:
        model = ConnectionFactory
        fields = ("name", "description", *factory_models.SETTINGS)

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


class UserForm(ServiceForm, forms.ModelForm[User]):
    new_password = forms.CharField(
        label="Password",
        required=False,
        strip=False,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password"}),
        help_text="Empty keeps the present one. A user without one logs in with tokens only.",
    )
    groups = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"),
        label="Roles and groups",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    field_order = ["username", "new_password"]

    class Meta:
        model = User
        fields = ("username", "groups", "is_active")
        help_texts = {"is_active": "Turning this off also closes the user's connections."}

    def perform(self, by: Principal, /, **data: Any) -> Any:
        access.save_user(self.instance, by, password=data["new_password"], groups=data["groups"])
        return self.instance


class GroupForm(ServiceForm, forms.ModelForm[Group]):
    class Meta:
        model = Group
        fields = ("name",)

    def perform(self, by: Principal, /, **data: Any) -> Any:
        access.save_group(self.instance, by)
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
    """`result` is the token and its secret. Show `user` to operators only: it lists everyone."""

    label = forms.CharField(max_length=100, help_text="What it is for.")
    user = forms.ModelChoiceField(
        User.objects.order_by("username"), required=False, empty_label="Myself"
    )

    def perform(self, by: Principal, /, **data: Any) -> Any:
        return access.create_token(data["label"], by, user=data["user"])
