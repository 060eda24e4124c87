"""REST: schedules and bridges, as they are defined."""

from rest_framework import serializers

from registry import bridges, schedules
from registry.api.serializers import Row
from registry.api.sharing import ForOperators
from registry.models import Bridge, Schedule
from registry.models.bridges import SETTINGS as BRIDGE_SETTINGS
from registry.models.schedules import SETTINGS as SCHEDULE_SETTINGS


class _Target(serializers.CharField):
    def get_attribute(self, row: Schedule) -> str:
        return schedules.target_of(self.context["catalog"], row)


class ScheduleSerializer(Row):
    to = _Target(help_text="Such as queue://orders. Empty while that is deleted.")
    properties = serializers.DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False), required=False
    )

    class Meta:
        model = Schedule
        fields = ("name", "to", *SCHEDULE_SETTINGS, "properties")
        extra_kwargs = {"body": {"trim_whitespace": False}}


class Schedules(ForOperators):
    """Messages that the broker sends by the clock. For operators."""

    serializer_class = ScheduleSerializer
    service = schedules
    extra_fields = ("to",)


class BridgeSerializer(Row):
    class Meta:
        model = Bridge
        fields = ("name", *BRIDGE_SETTINGS)
        extra_kwargs = {"password": {"write_only": True, "trim_whitespace": False}}


class Bridges(ForOperators):
    """Each moves messages from or to another broker. For operators. No answer holds a password."""

    serializer_class = BridgeSerializer
    service = bridges
