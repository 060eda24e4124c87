"""REST: export the definitions, and apply a file of them."""

from typing import get_args

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry import transfer
from registry.addresses import Origin
from registry.api.serializers import Strict
from registry.api.views import View

_FILE_NAMES = {"yaml": "waypost.yaml", "properties": "jndi.properties"}


class ExportOptions(Strict):
    format = serializers.ChoiceField(get_args(transfer.Format), default="yaml")


class ApplyOptions(ExportOptions):
    dry_run = serializers.BooleanField(default=False, help_text="Only tell what would change.")
    prune = serializers.BooleanField(default=False, help_text="Remove what the file leaves out.")
    force = serializers.BooleanField(default=False, help_text="Even destinations with messages.")
    expect = serializers.CharField(default="", help_text="A dry run's fingerprint.")


class DefinitionChangeSerializer(Strict):
    action = serializers.CharField(help_text="create, change or delete")
    kind = serializers.CharField()
    name = serializers.CharField()
    values = serializers.DictField(help_text="Each changed value, before and after.")


class OutcomeSerializer(Strict):
    changes = DefinitionChangeSerializer(many=True)
    notes = serializers.ListField(child=serializers.CharField())
    diff = serializers.CharField()
    fingerprint = serializers.CharField()


@extend_schema(tags=["definitions"])
class ExportView(View):
    @extend_schema(parameters=[ExportOptions], responses={(200, "text/plain"): OpenApiTypes.STR})
    def get(self, request: Request) -> HttpResponse:
        """All the definitions that the caller may see, as YAML or as jndi.properties."""
        format = self.query(ExportOptions)["format"]
        return HttpResponse(
            transfer.export(self.principal, format, Origin.of(request)),
            content_type="text/plain; charset=utf-8",
            headers={"Content-Disposition": f'attachment; filename="{_FILE_NAMES[format]}"'},
        )


@extend_schema(tags=["definitions"])
class ApplyView(View):
    @extend_schema(
        parameters=[ApplyOptions],
        request={"text/plain": OpenApiTypes.STR},
        responses=OutcomeSerializer,
    )
    def post(self, request: Request) -> Response:
        """Apply the file in the body, whole or not at all."""
        outcome = transfer.apply(request.body, by=self.principal, **self.query(ApplyOptions))
        return Response(OutcomeSerializer(outcome).data)
