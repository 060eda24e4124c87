"""Following one piece of work through several messages."""

import itertools
import json
import os

import pytest

import waypost
from tests.support.naming import unique
from tests.support.waiting import wait_until
from tests.timeline.tracing import ids, steps_when, trace


def causes(server, key):
    return {s["id"]: s["caused_by"] for s in trace(server, key)["steps"] if s["event"] == "sent"}


def test_transactions_link_a_chain_in_both_directions(server, connection, session):
    queues, working = [server.queue() for _ in range(3)], connection.session("transacted")
    chain = [session.send(queues[0], "x").id]
    bystander = session.send(queues[0], "y", priority=0).id
    siblings = []
    for source, target in itertools.pairwise(queues):
        with working.consumer(source, prefetch=0) as consumer:
            consumer.receive(20)
            chain.append(working.send(target, "x", priority=9).id)
            siblings.append(working.send(target, "z").id)
            working.commit()
    assert causes(server, chain[0]) == {
        chain[0]: [], chain[1]: [chain[0]], siblings[0]: [chain[0]], chain[2]: [chain[1]],
        siblings[1]: [chain[1]],
    }  # fmt: skip
    assert ids(server, chain[2]) == chain
    assert ids(server, bystander) == [bystander]

    # A link is not followed through a message that the user may not browse.
    ends = server.login(grants={queues[0]: ["browse"], queues[2]: ["browse"]})
    assert (ids(server, chain[0], ends), ids(server, chain[2], ends)) == (chain[:1], chain[2:])
    assert chain[1] not in json.dumps(trace(server, chain[2], ends))


def test_an_xa_branch_links_too(server, connection, session):
    source, target, branch = server.queue(), server.queue(), connection.session("xa")
    first, xid = session.send(source, "x").id, waypost.Xid(1, unique("x").encode(), b"")
    consumer = branch.consumer(source)
    branch.xa.start(xid)
    consumer.receive(20)
    second = branch.send(target, "y").id
    branch.xa.end(xid)
    branch.xa.prepare(xid)
    assert ids(server, second) == []
    branch.xa.commit(xid)
    steps = steps_when(server, second, "sent routed delivered acknowledged sent routed")
    assert (steps[4]["user"], steps[4]["peer"][:9], steps[4]["caused_by"]) == (
        "admin",
        "127.0.0.1",
        [first],
    )


@pytest.mark.parametrize("by", ["its id", "its correlation id"])
def test_a_reply_is_linked_to_its_request(server, connection, session, by):
    queue, replies, own = server.queue(), session.temporary_queue(), unique("c")
    options = {"correlation_id": own} if by != "its id" else {}
    request = session.send(queue, "?", reply_to=replies, **options)
    reply = session.reply(session.consumer(queue).receive(20), "!", **options)
    expected = {request.id: [], reply.id: [request.id]}
    assert causes(server, request.id) == causes(server, reply.id) == expected
    user = server.login(grants={queue: ["browse"]})
    assert (ids(server, request.id, user), ids(server, reply.id, user)) == (list(expected), [])


def test_a_reply_through_a_name_is_linked_too(server, session):
    queue, replies, own = server.queue(), server.queue(), unique("c")
    request = session.send(queue, "?", reply_to=waypost.Queue(replies), correlation_id=own)
    reply = session.send(replies, "!", correlation_id=own)
    expected = {request.id: [], reply.id: [request.id]}
    assert causes(server, request.id) == causes(server, reply.id) == expected


def test_a_reply_that_rest_has_returned_is_acknowledged(server, connection):
    queue, session = server.queue(), connection.session()
    session.consumer(queue).listen(lambda request: session.reply(request, "!"))
    reply = server.http.post(f"/api/v1/request/{queue}", content="?").json()
    last = lambda: [s for s in trace(server, reply["id"])["steps"] if s["id"] == reply["id"]][-1]  # noqa: E731
    wait_until(lambda: last()["event"] == "acknowledged", 20, last)


WORKER = """
import json, os, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
import waypost

provider = TracerProvider()
one_line = lambda span: "SPAN " + span.to_json(indent=None) + "\\n"
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=one_line)))
trace.set_tracer_provider(provider)
FIRST, SECOND, LAST = os.environ["QUEUES"].split()

@waypost.message_driven(FIRST)
def blocking(message):
    if message.delivery_count == 1:
        raise KeyError("not yet")
    with waypost.InitialContext() as names, names.lookup("ConnectionFactory").connect() as other:
        other.session().send_async(SECOND, "outside its transaction").result()

@waypost.message_driven(SECOND)
async def awaiting(message):
    await message.session.send_batch(LAST, ["a", "b"])
"""


def test_a_worker_links_its_sends_and_emits_spans(server, session, programs):
    first, second, last = queues = [server.queue() for _ in range(3)]
    (programs.folder / "traced.py").write_text(WORKER)
    trace_id, parent = (
        os.urandom(16).hex(),
        "00f067aa0ba902b7",
    )
    sent = session.send(first, "x", properties={"traceparent": f"00-{trace_id}-{parent}-01"})
    worker = programs.start(
        "-m", "waypost.cli", "worker", "traced", cwd=programs.folder, QUEUES=" ".join(queues)
    )
    worker.wait_for("SPAN ", 5)
    linked = wait_until(lambda: len(found := causes(server, sent.id)) == 4 and found)
    _, middle, *ends = linked
    assert [linked[each] for each in (middle, *ends)] == [[sent.id], [middle], [middle]]
    assert ids(server, trace_id) == list(linked)

    spans = [json.loads(line[5:]) for line in worker.log().splitlines() if line.startswith("SPAN ")]
    names = {span["context"]["span_id"]: span["name"] for span in spans} | {f"0x{parent}": "sender"}
    told = [
        (s["name"], s["kind"][9:], names[s["parent_id"]], s["status"]["status_code"]) for s in spans
    ]
    assert sorted(told) == sorted(
        [
            (f"process {first}", "CONSUMER", "sender", "ERROR"),
            (f"process {first}", "CONSUMER", "sender", "UNSET"),
            (f"send {second}", "PRODUCER", f"process {first}", "UNSET"),
            (f"process {second}", "CONSUMER", f"send {second}", "UNSET"),
            (f"send {last}", "PRODUCER", f"process {second}", "UNSET"),
        ]
    )
    assert {span["context"]["trace_id"] for span in spans} == {f"0x{trace_id}"}
    assert spans[0]["attributes"] == {
        "messaging.system": "waypost",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": first,
        "messaging.message.id": sent.id,
        "error.type": "KeyError",
    }


def test_a_receive_is_linked_to_its_send_and_a_refused_send_is_an_error(
    server, session, monkeypatch
):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    queue = server.queue(max_depth=2, when_full="fail")
    assert session.send(queue, "with no provider").properties == {}
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    session.send(queue, "x", priority=9)
    with pytest.raises(waypost.ResourceAllocation):
        session.send(queue, "one too many")
    session.consumer(queue).receive(20)
    sending, refused, receiving = exporter.get_finished_spans()
    assert (receiving.name, receiving.kind.name) == (f"receive {queue}", "CLIENT")
    assert [link.context.span_id for link in receiving.links] == [sending.context.span_id]
    assert (sending.status.is_ok, refused.status.is_ok) == (True, False)
