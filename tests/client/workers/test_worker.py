"""`waypost worker`, as a process of its own."""

import signal
import string

import pytest

from tests.support.clients import PATIENCE, bodies, drain, send_all, take
from tests.support.naming import unique
from tests.support.programs import Programs
from tests.support.waiting import wait_until
from waypost import Queue, Topic

# With `aio`, each handler is a coroutine function and each call that may wait is awaited.
HANDLERS = """
import asyncio, os, pathlib, threading, time
import waypost
sleep = $sleep

class Unprintable(Exception):
    def __str__(self):
        return 404

class Unreadable(dict):
    def items(self):
        raise RuntimeError("not loaded")
    __iter__ = keys = values = items

@waypost.message_driven("$p.container", selector="skip IS NULL")
$async def container(message):
    $await message.session.send("$p.out", f"{message.body} {message.delivery_count}")
    if message.body == "raise":
        raise KeyError("sku")
    if message.body == "unprintable":
        raise Unprintable
    if message.body == "unreadable":
        return Unreadable(a=1)
    if message.body == "forward":
        $await message.session.send("$p.out", message)
    if message.body == "ask":
        message.session.set_rollback_only("asked to")
    if message.body == "commit":
        $await message.session.commit()
    return object() if message.body == "bad answer" else f"re: {message.body}"

@waypost.message_driven("$p.self", transaction="self")
$async def own(message):
    $await message.session.send("$p.out", message.body)
    if message.body == "commit":
        $await message.session.commit()

@waypost.message_driven("$p.groups", concurrency=3)
$async def grouped(message):
    $await sleep(0.002 * (message.body[1] % 3))
    $await message.session.send("$p.out", [*message.body, id(message.session)])

@waypost.message_driven("$p.topic", concurrency=2)
$async def subscriber(message):
    $await message.session.send("$p.out", message.body)

@waypost.message_driven("$p.slow", concurrency=$slow, prefetch=5)
$async def slow(message):
    print("began " + str(message.body), flush=True)  # in one write, amid the log's lines
    if message.body == "poison":
        $await sleep(0.05)
        os._exit(9)
    while message.body == "gated" and not pathlib.Path("open").exists():
        $await sleep(0.01)
    $await sleep(0.2 if message.body == "innocent" else 0)
    $await message.session.send("$p.out", message.body)
"""


class Deployment:
    """The handlers above, with destinations of their own."""

    def __init__(self, server, programs, kind, slow=1):
        self.prefix, self._programs = unique("w"), programs
        for name in ("container", "self", "groups", "slow", "out"):
            settings = {"max_deliveries": 2, "redelivery_delay_ms": 1}
            setattr(self, name, Queue(server.queue(f"{self.prefix}.{name}", **settings)))
        self.topic = Topic(server.topic(f"{self.prefix}.topic"))
        words = {"async": "async ", "await": "await ", "sleep": "asyncio.sleep"}
        if kind == "sync":
            words = {"async": "", "await": "", "sleep": "time.sleep"}
        template = string.Template(
            HANDLERS.replace("$async ", "${async}").replace("$await ", "${await}")
        )
        source = template.substitute(words, p=self.prefix, slow=slow)
        (programs.folder / f"{self.prefix}.py").write_text(source)

    def start(self):
        return self._programs.start("-m", "waypost.cli", "worker", self.prefix)


