"""REST: how bridges and schedules are doing, and the messages that repeat."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from messaging.api.views import MessagingView
from messaging.operations import schedules
from messaging.operations.observe import bridges
from registry.api.serializers import Strict
from registry.schedules import spell


class BridgeStateSerializer(Strict):
    name = serializers.CharField(source="bridge.name")
    state = serializers.CharField(help_text=", ".join(bridges.STATES))
    node = serializers.CharField()
    moved = serializers.IntegerField(source="progress.moved", help_text="Since it was started.")
    rate = serializers.FloatField(source="progress.rate", help_text="Messages a second.")
    error = serializers.CharField(source="progress.error", help_text="The last, if any.")
    error_ms = serializers.IntegerField(source="progress.error_ms")


class BridgeStatesView(MessagingView):
    @extend_schema(responses=BridgeStateSerializer(many=True), tags=["bridges"])
    def get(self, request: Request) -> Response:
        """How each bridge is doing. For operators."""
        return Response(BridgeStateSerializer(bridges.states(self.caller), many=True).data)


class _Target(serializers.CharField):
    def get_attribute(self, instance: schedules.ScheduleState | schedules.Repeating) -> str:
        return spell(instance.target)


class ScheduleStateSerializer(Strict):
    name = serializers.CharField(source="schedule.name")
    to = _Target()
    state = serializers.CharField(help_text="running, paused, refused or no destination")
    last_ms = serializers.IntegerField(help_text="The time of its latest firing, or 0.")
    next_ms = serializers.IntegerField(help_text="0 unless it is running.")


class ScheduleStatesView(MessagingView):
    @extend_schema(responses=ScheduleStateSerializer(many=True), tags=["schedules"])
    def get(self, request: Request) -> Response:
        """When each of the registry's schedules has fired, and will. For operators."""
        found = schedules.defined(self.caller, self.caller.catalog.schedules)
        return Response(ScheduleStateSerializer(found, many=True).data)


class RepeatingOptions(Strict):
    limit = serializers.IntegerField(default=1000, min_value=1, max_value=100_000)


class RepeatingSerializer(Strict):
    id = serializers.CharField(source="message.id", help_text="Its firings' scheduledJobId.")
    to = _Target()
    user = serializers.CharField(source="plan.owner.name")
    next_ms = serializers.IntegerField(source="plan.due_ms")
    cron = serializers.CharField(source="plan.cron")
    period_ms = serializers.IntegerField(source="plan.period_ms")
    repeats = serializers.IntegerField(source="plan.repeats", help_text="After the next, or -1.")
    paused = serializers.CharField(source="plan.paused", help_text="Why, if it is.")


class RepeatingView(MessagingView):
    @extend_schema(
        parameters=[RepeatingOptions], responses=RepeatingSerializer(many=True), tags=["schedules"]
    )
    def get(self, request: Request) -> Response:
        """The repeating messages that the caller has sent, or may browse."""
        found = schedules.repeating(self.caller, self.query(RepeatingOptions)["limit"])
        return Response(RepeatingSerializer(found, many=True).data)


class WhichRepeating(Strict):
    id = serializers.CharField(trim_whitespace=False)


class SteerView(MessagingView):
    act: schedules.Act = "cancel"

    @extend_schema(request=WhichRepeating, responses={204: None}, tags=["schedules"])
    def post(self, request: Request) -> Response:
        """Pause, resume or cancel a repeating message. Another user's takes the repair right."""
        schedules.steer(self.caller, self.body(WhichRepeating)["id"], self.act)
        return Response(status=204)
