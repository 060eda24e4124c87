"""A handler that fails for good: final errors, and what a requester is told."""

import pytest

import waypost
from tests.support.clients import PATIENCE, bodies, take
from tests.support.naming import unique
from tests.support.programs import Programs
from waypost import Queue

HANDLERS = """
import waypost

@waypost.message_driven("{name}", {options})
{async_}def handle(message):
    {await_}message.session.send("{name}.out", message.body)
    if message.body == "unparsable":
        message.body_as(dict)
    if message.body == "unknown":
        raise KeyError("sku")
    if message.body == "always" or (message.body == "once" and not message.redelivered):
        raise OSError("disk")
    if message.body.startswith("reject"):
        {await_}message.reject("not for us")
    return None if message.body == "reject" else f"try {{message.delivery_count}}"
"""


@pytest.fixture(scope="module", params=["sync", "aio"])
def start(request, server, tmp_path_factory):
    """Starts a worker on a new queue that allows three deliveries, and gives the queue."""
    programs = Programs(server, tmp_path_factory.mktemp("worker"))
    async_, await_ = ("async ", "await ") if request.param == "aio" else ("", "")

    def start(options=""):
        name = server.queue(unique("w"), max_deliveries=3, redelivery_delay_ms=1)
        server.queue(f"{name}.out")
        source = HANDLERS.format(name=name, options=options, async_=async_, await_=await_)
        (programs.folder / f"{name}.py").write_text(source)
        programs.start("-m", "waypost.cli", "worker", name).wait_for("is listening")
        return Queue(name)

    yield start
    programs.close()


@pytest.fixture(scope="module")
def requests(start):
    return start()


def dead_letters(session, queue, count):
    """The body, number of deliveries and class of error of each."""
    with session.consumer(Queue(f"DLQ.{queue.name}")) as consumer:
        return [
            (
                each.body,
                each.properties["JMS_WaypostDeliveries"],
                each.properties["JMS_WaypostReason"].partition(":")[0],
            )
            for each in take(consumer, count)
        ]


def test_a_message_that_cannot_be_parsed_is_tried_once(start, session):
    queue = start()
    session.send(queue, "unparsable")
    assert session.request(queue, "fine", timeout=PATIENCE).body == "try 1"
    assert dead_letters(session, queue, 1) == [("unparsable", 1, "MessageFormat")]
    assert bodies(session.browse(f"{queue.name}.out")) == ["fine"]


def test_a_handler_names_its_own_final_errors(start, session):
    queue = start("final_errors=[LookupError]")
    session.send_batch(queue, ["unknown", "unparsable", "always"])
    assert dead_letters(session, queue, 3) == [
        ("unknown", 1, "KeyError"),
        ("unparsable", 1, "MessageFormat"),
        ("always", 3, "OSError"),
    ]
    assert bodies(session.browse(f"{queue.name}.out")) == []


@pytest.mark.parametrize("given", ["KeyError", KeyError(), [int], None])
def test_final_errors_must_be_exception_classes(given):
    with pytest.raises(waypost.IllegalArgument, match="exception classes"):
        waypost.message_driven("jms/orders", final_errors=given)


@pytest.mark.parametrize(
    ("body", "reason"), [("unparsable", "MessageFormat: A text body"), ("reject", "not for us")]
)
def test_a_request_that_is_given_up_at_once_gets_an_error_reply(requests, session, body, reason):
    with pytest.raises(waypost.JMSError, match=reason) as raised:
        session.request(requests, body, timeout=PATIENCE)
    assert raised.type is waypost.RequestFailed


def test_a_request_that_fails_its_last_delivery_gets_an_error_reply(requests, session):
    with pytest.raises(waypost.JMSError, match="OSError: disk") as raised:
        session.request(requests, "always", timeout=PATIENCE)
    assert raised.type is waypost.RequestFailed


def test_a_request_that_is_answered_after_all_gets_no_error_reply(requests, session):
    replies = session.temporary_queue()
    session.send_batch(requests, ["once", "reject and answer", "fine"], reply_to=replies)
    assert bodies(take(session.consumer(replies), 3)) == ["try 2", "try 1", "try 1"]


def test_only_a_temporary_reply_queue_gets_an_error_reply(server, requests, session):
    lasting, temporary = Queue(server.queue()), session.temporary_queue()
    session.send(requests, "reject", reply_to=lasting)
    request = session.send(requests, "reject", reply_to=temporary)
    reply = take(session.consumer(temporary))
    assert (reply.correlation_id, reply.body) == (request.id, None)
    assert reply.properties == {"WaypostError": "not for us"}
    assert bodies(session.browse(lasting)) == []


def test_a_requester_that_has_left_does_not_stop_the_worker(requests, session):
    gone = session.temporary_queue()
    session.delete_temporary(gone)
    session.send(requests, "unparsable", reply_to=gone)
    assert session.request(requests, "fine", timeout=PATIENCE).body == "try 1"


def test_the_command_line_reports_a_failed_request(server, requests):
    ended = server.cli("send", requests.name, "reject", "--request", PATIENCE, check=False)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "not for us" in ended.stderr
