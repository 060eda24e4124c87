"""REST: a message's timeline, and the map of the flows."""

from typing import Annotated, Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from msgspec import Meta, Struct
from rest_framework.request import Request
from rest_framework.response import Response

from messaging.api import inputs
from messaging.api.outputs import answer, schema
from messaging.api.views import MessagingView
from messaging.operations import backlogs
from messaging.operations.flows import asyncapi, views
from messaging.operations.tracing import stories
from registry import teams


class Traced(Struct):
    steps: list[stories.Step]
    since_ms: Annotated[
        int, Meta(description="How far back the timeline is whole; 0 if it is off.")
    ]
    is_cut: Annotated[bool, Meta(description="More messages match or are linked than are given.")]
    trouble: Annotated[str, Meta(description="Why steps may be missing all the same.")]


@extend_schema(tags=["messages"])
class TraceView(MessagingView):
    @extend_schema(parameters=[inputs.Trace], responses={200: schema(Traced)})
    def get(self, request: Request) -> Response:
        """The steps of the messages with a key, and of those linked to them, oldest first."""
        found = stories.trace(self.caller, self.query(inputs.Trace)["key"])
        return answer(Traced(found.steps, found.since_ms, found.is_cut, found.trouble))


@extend_schema(tags=["broker"])
class AsyncApiView(MessagingView):
    @extend_schema(parameters=[inputs.Scope], responses={200: OpenApiTypes.OBJECT})
    def get(self, request: Request) -> Response:
        """Who sends to and consumes from which destinations, as an AsyncAPI 3 document."""
        caller, options = self.caller, self.query(inputs.Scope)
        if options["team"]:
            caller = caller.focused_on(
                teams.find(caller.catalog, options["team"], caller.principal).id
            )
        start = backlogs.parse(caller, options["start"]) if options["start"] else None
        document: dict[str, Any] = asyncapi.document(caller, views.scoped(caller, start))
        return Response(document)
