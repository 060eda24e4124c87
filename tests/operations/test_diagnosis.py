"""The sentence on a stuck destination."""

import waypost
from tests.console.driving import connect, fill, status
from tests.support.waiting import wait_until


def stuck(server, name, code):
    def told():
        found = status(server, name)["stuck"]
        return found and found["code"] == code and found["sentence"]

    return wait_until(told, message=lambda: status(server, name), interval=0.1)


def test_an_empty_queue_is_not_stuck(server):
    assert status(server, server.queue())["stuck"] is None


def test_paused(server):
    """EXT-22"""
    queue = server.queue()
    server.api("POST", f"pause/{queue}")
    assert "paused" in stuck(server, queue, "paused")
    server.api("POST", f"resume/{queue}")
    assert status(server, queue)["stuck"] is None


def test_full_names_the_limit_and_the_cause_behind_it(server):
    queue = server.queue(max_depth=2)
    fill(server, queue, "ab")
    assert stuck(server, queue, "full") == (
        "It is full at 2 messages, so senders wait: no consumer is connected, and 2 messages are "
        "waiting."
    )


def test_no_selector_matches(server):
    queue = server.queue()
    fill(server, queue, "ab", properties={"region": "us"})
    with connect(server) as connection:
        connection.session().consumer(waypost.Queue(queue), selector="region = 'eu'")
        assert "region = 'eu'" in stuck(server, queue, "no_selector_matches")


def test_backing_off(server):
    """EXT-8"""
    queue = server.queue(redelivery_delay_ms=600_000, redelivery_max_delay_ms=600_000)
    fill(server, queue, "ab")
    with connect(server) as connection:
        session = connection.session(ack="transacted")
        consumer = session.consumer(waypost.Queue(queue))
        for _ in range(2):
            assert consumer.receive(timeout=20).body == "a"
            session.rollback()
        assert "resumes in 9 min" in stuck(server, queue, "backing_off")


def test_a_topic_names_the_subscription_that_lags(server):
    topic = server.topic()
    server.api("POST", f"receive/{topic}", subscription=f"{topic}-ledger")
    server.http.post(f"/api/v1/send/{topic}", content="event")
    assert stuck(server, topic, "no_consumer").startswith(f"In subscription {topic}-ledger, no")
