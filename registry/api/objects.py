"""REST: queues, topics and connection factories."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSetMixin

from registry import changes, destinations, factories
from registry.api import serializers as forms
from registry.api.views import View
from registry.inheritance import EVERY_SETTING
from registry.loading import current_catalog


class DeleteOptions(forms.Strict):
    force = serializers.BooleanField(default=False, help_text="Delete its messages with it.")
    messages = serializers.IntegerField(
        min_value=0,
        max_value=10**12,
        required=False,
        help_text="With `force`: refuse if it holds more than this many.",
    )


class Collection(ViewSetMixin, View):
    """List, create, read, change and delete, on the four calls that a subclass supplies."""

    serializer_class: ClassVar[Any]

    def rows(self) -> Sequence[Any]:
        raise NotImplementedError

    def row(self, name: str) -> Any:
        raise NotImplementedError

    def save(self, row: Any, **extras: Any) -> None:
        """`extras` are the request's fields that are not plain columns."""
        raise NotImplementedError

    def remove(self, row: Any) -> None:
        raise NotImplementedError

    extra_fields: ClassVar[tuple[str, ...]] = ("bind",)

    def list(self, request: Request) -> Response:
        return Response(self._show(self.rows(), many=True))

    def create(self, request: Request) -> Response:
        return Response(self._show(self._write(self.serializer_class.Meta.model())), 201)

    def retrieve(self, request: Request, name: str) -> Response:
        return Response(self._show(self.row(name)))

    def partial_update(self, request: Request, name: str) -> Response:
        with changes.editing(self.principal):  # so that two changes to one row both last
            row = self._write(self.row(name))
        return Response(self._show(row))

    def destroy(self, request: Request, name: str) -> Response:
        self.remove(self.row(name))
        return Response(status=204)

    def _write(self, row: Any) -> Any:
        form = self.serializer_class(row, data=self.request.data, partial=row.pk is not None)
        form.is_valid(raise_exception=True)
        body = dict(form.validated_data)
        extras = {field: body.pop(field) for field in self.extra_fields if field in body}
        for field, value in body.items():
            self.assign(row, field, value)
        self.save(row, **extras)
        return row

    def assign(self, row: Any, field: str, value: Any) -> None:
        setattr(row, field, value)

    def _show(self, shown: Any, many: bool = False) -> Any:
        context = {"principal": self.principal, "catalog": current_catalog()}
        return self.serializer_class(shown, many=many, context=context).data


class _Destinations(Collection):
    extra_fields = ("bind", "former_names")

    def assign(self, row: Any, field: str, value: Any) -> None:
        (row.set_own if field in EVERY_SETTING else partial(setattr, row))(field, value)

    def rows(self) -> Sequence[Any]:
        return destinations.visible(self.serializer_class.Meta.model.KIND, self.principal)

    def row(self, name: str) -> Any:
        return destinations.get(self.serializer_class.Meta.model.KIND, name, self.principal)

    def save(self, row: Any, **extras: Any) -> None:
        destinations.save(row, self.principal, **extras)

    def remove(self, row: Any) -> None:
        options = self.query(DeleteOptions)
        most = options.get("messages") if options["force"] else 0
        destinations.delete(row, self.principal, messages=most)

    @extend_schema(parameters=[DeleteOptions])
    def destroy(self, request: Request, name: str) -> Response:
        """Delete it and its names. If it holds messages the answer is 409, unless forced.

        The deletion is listed among the jobs, and can be undone as a purge can.
        """
        return super().destroy(request, name)


class Queues(_Destinations):
    """Queues and their settings, by physical name."""

    serializer_class = forms.QueueSerializer


class Topics(_Destinations):
    """Topics and their settings, by physical name."""

    serializer_class = forms.TopicSerializer


class Factories(Collection):
    """Connection factories as they are stored. A lookup fills in the empty addresses."""

    serializer_class = forms.FactorySerializer

    def rows(self) -> Sequence[Any]:
        return factories.visible(self.principal)

    def row(self, name: str) -> Any:
        return factories.get(name, self.principal)

    def save(self, row: Any, **extras: Any) -> None:
        factories.save(row, self.principal, **extras)

    def remove(self, row: Any) -> None:
        factories.delete(row, self.principal)
