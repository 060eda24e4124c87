"""REST: send, receive under a lease, and ask for a reply."""

from functools import partial
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from messaging.api import inputs, outputs
from messaging.api.outputs import answer, schema
from messaging.api.views import ExchangeView
from messaging.hosting import runtime
from messaging.model import limits
from messaging.model.logins import Hello
from messaging.operations import documents
from messaging.operations.documents import Document
from messaging.operations.exchange import sending
from registry import auth
from registry.api.views import json_answer, options_in
from waypost.envelope import JSON, Envelope
from waypost.errors import IllegalArgument, MessageFormat
from waypost.model.destinations import Name, parse_destination
from waypost.wire.frames import ConsumerSpec

_tagged = extend_schema(tags=["messages"])
_ANY_BODY = {
    "text/plain": OpenApiTypes.STR,
    JSON: OpenApiTypes.ANY,
    "application/octet-stream": OpenApiTypes.BINARY,
}
_PROPERTY = "property."
# What curl and browsers say when they are not told what the body is.
_UNSTATED = ("", "application/x-www-form-urlencoded", "text/plain")


class Batch(msgspec.Struct, forbid_unknown_fields=True):
    messages: list[Document] = []
    acknowledge: list[str] = []


def _batch_schema() -> dict[str, Any]:
    """A `Document` may lack a destination, but not in a batch."""
    batch = schema(Batch)
    message = batch["properties"]["messages"]["items"]
    destination = {"type": "string", "minLength": 1}
    message["properties"] = outputs.message_fields() | {"destination": destination}
    message["required"] = ["destination"]
    return batch


def _body(request: HttpRequest, body_type: str | None) -> dict[str, Any]:
    """The fields of a message that the request's own body gives."""
    data, media = request.body, request.content_type or ""
    is_text = media in _UNSTATED or media.startswith("text/") or media.endswith(("+xml", "/xml"))
    body_type = body_type or ("object" if media == JSON else "text" if is_text else "bytes")
    stated = None if media in (*_UNSTATED, "application/octet-stream") else media
    try:
        if body_type in ("map", "stream"):
            return {"body_type": body_type, "body": msgspec.json.decode(data)}
        if body_type == "text":
            data = data.decode((request.content_params or {}).get("charset", "utf-8")).encode()
        elif body_type == "object" and (stated := stated or JSON) == JSON:
            data = data.removeprefix(b"\xef\xbb\xbf")
            msgspec.json.decode(data)
        elif body_type == "none" and data:
            raise ValueError("a message of type none has no body")
    except (ValueError, LookupError, msgspec.DecodeError) as error:
        raise MessageFormat(
            f"The body cannot be sent as {body_type}: {error}. To send it as it is, add "
            "body_type=bytes."
        ) from None
    exact = None if body_type == "none" else data
    return {"body_type": body_type, "body_base64": exact, "content_type": stated}


class _Sender(ExchangeView):
    def compose(self, name: str, form: type[inputs.Send]) -> tuple[Envelope, float]:
        query = self.given()
        strings = {
            k.removeprefix(_PROPERTY): query.pop(k) for k in list(query) if k.startswith(_PROPERTY)
        }
        options = options_in(form, query)
        destination, timeout = inputs.destination(name, options), options.pop("timeout", 0)
        sending.check_names(self.caller, [destination])
        options |= _body(self.request._request, options.get("body_type"))
        document = documents.convert(options)
        document.properties = document.properties | strings
        return documents.compose(document, destination), timeout


@_tagged
class SendView(_Sender):
    @extend_schema(
        parameters=[inputs.Send], request=_ANY_BODY, responses={201: schema(outputs.Sent)}
    )
    async def post(self, request: Request, name: str) -> HttpResponse:
        """Send the request's body as one message. It is on disk when the answer comes."""
        envelope, _ = await self.work(partial(self.compose, name, inputs.Send))
        await runtime.ask(sending.commit(self.caller, [envelope]))
        return json_answer(outputs.Sent(envelope.id), 201)


@_tagged
class RequestView(_Sender):
    @extend_schema(parameters=[inputs.Ask], request=_ANY_BODY, responses={200: outputs.REPLY})
    async def post(self, request: Request, name: str) -> Response:
        """Send as `send` does, and answer with the reply; 408 if none comes in time."""
        envelope, timeout = await self.work(partial(self.compose, name, inputs.Ask))
        by, hello = self.caller.principal, Hello("rest", self.caller.peer)
        reply = await runtime.ask(lambda admin: admin.calls.request(by, hello, envelope, timeout))
        return Response(documents.dump(reply))


