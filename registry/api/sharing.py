"""REST: teams, policies, declared subscriptions and notifiers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry import declarations, notifiers, policies, teams
from registry.api.objects import Collection
from registry.api.serializers import Routes, Row, Settings, Strict
from registry.api.views import View
from registry.inheritance import EVERY_SETTING
from registry.loading import current_catalog
from registry.models import DeclaredSubscription, Destination, Notifier, Policy, Team
from registry.models.teams import QUOTAS
from registry.rights import ROLES


class Service(Collection):
    """For a module of the registry that has `visible`, `get`, `save` and `delete`."""

    service: Any
    extra_fields: ClassVar[tuple[str, ...]] = ()

    def rows(self) -> Sequence[Any]:
        return [*self.service.visible(self.principal)]

    def row(self, name: str) -> Any:
        return self.service.get(name, self.principal)

    def save(self, row: Any, **extras: Any) -> None:
        self.service.save(row, self.principal, **extras)

    def remove(self, row: Any) -> None:
        self.service.delete(row, self.principal)


class ForOperators(Service):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        current_catalog().require_operator(self.principal)


def _patterns(help_text: str) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), required=False, help_text=help_text)


class TeamSerializer(Row):
    owns = _patterns("Patterns of physical and of bound names.")
    users = serializers.SerializerMethodField(help_text="The role of each, by name.")
    groups = serializers.SerializerMethodField()
    applications = serializers.SerializerMethodField()

    def get_users(self, team: Team) -> dict[str, str]:
        return team.members("user")

    def get_groups(self, team: Team) -> dict[str, str]:
        return team.members("group")

    def get_applications(self, team: Team) -> dict[str, str]:
        return team.members("application")

    class Meta:
        model = Team
        fields = ("name", "description", "owns", *QUOTAS, "users", "groups", "applications")


class Teams(Service):
    """Teams. Their members see them, and only operators change them."""

    serializer_class = TeamSerializer
    service = teams


class RoleSerializer(Strict):
    role = serializers.ChoiceField([*ROLES])


@extend_schema(tags=["teams"])
class MemberView(View):
    kind = ""

    @extend_schema(request=RoleSerializer, responses={204: None})
    def put(self, request: Request, name: str, member: str) -> Response:
        """Give a member its role. An application that is new is created."""
        team, role = teams.get(name, self.principal), self.body(RoleSerializer)["role"]
        teams.set_member(team, self.kind, member, role, self.principal)
        return Response(status=204)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, name: str, member: str) -> Response:
        """Remove a member. An application's user is deleted, with its tokens."""
        teams.remove_member(teams.get(name, self.principal), self.kind, member, self.principal)
        return Response(status=204)


class PolicySettingsSerializer(Settings):
    forward_to = Routes("queue", "topic")
    subscribes_to = Routes("topic")
    is_sparse = True  # An answer has only the settings that the policy gives.

    def to_representation(self, settings: Any) -> Any:
        return settings

    class Meta:
        model = Destination
        fields = EVERY_SETTING


class PolicySerializer(Row):
    settings = PolicySettingsSerializer(
        required=False, help_text="A change leaves the others as they are. null removes one."
    )

    class Meta:
        model = Policy
        fields = ("name", "settings")


class Policies(Service):
    """Settings for every destination that matches a pattern, which is the policy's name."""

    serializer_class = PolicySerializer
    service = policies

    def assign(self, row: Any, field: str, value: Any) -> None:
        if field == "settings":
            value = {key: its for key, its in (row.settings | value).items() if its is not None}
        super().assign(row, field, value)


class _TopicName(serializers.CharField):
    def get_attribute(self, row: DeclaredSubscription) -> str:
        topic = self.context["catalog"].by_uid.get(row.topic_uid)
        return topic.name if topic else ""


class DeclarationSerializer(Row):
    topic = _TopicName(help_text="Its physical name.")

    class Meta:
        model = DeclaredSubscription
        fields = ("name", "topic", "selector", "shared")


class Declarations(Service):
    """Durable subscriptions that collect before any consumer has opened them.

    Deleting a declaration leaves its subscription and the messages in it.
    """

    serializer_class = DeclarationSerializer
    service = declarations
    extra_fields = ("topic",)


class NotifierSerializer(Row):
    match = _patterns("Physical names. Alerts of the broker as a whole match only `>`.")
    address = serializers.CharField(read_only=True, help_text="As much of `url` as is no secret.")

    class Meta:
        model = Notifier
        fields = ("name", "url", "address", "match", "secret")
        extra_kwargs = {"url": {"write_only": True}, "secret": {"write_only": True}}


class Notifiers(ForOperators):
    """Where alerts are sent. For operators. No answer holds a `url` or a `secret`."""

    serializer_class = NotifierSerializer
    service = notifiers


class SecretSerializer(Strict):
    secret = serializers.CharField()


class NotifierSecretView(View):
    @extend_schema(request=None, responses=SecretSerializer, tags=["notifiers"])
    def post(self, request: Request, name: str) -> Response:
        """Give a notifier a new signing secret. The answer is the only place where it appears."""
        secret = notifiers.renew_secret(notifiers.get(name, self.principal), self.principal)
        return Response({"secret": secret}, headers={"Cache-Control": "no-store"})
