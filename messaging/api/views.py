"""What the message routes share."""

import time
from collections.abc import AsyncIterator, Generator
from functools import cached_property
from typing import Any

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from rest_framework import serializers

from messaging.operations import backlogs
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from registry import auth
from registry.api.views import LoopView, View, options_in
from waypost.errors import IllegalArgument

JSON_LINES = "application/x-ndjson"

_QUIET_SECONDS = 3.0


class MessagingView(View):
    @cached_property
    def caller(self) -> Caller:
        return Caller.of(self.request)

    def options_of(self, form: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        """The options of a POST, which may be in the query, in a JSON body, or in both."""
        body = self.request.data
        if not isinstance(body, dict):
            raise IllegalArgument("The body must be a JSON object.")
        return options_in(form, {**self.given(), **body})

    def backlog(self, name: str, options: dict[str, Any]) -> Backlog:
        return backlogs.find(self.caller, name, options.pop("kind"))


class ExchangeView(LoopView, MessagingView):
    @cached_property
    def caller(self) -> Caller:
        return Caller(self.principal, self.catalog, peer=auth.peer_of(self.request))


def streamed(pieces: Generator[bytes, None, None], file_name: str = "") -> StreamingHttpResponse:
    """JSON Lines, sent as they are made. Django would read a blocking iterator to its end first.

    Unless it is a file, a quiet stream gets blank lines, so that no proxy takes it for dead.
    """

    following = sync_to_async(lambda: next(pieces, None))

    async def pull() -> AsyncIterator[bytes]:
        sent_at = time.monotonic()
        try:
            while (piece := await following()) is not None:
                if piece or (not file_name and time.monotonic() - sent_at > _QUIET_SECONDS):
                    yield piece or b"\n"
                    sent_at = time.monotonic()
        finally:
            await sync_to_async(pieces.close)()

    response = StreamingHttpResponse(pull(), content_type=JSON_LINES)
    response["X-Accel-Buffering"] = "no"  # or nginx holds lines back until its buffer is full
    if file_name:
        response["Content-Disposition"] = str(content_disposition_header(True, file_name))
    return response
