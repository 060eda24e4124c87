"""REST: browse, search, tail and export. None of it changes a message."""

import time
from collections.abc import Generator

import msgspec
from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from messaging.api import inputs, outputs
from messaging.api.outputs import answer, schema
from messaging.api.views import JSON_LINES, MessagingView, streamed
from messaging.operations import documents
from messaging.operations.exchange import files
from messaging.operations.observe import diagnosis, search
from messaging.operations.observe.tail import Tail
from registry import auth
from waypost.errors import WaypostError

_tagged = extend_schema(tags=["messages"])
_LINES = {(200, JSON_LINES): OpenApiTypes.STR}
_TAIL_SECONDS = 0.2


class Causes(msgspec.Struct):
    causes: list[search.Cause]
    searched: int


@_tagged
class BrowseView(MessagingView):
    @extend_schema(parameters=[inputs.Browse], responses={200: schema(outputs.Page)})
    def get(self, request: Request, name: str) -> Response:
        """A page of messages. Go on with `cursor` until it is null: a page before may be empty."""
        options = self.query(inputs.Browse)
        backlog, state = self.backlog(name, options), options["state"]
        cursor = options["cursor"] or search.cursor_at(backlog, options["position"])
        only, limit = inputs.filter_of(options), options["limit"]
        found = search.page(self.caller, backlog, state, only, cursor, limit=limit, whole=True)
        holders = diagnosis.holders(found.messages if state == "held" else [])
        messages = [outputs.message(each, holders.get(each.ticket)) for each in found.messages]
        total = getattr(search.counts(backlog), state)
        return Response(
            {
                "messages": messages,
                "cursor": found.cursor,
                "searched": found.searched,
                "total": total,
            }
        )


@_tagged
class HuntView(MessagingView):
    @extend_schema(parameters=[inputs.Hunt], responses={200: schema(outputs.Hunted)})
    def get(self, request: Request) -> Response:
        """Look for a message id everywhere. Go on with `cursor` until it is null."""
        options = self.query(inputs.Hunt)
        hunt = search.hunt(self.caller, options["id"], options["cursor"])
        place = message = None
        if hunt.hit:
            backlog, stored = hunt.hit
            place = outputs.Place.of(backlog)
            message = outputs.message(search.one(self.caller, backlog, stored.ticket, whole=True))
        return answer(outputs.Hunted(place, message, hunt.cursor, hunt.searched, hunt.total))


@_tagged
class CausesView(MessagingView):
    @extend_schema(parameters=[inputs.Address], responses={200: schema(Causes)})
    def get(self, request: Request, name: str) -> Response:
        """A dead-letter queue's messages, grouped by where and why they failed."""
        backlog = self.backlog(name, self.query(inputs.Address))
        return answer(Causes(*search.causes(self.caller, backlog)))


@_tagged
class ExportView(MessagingView):
    @extend_schema(parameters=[inputs.Selecting], responses=_LINES)
    def get(self, request: Request, name: str) -> StreamingHttpResponse:
        """Every message, those in flight too, or those that match, as JSON Lines."""
        options = self.query(inputs.Selecting)
        backlog, selection = (
            self.backlog(name, options),
            inputs.selection_of(options, search.STATES),
        )
        return streamed(files.export(self.caller, backlog, selection), f"{backlog.name}.jsonl")


@_tagged
class TailView(MessagingView):
    @extend_schema(parameters=[inputs.Tail], responses=_LINES)
    def get(self, request: Request, name: str) -> StreamingHttpResponse:
        """A topic's messages as they are sent. `{"skipped": n}` stands for those left out."""
        options = self.query(inputs.Tail)
        backlog = self.backlog(name, options)
        tail = Tail(self.caller, backlog, options["selector"], auth.peer_of(request))
        return streamed(_follow(tail, time.monotonic() + options["seconds"]))


def _follow(tail: Tail, deadline: float) -> Generator[bytes, None, None]:
    encode = msgspec.json.Encoder().encode_lines
    try:
        with tail:
            yield b"\n"  # tells the caller that nothing sent from now on is missed
            while time.monotonic() < deadline:
                time.sleep(_TAIL_SECONDS)
                envelopes, skipped = tail.take()
                yield encode(
                    [{"skipped": skipped}] * bool(skipped) + [*map(documents.dump, envelopes)]
                )
    except WaypostError as error:
        yield encode([{"code": error.code, "message": str(error)}])
