"""What the registry's REST views share."""

from typing import Any

from rest_framework import serializers
from rest_framework.views import APIView

from registry import auth
from registry.definitions import Principal


class View(APIView):
    @property
    def principal(self) -> Principal:
        return auth.principal_of(self.request)

    def body(
        self, form: type[serializers.Serializer[Any]], partial: bool = False
    ) -> dict[str, Any]:
        return _checked(form(data=self.request.data, partial=partial))

    def query(self, form: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return _checked(form(data=self.request.query_params.dict()))


def _checked(serializer: serializers.Serializer[Any]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
