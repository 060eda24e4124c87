"""What the registry's REST views share."""

from collections.abc import Callable
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import Any, TypeVar

import msgspec
from django.http import HttpRequest, HttpResponse
from rest_framework import serializers
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from registry import auth, blocking
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.loading import catalog_for_loop
from registry.patterns import UNPRINTABLE
from waypost.errors import InvalidName, NameNotFound

R = TypeVar("R")

_JSON = JSONRenderer()
_LARGE_BYTES = 256 * 1024  # of a body that is read in a thread
# The framework would make its parsers and checks anew for each request. They keep nothing of one.
_instances: Callable[[Any], Any] = cache(lambda classes: [each() for each in classes])


class View(APIView):
    @property
    def principal(self) -> Principal:
        return auth.principal_of(self.request)

    def body(
        self, form: type[serializers.Serializer[Any]], partial: bool = False
    ) -> dict[str, Any]:
        return _checked(form(data=self.request.data, partial=partial))

    def query(self, form: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return options_in(form, self.given())

    def given(self) -> dict[str, Any]:
        """The options in the query, unchecked."""
        request = self.request._request
        return request.GET.dict() if request.META.get("QUERY_STRING") else {}

    def perform_content_negotiation(self, request: Any, force: bool = False) -> Any:
        # Some routes answer in another type than JSON, and a caller may ask for just that.
        return _JSON, _JSON.media_type


class LoopView(View):
    """For the routes that programs call all the time. Its handlers are coroutines.

    They run on the node's event loop, so whatever may take long goes through `work`.
    """

    catalog: Catalog

    async def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """The steps of APIView's own, which cannot await."""
        self.args, self.kwargs, self.headers = args, kwargs, {}
        self.request = asked = self.initialize_request(request, *args, **kwargs)
        try:
            self.catalog = await catalog_for_loop()
            admit = partial(self.initial, asked, *args, **kwargs)
            try:
                blocking.at_once(self.catalog, admit)
            except blocking.MustWait:
                await blocking.in_thread(admit)
                self.catalog = await catalog_for_loop()  # A first sign-on makes its user.
            method = str(request.method).lower()
            handler = getattr(self, method, None) if method in self.http_method_names else None
            if iscoroutinefunction(handler):
                response = await handler(asked, *args, **kwargs)
            else:  # OPTIONS, or a method that the route lacks
                self.headers = self.default_response_headers
                response = (handler or self.http_method_not_allowed)(asked, *args, **kwargs)
        except Exception as error:
            response = self.handle_exception(error)
        return self.finalize_response(asked, response, *args, **kwargs)

    def get_authenticators(self) -> Any:
        return _instances(tuple(self.authentication_classes))

    def get_parsers(self) -> Any:
        return _instances(tuple(self.parser_classes))

    def get_permissions(self) -> Any:
        return _instances(tuple(self.permission_classes))

    async def work(self, function: Callable[[], R]) -> R:
        """Call a function that changes nothing: see `blocking`."""
        if self.request._request.method != "GET" and len(self.request._request.body) > _LARGE_BYTES:
            return await blocking.in_thread(function)
        return await blocking.call(self.catalog, function)


class UnknownRoute(View):
    """So that a mistyped path is answered in the API's own format."""

    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if UNPRINTABLE.search(request.path):  # which no route matches
            raise InvalidName("The path holds a control character.")
        raise NameNotFound(f"The API has no route {request.path!r}. See /api/v1/docs.")


def json_answer(value: object, status: int = 200) -> HttpResponse:
    return HttpResponse(msgspec.json.encode(value), _JSON.media_type, status)


def options_in(form: type[serializers.Serializer[Any]], given: dict[str, Any]) -> dict[str, Any]:
    return dict(_shared(form).run_validation(given)) if given else _defaults(form).copy()


@cache
def _defaults(form: type[serializers.Serializer[Any]]) -> dict[str, Any]:
    return dict(_shared(form).run_validation({}))


@cache
def _shared(form: type[serializers.Serializer[Any]]) -> serializers.Serializer[Any]:
    """Making one copies all its fields, and takes longer than using it."""
    return form()


def _checked(serializer: serializers.Serializer[Any]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
