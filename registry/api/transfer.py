"""REST: export the definitions, and apply a file of them."""

import base64
from operator import itemgetter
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
from registry.transfer import schema

_FILE_NAMES = {"yaml": "waypost.yaml", "properties": "jndi.properties"}


class ExportOptions(Strict):
    format = serializers.ChoiceField(get_args(transfer.ExportFormat), default="yaml")
    team = serializers.CharField(default="", help_text="Export, or prune, only what it owns.")


class ApplyOptions(ExportOptions):
    format = serializers.ChoiceField(get_args(transfer.Format), default="yaml")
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
        format, team = itemgetter("format", "team")(self.query(ExportOptions))
        return HttpResponse(
            transfer.export(self.principal, format, Origin.of(request), team),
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


class FileSerializer(Strict):
    name = serializers.CharField(max_length=500, help_text="For errors to name it by.")
    content_base64 = serializers.CharField(allow_blank=True)

    def validate_content_base64(self, text: str) -> bytes:
        try:
            return base64.b64decode(text, validate=True)
        except ValueError:
            raise serializers.ValidationError("This is not base64.") from None


class FilesSerializer(Strict):
    files = serializers.ListField(child=FileSerializer(), min_length=1)
    variables = serializers.DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False),
        required=False,
        help_text="Values for `${NAME}`. Even an empty object turns those on.",
    )


@extend_schema(tags=["definitions"])
class ApplyFilesView(View):
    @extend_schema(parameters=[ApplyOptions], request=FilesSerializer, responses=OutcomeSerializer)
    def post(self, request: Request) -> Response:
        """Apply several files as one, or files with variables."""
        body = self.body(FilesSerializer)
        files = [(file["name"], file["content_base64"]) for file in body["files"]]
        outcome = transfer.apply(
            files, by=self.principal, variables=body.get("variables"), **self.query(ApplyOptions)
        )
        return Response(OutcomeSerializer(outcome).data)


@extend_schema(tags=["definitions"])
class SchemaView(View):
    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """The JSON Schema of a YAML file of definitions."""
        return Response(schema.build())
