"""What the registry's REST views share."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.views import APIView

from registry import auth
from registry.definitions import Principal
from registry.patterns import UNPRINTABLE
from waypost.errors import InvalidName, NameNotFound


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

    def perform_content_negotiation(self, request: Any, force: bool = False) -> Any:
        # Some routes answer in another type than JSON, and a caller may ask for just that.
        return super().perform_content_negotiation(request, force=True)


class UnknownRoute(View):
    """So that a mistyped path is answered in the API's own format."""

    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if UNPRINTABLE.search(request.path):  # which no route matches
            raise InvalidName("The path holds a control character.")
        raise NameNotFound(f"The API has no route {request.path!r}. See /api/v1/docs.")


def _checked(serializer: serializers.Serializer[Any]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
