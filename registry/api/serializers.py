"""The JSON forms of the registry's objects. The models validate; these only check types."""

from typing import Any, get_args

from django.contrib.auth.models import Group, User
from django.contrib.auth.password_validation import MinimumLengthValidator
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.utils import Direction
from rest_framework import serializers

from registry import names, units
from registry.definitions import Principal, Right
from registry.inheritance import EVERY_SETTING, SETTINGS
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
from registry.models.destinations import MAX_ROUTES
from registry.rights import ROLES

_TYPES = get_args(names.Type)


class Strict(serializers.Serializer[Any]):
    """Refuses a field that it does not know, since a misspelt setting must not pass unseen."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := sorted(data.keys() - self.fields.keys())):
            raise serializers.ValidationError(dict.fromkeys(unknown, "There is no such field."))
        return super().to_internal_value(data)


class Row(Strict, serializers.ModelSerializer[Any]):
    def build_standard_field(self, field_name: str, model_field: Any) -> Any:
        field, options = super().build_standard_field(field_name, model_field)
        options.pop("validators", None)  # the model runs them, under the registry's lock
        return field, options

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(without_units(data))


def without_units(data: Any) -> Any:
    """Sizes and spans may be given as text, such as "5gb" and "30s"."""
    if not isinstance(data, dict):
        return data
    plain = {}
    for key, value in data.items():
        try:
            plain[key] = units.plain(key, value)
        except ValueError as error:
            raise serializers.ValidationError({key: str(error)}) from None
    return plain


class Routes(serializers.JSONField):
    def __init__(self, *kinds: str) -> None:
        super().__init__(required=False, allow_null=True)
        self.kinds = kinds


class _RoutesSchema(OpenApiSerializerFieldExtension):
    target_class = Routes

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
        type = ["array", "null"] if direction == "request" else "array"
        return {"type": type, "items": route, "maxItems": MAX_ROUTES}


class _Bindable(Row):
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


class Settings(Row):
    """A destination's settings, of which null makes one inherited again."""

    def build_standard_field(self, field_name: str, model_field: Any) -> Any:
        field, options = super().build_standard_field(field_name, model_field)
        return field, options | ({"allow_null": True} if field_name in EVERY_SETTING else {})


class _DestinationSerializer(Settings, _Bindable):
    """The values are those in effect: its own, a policy's or the defaults."""

    team = serializers.SerializerMethodField(help_text="Its owner, or empty.")
    sources = serializers.SerializerMethodField(
        help_text='For each value that is no default: "own", or "policy" and that one\'s pattern.'
    )
    forward_to = Routes("queue", "topic")
    former_names = _FormerNames(
        child=serializers.CharField(),
        required=False,
        help_text="The names that it was renamed from, which still lead to it. A list that leaves "
        "one out frees that name.",
    )

    def get_team(self, row: Any) -> str:
        team = self.context["catalog"].team_of(row.name)
        return team.name if team else ""

    def get_sources(self, row: Any) -> dict[str, str]:
        sources: dict[str, str] = row.sources(self.context["catalog"].policies)
        return sources

    def to_representation(self, row: Any) -> Any:
        return super().to_representation(row) | row.in_effect(self.context["catalog"].policies)


_DESTINATION = ("name", "uid", "description", "team", "names", "bind", "former_names", "sources")


class QueueSerializer(_DestinationSerializer):
    subscribes_to = Routes("topic")

    class Meta:
        model = Queue
        fields = (*_DESTINATION, *SETTINGS["queue"])


class TopicSerializer(_DestinationSerializer):
    class Meta:
        model = Topic
        fields = (*_DESTINATION, *SETTINGS["topic"])


class FactorySerializer(_Bindable):
    """Null gives a setting its default again."""

    endpoints = serializers.ListField(
        child=serializers.CharField(), required=False, allow_null=True
    )

    class Meta:
        model = ConnectionFactory
        fields = ("name", "description", "names", "bind", *factory_models.SETTINGS)
        extra_kwargs = {name: {"allow_null": True} for name in factory_models.SETTINGS}

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        new = ConnectionFactory()
        return {key: getattr(new, key) if value is None else value for key, value in given.items()}


