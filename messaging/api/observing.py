"""REST: figures, connections, subscriptions, health, XA branches and Prometheus metrics."""

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from rest_framework.request import Request
from rest_framework.response import Response

from messaging.api import inputs, outputs
from messaging.api.outputs import ConnectionState, ConsumerState, answer, schema
from messaging.api.views import MessagingView
from messaging.operations import backlogs, prometheus
from messaging.operations.observe import broker, diagnosis, figures, series, storage
from messaging.operations.repair import deletions

_tagged = extend_schema(tags=["broker"])


@_tagged
class StatusesView(MessagingView):
    @extend_schema(
        operation_id="status_list",
        parameters=[inputs.Listing],
        responses={200: schema(list[outputs.Status])},
    )
    def get(self, request: Request) -> Response:
        """The figures of every destination that the caller may see."""
        listed = figures.listed(self.caller, **self.query(inputs.Listing))
        return Response(list(map(outputs.status, figures.read(list(listed), at_once=True))))


@_tagged
class StatusView(MessagingView):
    @extend_schema(parameters=[inputs.Address], responses={200: schema(outputs.FullStatus)})
    def get(self, request: Request, name: str) -> Response:
        """One destination's figures and consumers, and why it is stuck if it is."""
        backlog = self.backlog(name, self.query(inputs.Address))
        (found,) = figures.read([backlog])
        readers = [ConsumerState.of_consumer(each) for each in broker.consumers(backlog)]
        stuck = diagnosis.diagnose(self.caller, found)
        going = found.depth if backlog.kind != "topic" else deletions.depth_of(backlog.definition)
        more = {"stuck": stuck, "deletion_takes": going, "readers": readers}
        return answer(outputs.status(found) | more)


@_tagged
class SeriesView(MessagingView):
    @extend_schema(parameters=[inputs.Span], responses={200: schema(series.Series)})
    def get(self, request: Request, name: str) -> Response:
        """Depth, rates, the oldest message's age, and waiting and handling times, over time."""
        options = self.query(inputs.Span)
        return answer(series.read(self.backlog(name, options).key, options["span"]))


@_tagged
class ConnectionsView(MessagingView):
    @extend_schema(responses={200: schema(list[ConnectionState])})
    def get(self, request: Request) -> Response:
        """The open connections on all nodes, with their consumers."""
        return answer(
            [
                ConnectionState(
                    c.id, c.user, c.peer, c.protocol, c.client_id, c.node, c.since_ms,
                    [ConsumerState.of_consumer(each) for each in consumers],
                )
                for c, consumers in broker.connections(self.caller)
            ]
        )  # fmt: skip


@_tagged
class ConnectionView(MessagingView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request, connection: str) -> Response:
        """Close a connection. What it held is redelivered."""
        broker.close_connection(self.caller, connection)
        return Response(status=204)


@_tagged
class SubscriptionsView(MessagingView):
    @extend_schema(responses={200: schema(list[outputs.SubscriptionState])})
    def get(self, request: Request) -> Response:
        """The subscriptions, with their backlogs. Other routes take `id` with kind=subscription."""
        return Response(
            [
                outputs.status(found)
                | {"id": entry.id, "topic": found.backlog.definition.name}
                | {"selector": entry.selector, "durable": entry.durable, "shared": entry.shared}
                | {"set_aside": found.backlog.is_set_aside}
                for found in figures.read(backlogs.subscriptions(self.caller), at_once=True)
                if (entry := found.backlog.subscription)
            ]
        )


@_tagged
class SubscriptionView(MessagingView):
    @extend_schema(parameters=[inputs.Deletion], responses={204: None})
    def delete(self, request: Request, subscription: str) -> Response:
        """Delete a subscription that has no consumer, and its backlog. Its job can be undone."""
        backlog, most = backlogs.by_key(self.caller, subscription), self.query(inputs.Deletion)
        deletions.delete_subscription(self.caller, backlog, most.get("messages"))
        return Response(status=204)


@_tagged
class HealthView(MessagingView):
    @extend_schema(responses={200: schema(broker.Health)})
    def get(self, request: Request) -> Response:
        """The nodes, and the state of storage."""
        return answer(broker.health(self.caller))


@_tagged
class DamagedSegmentView(MessagingView):
    @extend_schema(responses={200: schema(outputs.GivenUp)})
    def delete(self, request: Request, segment: str) -> Response:
        """Delete for good the messages that cannot be read from a segment of the spool."""
        return answer(outputs.GivenUp(storage.give_up(self.caller, segment)))


@_tagged
class BranchesView(MessagingView):
    @extend_schema(responses={200: schema(list[broker.Branch])})
    def get(self, request: Request) -> Response:
        """The XA branches in doubt, and those that an operator has settled."""
        return answer(broker.branches(self.caller))


@_tagged
class BranchView(MessagingView):
    commit = True

    @extend_schema(request=None, responses={204: None})
    def post(self, request: Request, xid: str) -> Response:
        """Settle a branch in doubt, in the transaction manager's place."""
        broker.settle_branch(self.caller, xid, commit=self.commit)
        return Response(status=204)


@_tagged
class MetricsView(MessagingView):
    @extend_schema(responses={(200, "text/plain"): OpenApiTypes.STR})
    def get(self, request: Request) -> HttpResponse:
        """For Prometheus to scrape, with a token."""
        return HttpResponse(prometheus.render(self.caller), content_type=CONTENT_TYPE_PLAIN_0_0_4)
