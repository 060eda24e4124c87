"""What the registry's REST views share."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from django.http import HttpRequest
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.views import APIView

from registry import auth, blocking
from registry.catalog import Catalog
from registry.definitions import Principal
from registry.loading import catalog_for_loop
from registry.patterns import UNPRINTABLE
from waypost.errors import InvalidName, NameNotFound

R = TypeVar("R")

_LARGE_BYTES = 256 * 1024  # of a body that is read in a thread


class View(APIView):
    @property
    def principal(self) -> Principal:
        return auth.principal_of(self.request)

    def body(
        self, form: type[serializers.Serializer[Any]], partial: bool = False
    ) -> dict[str, Any]:
        return _checked(form(data=self.request.data, partial=partial))

    def query(self, form: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return options_in(form, self.request.query_params.dict())

    def perform_content_negotiation(self, request: Any, force: bool = False) -> Any:
        # Some routes answer in another type than JSON, and a caller may ask for just that.
        return super().perform_content_negotiation(request, force=True)


class LoopView(View):
    """For the routes that programs call all the time. Its handlers are coroutines.

    They run on the node's event loop, so whatever may take long goes through `work`.
    """

    catalog: Catalog

    async def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """The steps of APIView's own, which cannot await."""
        self.args, self.kwargs, self.headers = args, kwargs, self.default_response_headers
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
            response = (handler or self.http_method_not_allowed)(asked, *args, **kwargs)
            response = await response if inspect.isawaitable(response) else response
        except Exception as error:
            response = self.handle_exception(error)
        return self.finalize_response(asked, response, *args, **kwargs)

    async def work(self, function: Callable[[], R]) -> R:
        """Call a function that changes nothing: see `blocking`."""
        if len(self.request._request.body) > _LARGE_BYTES:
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


def options_in(form: type[serializers.Serializer[Any]], given: dict[str, Any]) -> dict[str, Any]:
    return dict(_shared(form).run_validation(given))


@cache
def _shared(form: type[serializers.Serializer[Any]]) -> serializers.Serializer[Any]:
    """Making one copies all its fields, and takes longer than using it."""
    return form()


def _checked(serializer: serializers.Serializer[Any]) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