class BoundSerializer(serializers.ModelSerializer[Any]):
    """What a name holds. Only a factory has the fields from `domain` on; only a link, `target`."""

    type = serializers.ChoiceField(_TYPES)
    name = serializers.CharField(help_text="For a queue or topic, its physical name.")
    target = serializers.CharField(required=False)
    endpoints = serializers.ListField(child=serializers.CharField(), required=False)
    amqp_endpoints = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="The addresses in `amqp_url`, one by one.",
    )
    transports = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        required=False,
        help_text="The endpoints of each transport, for a client that overrides the choice.",
    )

    class Meta:
        model = ConnectionFactory
        fields = (
            "type",
            "name",
            "target",
            *factory_models.SETTINGS,
            "amqp_endpoints",
            "transports",
        )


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


class ChangeSerializer(Row):
    class Meta:
        model = BindingChange
        exclude = ("old_key",)


class LookupSerializer(Row):
    class Meta:
        model = Lookup
        fields = ("path", "user", "peer", "at")


def _user_name(**options: Any) -> serializers.SlugRelatedField[User]:
    return serializers.SlugRelatedField("username", queryset=User.objects.all(), **options)


def _group_name(**options: Any) -> Any:
    return serializers.SlugRelatedField(slug_field="name", queryset=Group.objects.all(), **options)


class UserSerializer(Row):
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

    provider = serializers.SerializerMethodField(help_text="oidc or ldap, if they sign on by it.")

    def get_provider(self, user: User) -> str:
        return str(user.identity.provider) if hasattr(user, "identity") else ""

    class Meta:
        model = User
        fields = (
            "username",
            "password",
            "groups",
            "provider",
            "is_active",
            "is_superuser",
            "last_login",
        )
        read_only_fields = ("is_superuser", "last_login")


class _ProviderGroups(serializers.ListField):
    def get_attribute(self, group: Group) -> list[str]:
        return [row.name for row in group.provider_groups.all()]


class GroupSerializer(Row):
    provider_groups = _ProviderGroups(
        child=serializers.CharField(),
        required=False,
        help_text="Whoever is in one of these at the identity provider is in this group.",
    )
    members = serializers.SerializerMethodField()

    def get_members(self, group: Group) -> list[str]:
        return sorted(user.username for user in group.user_set.all())

    class Meta:
        model = Group
        fields = ("name", "members", "provider_groups")


class GrantSerializer(Row):
    user = _user_name(required=False, allow_null=True)
    group = _group_name(required=False, allow_null=True)
    rights = serializers.ListField(child=serializers.ChoiceField([*map(str, Right)]), default=list)
    role = serializers.ChoiceField(
        [*ROLES], write_only=True, required=False, help_text="Adds this role's rights."
    )

    class Meta:
        model = Grant
        fields = ("id", "user", "group", "pattern", "rights", "role")


class TokenSerializer(Row):
    user = _user_name(required=False, help_text="The caller, if left out.")

    expires_in = serializers.CharField(
        write_only=True, required=False, help_text="Such as 90d, in place of `expires_at`."
    )

    class Meta:
        model = Token
        fields = (
            "id",
            "user",
            "label",
            "prefix",
            "created_at",
            "expires_at",
            "expires_in",
            "last_used_at",
        )


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="The secret. It is given only once.")

    class Meta:
        model = Token
        fields = (*TokenSerializer.Meta.fields, "token")


class AuditSerializer(Row):
    class Meta:
        model = AuditEntry
        exclude = ("uid", "actor_id")


class WhoSerializer(Strict):
    user = serializers.CharField()
    operator = serializers.BooleanField()
    rights = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))
    teams = serializers.DictField(child=serializers.CharField(), help_text="The role in each.")


class PasswordSerializer(Strict):
    old_password = serializers.CharField(trim_whitespace=False)
    password = serializers.CharField(trim_whitespace=False)