@_tagged
class BatchView(ExchangeView):
    @extend_schema(
        operation_id="send_batch",
        request={JSON: _batch_schema()},
        responses={201: schema(outputs.SentAll)},
    )
    async def post(self, request: Request) -> Response:
        """A transaction: send messages and acknowledge leases, all or nothing.

        Each message has a `destination`: a bound name, or such as `queue://orders`.
        """
        envelopes, receipts = await self.work(self._compose)
        await runtime.ask(sending.commit(self.caller, envelopes, receipts))
        return answer(outputs.SentAll([envelope.id for envelope in envelopes]), 201)

    def _compose(self) -> tuple[list[Envelope], list[str]]:
        try:
            batch = msgspec.json.decode(self.request.body, type=Batch)
        except (msgspec.DecodeError, ValueError) as error:
            raise IllegalArgument(f"This is not a batch of messages: {error}") from None
        if not all(each.destination for each in batch.messages):
            raise IllegalArgument("Each message needs a destination.")
        if len(batch.messages) + len(batch.acknowledge) > limits.TRANSACTION_MESSAGES:
            raise IllegalArgument(f"A batch may hold {limits.TRANSACTION_MESSAGES} messages.")
        envelopes = [
            documents.compose(each, parse_destination(each.destination or "", Name))
            for each in batch.messages
        ]
        sending.check_names(self.caller, (each.destination for each in envelopes))
        return envelopes, batch.acknowledge


@_tagged
class ReceiveView(ExchangeView):
    @extend_schema(
        parameters=[inputs.Receive],
        request=inputs.Receive,
        responses={200: outputs.LEASED, 204: None},
    )
    async def post(self, request: Request, name: str) -> Response:
        """Take one message under a lease, or answer 204. Settle it by its `receipt`."""
        options = self.options_of(inputs.Receive)
        destination, named = inputs.destination(name, options), options["subscription"] or None
        sending.check_names(self.caller, [destination])
        spec = ConsumerSpec(
            destination,
            options["selector"] or None,
            named,
            durable=bool(named),
            shared=options.get("shared", bool(named) and not options["client_id"]),
            no_local=options["no_local"],
            replay=options["replay"],
        )
        sending.check_receivable(self.caller, spec)
        by = self.caller.principal
        hello = Hello("rest", auth.peer_of(request), client_id=options["client_id"] or None)
        wait_ms, lease_ms = int(options["wait"] * 1000), int(options["lease"] * 1000)
        leased = await runtime.ask(
            lambda admin: admin.calls.receive(by, hello, spec, wait_ms=wait_ms, lease_ms=lease_ms)
        )
        if leased is None:
            return Response(status=204)
        lease = {"receipt": leased.receipt, "lease_until_ms": leased.until_ms}
        return Response(
            documents.dump(leased.envelope) | lease | {"deliveries": leased.delivery_count}
        )


@_tagged
class AcknowledgeView(ExchangeView):
    @extend_schema(request=None, responses={204: None})
    async def post(self, request: Request, receipt: str) -> Response:
        """The message is handled. 409 if the lease has ended."""
        by = self.caller.principal
        await runtime.ask(lambda admin: admin.leases.acknowledge(by, receipt))
        return Response(status=204)


@_tagged
class RenewView(ExchangeView):
    @extend_schema(
        parameters=[inputs.Renew], request=inputs.Renew, responses={200: schema(outputs.Lease)}
    )
    async def post(self, request: Request, receipt: str) -> Response:
        """Hold the message for `lease` seconds from now."""
        by, lease_ms = self.caller.principal, int(self.options_of(inputs.Renew)["lease"] * 1000)
        return answer(
            outputs.Lease(
                await runtime.ask(lambda admin: admin.leases.renew(by, receipt, lease_ms))
            )
        )


@_tagged
class NackView(ExchangeView):
    @extend_schema(parameters=[inputs.Nack], request=inputs.Nack, responses={204: None})
    async def post(self, request: Request, receipt: str) -> Response:
        """Return the message. It counts as a failed delivery."""
        by, options = self.caller.principal, self.options_of(inputs.Nack)
        delay_ms = int(options["delay"] * 1000) if "delay" in options else None
        await runtime.ask(
            lambda admin: admin.leases.nack(by, receipt, options["reason"] or None, delay_ms)
        )
        return Response(status=204)


@_tagged
class RejectView(ExchangeView):
    @extend_schema(parameters=[inputs.Reject], request=inputs.Reject, responses={204: None})
    async def post(self, request: Request, receipt: str) -> Response:
        """Move the message to the dead-letter queue at once."""
        by, reason = self.caller.principal, self.options_of(inputs.Reject)["reason"] or None
        await runtime.ask(lambda admin: admin.leases.reject(by, receipt, reason))
        return Response(status=204)
