"""REST: alerts, silences, testing a notifier, and what a team uses of its quotas."""

import itertools

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from messaging.api.views import MessagingView
from messaging.models import Alert, Silence
from messaging.operations.alerts import notifying, viewing, watching
from messaging.operations.observe import usage
from registry import teams
from registry.api.serializers import Row, Strict

_tagged = extend_schema(tags=["alerts"])


class AlertOptions(Strict):
    resolved = serializers.BooleanField(default=False, help_text="The history instead.")
    team = serializers.CharField(required=False)
    before = serializers.IntegerField(
        default=0, min_value=0, max_value=2**62, help_text="Lower ids."
    )
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class AlertSerializer(Strict):
    id = serializers.IntegerField()
    kind = serializers.ChoiceField(Alert.Kind.values)
    destination = serializers.CharField(help_text="Empty for a quota, storage or a bridge.")
    team = serializers.CharField()
    text = serializers.CharField()
    fired_at = serializers.DateTimeField()
    resolved_at = serializers.DateTimeField(allow_null=True)
    silenced = serializers.BooleanField()


@_tagged
class AlertsView(MessagingView):
    @extend_schema(parameters=[AlertOptions], responses=AlertSerializer(many=True))
    def get(self, request: Request) -> Response:
        """The alerts that fire and the caller may see, newest first."""
        options, caller = self.query(AlertOptions), self.caller
        team = (
            teams.find(caller.catalog, options["team"], self.principal)
            if "team" in options
            else None
        )
        found = viewing.alerts(
            caller, resolved=options["resolved"], team=team, before=options["before"]
        )
        return Response(
            [
                watching.describe(caller.catalog, shown.alert) | {"silenced": bool(shown.silence)}
                for shown in itertools.islice(found, options["limit"])
            ]
        )


class SilenceSerializer(Row):
    kind = serializers.ChoiceField(
        Alert.Kind.values, required=False, allow_blank=True, help_text="All, if left out."
    )
    span = serializers.CharField(write_only=True, help_text="Such as 2h.")

    class Meta:
        model = Silence
        fields = ("id", "pattern", "kind", "span", "until", "reason", "actor")
        read_only_fields = ("until", "actor")


@_tagged
class SilencesView(MessagingView):
    @extend_schema(responses=SilenceSerializer(many=True))
    def get(self, request: Request) -> Response:
        """The silences in force."""
        return Response(SilenceSerializer(viewing.silences(self.caller), many=True).data)

    @extend_schema(request=SilenceSerializer, responses={201: SilenceSerializer})
    def post(self, request: Request) -> Response:
        """Keep the alerts of some destinations from being sent for a time. It takes repair."""
        made = viewing.silence(self.caller, **self.body(SilenceSerializer))
        return Response(SilenceSerializer(made).data, 201)


@_tagged
class SilenceView(MessagingView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, silence: int) -> Response:
        """End a silence. What still fires is then sent."""
        viewing.unsilence(self.caller, silence)
        return Response(status=204)


class TestResultSerializer(Strict):
    sent = serializers.BooleanField()
    error = serializers.CharField()


class NotifierTestView(MessagingView):
    @extend_schema(request=None, responses=TestResultSerializer, tags=["notifiers"])
    def post(self, request: Request, name: str) -> Response:
        """Send a test through Celery, and wait for how it went."""
        error = notifying.test(self.caller, name).error
        return Response({"sent": not error, "error": error})


class UsageSerializer(Strict):
    bytes = serializers.IntegerField()
    destinations = serializers.IntegerField()
    connections = serializers.IntegerField()


class UsageView(MessagingView):
    @extend_schema(responses=UsageSerializer, tags=["teams"])
    def get(self, request: Request, name: str) -> Response:
        """What counts against each of a team's quotas now."""
        known = self.caller.catalog
        uses = usage.of_teams(known, [teams.find(known, name, self.principal)])
        return Response({use.resource: use.used for use in uses})
