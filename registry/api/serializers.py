"""The JSON forms of the registry's objects. The models validate; these only check types."""

from typing import Any, get_args

from django.contrib.auth.models import Group, User
from django.contrib.auth.password_validation import MinimumLengthValidator
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.utils import Direction
from rest_framework import serializers

from registry import names
from registry.definitions import Principal, Right
from registry.models import (
    AuditEntry,
    BindingChange,
    ConnectionFactory,
    Grant,
    Lookup,
    Queue,
    Token,
    Topic,
)
from registry.models import factories as factory_models
from registry.models.destinations import MAX_ROUTES, SETTINGS
from registry.rights import ROLES

_TYPES = get_args(names.Type)


class Strict(serializers.Serializer[Any]):
    """Refuses a field that it does not know, since a misspelt setting must not pass unseen."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := sorted(data.keys() - self.fields.keys())):
            raise serializers.ValidationError(dict.fromkeys(unknown, "There is no such field."))
        return super().to_internal_value(data)


class _Row(Strict, serializers.ModelSerializer[Any]):
    def build_standard_field(self, field_name: str, model_field: Any) -> Any:
        field, options = super().build_standard_field(field_name, model_field)
        options.pop("validators", None)  # the model runs them, under the registry's lock
        return field, options


class _Routes(serializers.JSONField):
    def __init__(self, *kinds: str) -> None:
        super().__init__(required=False)
        self.kinds = kinds


class _RoutesSchema(OpenApiSerializerFieldExtension):
    target_class = _Routes

    def map_serializer_field(self, auto_schema: Any, direction: Direction) -> dict[str, Any]:
        name = {"type": "string", "minLength": 1}
        kind = {"type": "string", "enum": [*self.target.kinds]}
        fields = {"kind": kind, "name": name, "selector": {"type": "string"}}
        route: dict[str, Any] = {"type": "object", "properties": fields, "required": [*fields]}
        if direction == "request":
            short = name | {"description": "A name, or such as queue://orders."}
            route = {
                "oneOf": [route | {"required": ["name"], "additionalProperties": False}, short]
            }
        return {"type": "array", "items": route, "maxItems": MAX_ROUTES}


class _Bindable(_Row):
    bind: Any = serializers.ListField(
        child=serializers.CharField(),
        write_only=True,
        required=False,
        help_text="Names to bind it to. If left out, a new one is bound under its own name.",
    )
    names = serializers.SerializerMethodField(help_text="The names that hold it.")

    def get_names(self, row: Any) -> list[str]:
        by: Principal = self.context["principal"]
        known = self.context["catalog"]
        return [path for path in known.names_of(row) if known.permits(by, Right.LOOKUP, path)]


class _FormerNames(serializers.ListField):
    def get_attribute(self, row: Any) -> list[str]:
        held: list[str] = self.context["catalog"].physical_names(row)
        return held[1:]


class _DestinationSerializer(_Bindable):
    forward_to = _Routes("queue", "topic")
    former_names = _FormerNames(
        child=serializers.CharField(),
        required=False,
        help_text="The names that it was renamed from, which still lead to it. A list that leaves "
        "one out frees that name.",
    )


class QueueSerializer(_DestinationSerializer):
    subscribes_to = _Routes("topic")

    class Meta:
        model = Queue
        fields = ("name", "uid", "description", "names", "bind", "former_names", *SETTINGS["queue"])


class TopicSerializer(_DestinationSerializer):
    class Meta:
        model = Topic
        fields = ("name", "uid", "description", "names", "bind", "former_names", *SETTINGS["topic"])


class FactorySerializer(_Bindable):
    endpoints = serializers.ListField(child=serializers.CharField(), required=False)

    class Meta:
        model = ConnectionFactory
        fields = ("name", "description", "names", "bind", *factory_models.SETTINGS)


class BoundSerializer(serializers.ModelSerializer[Any]):
    """What a name holds. Only a factory has the fields from `domain` on; only a link, `target`."""

    type = serializers.ChoiceField(_TYPES)
    name = serializers.CharField(help_text="For a queue or topic, its physical name.")
    target = serializers.CharField(required=False)
    endpoints = serializers.ListField(child=serializers.CharField(), required=False)
    transports = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        required=False,
        help_text="The endpoints of each transport, for a client that overrides the choice.",
    )

    class Meta:
        model = ConnectionFactory
        fields = ("type", "name", "target", *factory_models.SETTINGS, "transports")


class ChildSerializer(Strict):
    name = serializers.CharField(help_text="The last component, unescaped.")
    path = serializers.CharField(help_text="The whole name, from the root.")
    type = serializers.ChoiceField(_TYPES)
    object = BoundSerializer()


class BindSerializer(Strict):
    type = serializers.ChoiceField(_TYPES)
    target = serializers.CharField(
        default="",
        allow_blank=True,
        trim_whitespace=False,
        help_text="The object's own name, or where a link leads.",
    )
    parents = serializers.BooleanField(default=False, help_text="Create missing contexts.")


class RenameSerializer(Strict):
    name = serializers.CharField(allow_blank=True, trim_whitespace=False)
    to = serializers.CharField(allow_blank=True, trim_whitespace=False)
    parents = serializers.BooleanField(default=False, help_text="Create missing contexts.")


class ChangeSerializer(_Row):
    class Meta:
        model = BindingChange
        exclude = ("old_key",)


class LookupSerializer(_Row):
    class Meta:
        model = Lookup
        fields = ("user", "peer", "at")


def _user_name(**options: Any) -> serializers.SlugRelatedField[User]:
    return serializers.SlugRelatedField("username", queryset=User.objects.all(), **options)


def _group_name(**options: Any) -> Any:
    return serializers.SlugRelatedField(slug_field="name", queryset=Group.objects.all(), **options)


class UserSerializer(_Row):
    password = serializers.CharField(
        write_only=True,
        required=False,
        trim_whitespace=False,
        min_length=MinimumLengthValidator().min_length,
        error_messages={
            "min_length": (
                "This password is too short. It must contain at least {min_length} characters."
            )
        },
    )
    groups = _group_name(many=True, required=False, help_text="Roles and other groups.")

    class Meta:
        model = User
        fields = ("username", "password", "groups", "is_active", "is_superuser", "last_login")
        read_only_fields = ("is_superuser", "last_login")


class GroupSerializer(_Row):
    members = serializers.SerializerMethodField()

    def get_members(self, group: Group) -> list[str]:
        return sorted(user.username for user in group.user_set.all())

    class Meta:
        model = Group
        fields = ("name", "members")


class GrantSerializer(_Row):
    user = _user_name(required=False, allow_null=True)
    group = _group_name(required=False, allow_null=True)
    rights = serializers.ListField(child=serializers.ChoiceField([*map(str, Right)]), default=list)
    role = serializers.ChoiceField(
        [*ROLES], write_only=True, required=False, help_text="Adds this role's rights."
    )

    class Meta:
        model = Grant
        fields = ("id", "user", "group", "pattern", "rights", "role")


class TokenSerializer(_Row):
    user = _user_name(required=False, help_text="The caller, if left out.")

    class Meta:
        model = Token
        fields = ("id", "user", "label", "created_at")


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="The secret. It is given only once.")

    class Meta:
        model = Token
        fields = (*TokenSerializer.Meta.fields, "token")


class AuditSerializer(_Row):
    class Meta:
        model = AuditEntry
        exclude = ("uid", "actor_id")


class WhoSerializer(Strict):
    user = serializers.CharField()
    operator = serializers.BooleanField()
    rights = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))
