"""REST: look up, list and change names."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from django.utils.cache import get_conditional_response
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry import auth, lookups, naming, usage
from registry.api import serializers as forms
from registry.api.views import LoopView, View, json_answer
from registry.loading import current_catalog
from registry.models import Binding

_MOST_ROWS = 200
_tagged = extend_schema(tags=["names"])


class LookupOptions(serializers.Serializer[Any]):
    follow = serializers.BooleanField(default=True, help_text="False gives a final link itself.")


class UnbindOptions(forms.Strict):
    context: Any = serializers.BooleanField(default=False, help_text="Only if it is a context.")


_ETAG = [
    OpenApiParameter("If-None-Match", str, "header", description="An earlier answer's ETag."),
    OpenApiParameter("ETag", str, "header", required=True, response=[200, 304]),
]


def _cacheable(request: Request, data: Any) -> Any:
    response = json_answer(data)
    response["ETag"] = etag = f'"{hashlib.sha256(response.content).hexdigest()[:32]}"'
    response["Cache-Control"] = "private, no-cache"
    asked = request._request
    is_conditional = "HTTP_IF_NONE_MATCH" in asked.META or "HTTP_IF_MATCH" in asked.META
    return get_conditional_response(asked, etag, response=response) if is_conditional else response


@_tagged
class LookupView(LoopView):
    @extend_schema(
        parameters=[LookupOptions, *_ETAG], responses={200: forms.BoundSerializer, 304: None}
    )
    async def get(self, request: Request, name: str = "") -> Any:
        """Look a name up. Send the ETag back in If-None-Match to get 304 while it is unchanged."""
        return await self.work(partial(self._look_up, request, name))

    def _look_up(self, request: Request, name: str) -> Any:
        known, by = self.catalog, self.principal
        entry = lookups.lookup(known, name, by, **self.query(LookupOptions))
        found = lookups.describe(known, entry, request._request)
        if entry.type == "context":
            found["name"] = name  # the way to it decides its rights, and whether it is writable
        else:
            usage.note_name(name, by, auth.peer_of(request._request))
        return _cacheable(request, found)


@_tagged
class NameView(View):
    @extend_schema(parameters=_ETAG, responses={200: forms.ChildSerializer(many=True), 304: None})
    def get(self, request: Request, name: str = "") -> Any:
        """List a context's direct children, sorted."""
        known = current_catalog()
        children = [
            {
                "name": leaf,
                "path": entry.path,
                "type": entry.type,
                "object": lookups.describe(known, entry, request._request),
            }
            for leaf, entry in lookups.children(known, name, self.principal)
        ]
        return _cacheable(request, children)

    @extend_schema(request=forms.BindSerializer, responses={201: forms.BoundSerializer})
    def post(self, request: Request, name: str = "") -> Response:
        """Bind a free name, or create a context."""
        return Response(self._write(naming.bind, name), 201)

    @extend_schema(request=forms.BindSerializer, responses=forms.BoundSerializer)
    def put(self, request: Request, name: str = "") -> Response:
        """Bind a name, in place of whatever it holds."""
        return Response(self._write(naming.rebind, name))

    @extend_schema(parameters=[UnbindOptions], responses={204: None})
    def delete(self, request: Request, name: str = "") -> Response:
        """Unbind a name, or remove an empty context. What it held is left alone."""
        naming.unbind(name, self.principal, only_context=self.query(UnbindOptions)["context"])
        return Response(status=204)

    def _write(self, write: Callable[..., Binding], name: str) -> dict[str, Any]:
        body = self.body(forms.BindSerializer)
        target = naming.find(body["type"], body["target"])
        binding = write(name, target, self.principal, parents=body["parents"])
        return lookups.describe(current_catalog(), binding.entry(), self.request._request)


class RootLookupView(LookupView):
    """The empty name, which a path parameter cannot spell."""

    schema = None  # `extend_schema` would wrap the inherited coroutine in a plain function.


@extend_schema(exclude=True)
class RootNameView(NameView):
    """The empty name, which a path parameter cannot spell."""


@_tagged
class RenameView(View):
    @extend_schema(request=forms.RenameSerializer, responses={204: None})
    def post(self, request: Request) -> Response:
        """Move a name, with all that is below it, atomically."""
        body = self.body(forms.RenameSerializer)
        naming.rename(body["name"], body["to"], self.principal, parents=body["parents"])
        return Response(status=204)


@_tagged
class HistoryView(View):
    @extend_schema(responses=forms.ChangeSerializer(many=True))
    def get(self, request: Request, name: str) -> Response:
        """A name's latest changes, newest first."""
        changes = naming.history(name, self.principal)[:_MOST_ROWS]
        return Response(forms.ChangeSerializer(changes, many=True).data)


@_tagged
class RevertView(View):
    @extend_schema(request=None, responses=forms.ChangeSerializer)
    def post(self, request: Request, change: int) -> Response:
        """Give a name back what it held before this change. Answers with the change undone."""
        return Response(forms.ChangeSerializer(naming.revert(change, self.principal)).data)


@_tagged
class ReadersView(View):
    @extend_schema(responses=forms.LookupSerializer(many=True))
    def get(self, request: Request, name: str) -> Response:
        """Who has looked a name up lately."""
        readers = lookups.recent(name, self.principal, _MOST_ROWS)
        return Response(forms.LookupSerializer(readers, many=True).data)