@pytest.fixture(scope="module", params=["sync", "aio"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def app(server, tmp_path_factory, kind):
    programs = Programs(server, tmp_path_factory.mktemp("worker"))
    try:
        deployment = Deployment(server, programs, kind)
        deployment.start().wait_for("is listening", 5)
        yield deployment
    finally:
        programs.close()


def dead_reasons(session, queue, count):
    with session.consumer(Queue(f"DLQ.{queue.name}")) as consumer:
        return {each.body: each.properties["JMS_WaypostReason"] for each in take(consumer, count)}


def test_the_container_commits_or_rolls_back_with_the_reason(app, session):
    session.send(app.container, "unselected", properties={"skip": True})
    send_all(session, app.container, ["raise", "ask", "commit"])
    session.send(app.container, "bad answer", reply_to=app.out)
    session.send(app.container, "fine")
    out = session.consumer(app.out)
    assert (take(out).body, drain(out)) == ("fine 1", [])
    reasons = dead_reasons(session, app.container, 4)
    assert (reasons["raise"], reasons["ask"]) == ("KeyError: 'sku'", "asked to")
    assert reasons["commit"].startswith("TransactionInProgress")
    assert reasons["bad answer"].startswith("MessageFormat")
    assert bodies(session.browse(app.container)) == ["unselected"]


def test_a_returned_value_answers_and_trace_context_travels(app, session):
    trace = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "k=v"}
    reply = session.request(app.container, "hello", properties=trace | {"other": 1})
    assert (reply.body, reply.properties) == ("re: hello", trace)
    session.send(app.container, "untraced")
    assert [each.properties for each in take(session.consumer(app.out), 2)] == [trace, {}]


def test_an_odd_failure_is_not_committed_with_the_next_message(app, session):
    session.send(app.container, "unprintable")
    session.send(app.container, "unreadable", reply_to=app.out)
    session.send(app.container, "fine")
    out = session.consumer(app.out)
    assert (take(out).body, drain(out)) == ("fine 1", [])
    reasons = dead_reasons(session, app.container, 2)
    assert reasons == {"unprintable": "Unprintable", "unreadable": "RuntimeError: not loaded"}


def test_a_request_that_was_sent_on_is_still_answered(app, session):
    """MSG-1, MSG-17: sending a message gives it a new id."""
    assert session.request(app.container, "forward", timeout=PATIENCE).body == "re: forward"
    assert bodies(take(session.consumer(app.out), 2)) == ["forward 1", "forward"]


def test_handlers_cannot_share_a_client_id(server, programs):
    """TOPIC-11"""
    factory, queue = unique("f"), server.queue()
    server.factory(factory, client_id=factory)
    declare = f"waypost.message_driven({queue!r}, factory={factory!r})"
    (programs.folder / "app.py").write_text(f"import waypost; {declare}(print); {declare}(repr)")
    worker = programs.start("-m", "waypost.cli", "worker", "app.py")
    assert worker.status() == 2
    assert "cannot share the client id" in worker.log()


def test_a_requester_that_has_left_does_not_fail_the_message(app, session):
    gone = session.temporary_queue()
    session.delete_temporary(gone)
    session.send(app.container, "late", reply_to=gone)
    assert take(session.consumer(app.out)).body == "late 1"


def test_a_self_managed_handler_commits_or_is_rolled_back(app, session):
    send_all(session, app.self, ["forget", "commit"])
    assert take(session.consumer(app.out)).body == "commit"
    assert "without committing" in dead_reasons(session, app.self, 1)["forget"]


def test_groups_keep_their_order_under_concurrency(app, session):
    for number in range(15):
        for group in "abcd":
            session.send_async(app.groups, [group, number], group=group)
    handled = bodies(take(session.consumer(app.out), 60))
    for group in "abcd":
        assert [number for each, number, _ in handled if each == group] == list(range(15))
    assert len({handler for _, _, handler in handled}) > 1


def test_concurrent_sessions_share_one_copy_of_a_topic(app, session):
    send_all(session, app.topic, "abcd")
    assert sorted(bodies(take(session.consumer(app.out), 4))) == list("abcd")


def test_sigterm_finishes_running_handlers_and_returns_the_rest(server, programs, session, kind):
    app = Deployment(server, programs, kind)
    send_all(session, app.slow, ["gated", "a", "b"])
    worker = app.start()
    worker.wait_for("began gated")
    worker.process.send_signal(signal.SIGTERM)
    worker.wait_for("Stopping")
    (programs.folder / "open").touch()
    assert worker.status() == 0, worker.log()
    assert bodies(session.browse(app.out)) == ["gated"]
    returned = take(session.consumer(app.slow), 2)
    assert [(each.body, each.delivery_count) for each in returned] == [("a", 1), ("b", 1)]


def test_a_handler_that_kills_the_process_costs_only_its_own_message(server, programs, session):
    """ACK-13: the innocent one is slower, so it is at work whenever the process dies."""
    app = Deployment(server, programs, "sync", slow=2)
    send_all(session, app.slow, ["poison", "innocent", "a", "b"])
    worker, dead = app.start(), session.consumer(Queue(f"DLQ.{app.slow.name}"))

    def settled():
        if worker.process.poll() is not None:
            worker.start()
        return len(list(session.browse(app.out))) == 3 and dead.receive(timeout=0)

    assert wait_until(settled, 3 * PATIENCE, message=worker.log).body == "poison"
    assert sorted(bodies(session.browse(app.out))) == ["a", "b", "innocent"]


@pytest.mark.parametrize(
    ("source", "status", "complaint"),
    [
        (None, 2, "no module 'app'"),
        ("", 2, "message_driven"),
        ("import waypost; waypost.message_driven('nothing/here')(print)", 3, "nothing"),
    ],
)
def test_mistakes_end_it_with_one_line(programs, source, status, complaint):
    if source is not None:
        (programs.folder / "app.py").write_text(source)
    worker = programs.start("-m", "waypost.cli", "worker", "app.py")
    assert worker.status() == status
    (line,) = worker.log().splitlines()
    assert complaint in line


CELERY_APP = """
import os, celery, waypost
app = celery.Celery(broker=os.environ["BROKER"])

@app.task(name="shop.charge", bind=True)
def charge(task, order):
    print(f"charged {order} {task.request.id} {task.request.waypost_properties}")

waypost.forward_to_celery(os.environ["QUEUE"], "shop.charge", app=app)
"""


def test_celery_gets_a_task_before_the_message_is_acknowledged(
    programs, make_redis, session, queue
):
    redis = make_redis()
    redis.kill()
    (programs.folder / "tasks.py").write_text(CELERY_APP)
    variables = {"BROKER": redis.url, "QUEUE": queue.name}
    sent = session.send(queue, {"id": 7}, properties={"region": "eu"})
    forwarder = programs.start("-m", "waypost.cli", "worker", "tasks", **variables)
    forwarder.wait_for("Celery's broker does not answer")
    forwarder.kill()
    wait_until(lambda: list(session.browse(queue)))
    redis.start()
    forwarder.start()
    options = ["--pool=solo", "--without-mingle", "--without-gossip"]
    celery = programs.start("-m", "celery", "-A", "tasks", "worker", *options, **variables)
    celery.wait_for(f"charged {{'id': 7}} {sent.id} {{'region': 'eu'}}")
    forwarder.process.terminate()
    assert (forwarder.status(), bodies(session.browse(queue))) == (0, [])
