"""What the clients restore and repeat after a lost socket, and what they report."""

import asyncio
import random
import socket
import time

import pytest

import waypost
from tests.support.clients import PATIENCE, Inbox, bodies, drain, in_thread, send_all, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, aio


@pytest.mark.parametrize("lost", ["up", "down"])
def test_unconfirmed_sends_are_repeated_without_duplicates(every_client, queue, lost):
    """EXT-23, QUEUE-5"""
    proxy, observer = every_client.proxy(), every_client.session()
    session = every_client.session(via=proxy, heartbeat=60)
    session.send(queue, "a")
    proxy.swallow(lost)
    futures = [session.send_async(queue, body) for body in "bcd"]
    assert proxy.swallowed.wait(PATIENCE)
    proxy.cut()
    session.send(queue, "e")
    assert [future.result(PATIENCE).body for future in futures] == list("bcd")
    assert bodies(observer.browse(queue)) == list("abcde")


def test_a_repeated_send_gets_its_first_refusal(server, client, session):
    """EXT-23"""
    queue, proxy = Queue(server.queue(max_depth=1, when_full="fail")), client.proxy()
    sender = client.session(via=proxy, heartbeat=60)
    sender.send(queue, "fills it")
    proxy.swallow("down")
    refused = sender.send_async(queue, "refused")
    assert proxy.swallowed.wait(PATIENCE)
    assert drain(session.consumer(queue)) == ["fills it"]
    proxy.cut()
    assert isinstance(refused.exception(PATIENCE), waypost.ResourceAllocation)


def test_what_the_connection_owned_is_restored(client, session, queue, topic):
    proxy, errors, heard = client.proxy(), Inbox(), Inbox()
    connection = client.connect(via=proxy, client_id=unique("c"), on_error=errors.put)
    own = connection.session()
    temporary = own.temporary_queue()
    consumers = [own.consumer(topic, subscription="s"), own.consumer(temporary)]
    connection.session().consumer(queue).listen(heard.put)
    proxy.swallow("up", "down")  # the server still believes in the old socket
    proxy.cut()
    missed = errors.take()
    assert isinstance(missed, waypost.MessagesMissed)
    assert temporary.name in str(missed)
    for destination in (topic, temporary, queue):
        session.send(destination, destination.kind)
    assert bodies([*map(take, consumers), heard.take()]) == ["topic", "temp-queue", "queue"]
    with pytest.raises(waypost.InvalidClientID):
        client.connect(client_id=connection.client_id)


def test_a_gap_in_a_topic_is_reported_and_replay_is_not_repeated(server, client, session):
    topic, proxy, errors = waypost.Topic(server.topic(retain_count=9)), client.proxy(), Inbox()
    session.send(topic, "history")
    consumer = client.session(via=proxy, on_error=errors.put, heartbeat=1).consumer(
        topic.name, replay=True
    )
    take(consumer)
    proxy.cut()
    assert consumer.receive(timeout=0) is None
    assert isinstance(errors.take(), waypost.MessagesMissed)
    session.send(topic, "live")
    assert take(consumer).body == "live"


def test_a_consumer_that_cannot_be_restored_says_why(server, client):
    name, proxy = server.queue(), client.proxy()
    consumer = client.session(via=proxy).consumer(name)
    proxy.refusing = True
    proxy.cut()
    server.api("DELETE", f"queues/{name}")
    proxy.refusing = False
    with pytest.raises(waypost.InvalidDestination, match="not restored"):
        consumer.receive(timeout=PATIENCE)


def test_acknowledging_tells_of_messages_that_went_back(client, session, queue):
    """ACK-2, ACK-14"""
    proxy = client.proxy()
    consumer = client.session("client", via=proxy).consumer(queue, prefetch=0)
    send_all(session, queue, "ab")
    take(consumer, 2)
    proxy.cut()
    again = take(consumer)
    with pytest.raises(waypost.IllegalState, match="1 earlier"):
        again.acknowledge()
    assert take(session.consumer(queue)).body == "b"


def test_endpoints_are_tried_in_turn(client, queue):
    dead, first, second = client.proxy(), client.proxy(), client.proxy()
    dead.refusing = True
    endpoints = [client.endpoint(each.port) for each in (dead, first, second)]
    connection = client.connect(endpoints=endpoints)
    assert connection.endpoint == endpoints[1]
    first.refusing = True
    first.cut()
    connection.session().send(queue, "x")
    assert connection.endpoint == endpoints[2]
    with pytest.raises(waypost.ConnectionLost, match=f"{dead.port}.*{first.port}"):
        client.connect(endpoints=endpoints[:2])


def test_a_silent_server_is_given_up_on(client, queue):
    proxy = client.proxy()
    session = client.session(via=proxy, heartbeat=0.1)
    proxy.swallow("up", "down")
    session.send(queue, "x")
    assert (proxy.accepted >= 2, bodies(session.browse(queue))) == (True, ["x"])


def test_a_server_that_never_answers_or_speaks_another_protocol(server, client):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        endpoint = client.endpoint(mute.getsockname()[1])
        with pytest.raises(waypost.ConnectionLost, match=r"no answer|timed out"):
            client.connect(endpoints=[endpoint], connect_timeout=0.1)
    with pytest.raises(waypost.ConnectionLost):
        client.connect(endpoints=[client.endpoint(server.stomp_port)], connect_timeout=0.3)


def test_close_does_not_wait_for_a_reconnect(client, queue):
    proxy = client.proxy()
    connection = client.connect(via=proxy, reconnect_timeout=3600)
    receiving = in_thread(connection.session().consumer(queue).receive)
    proxy.refusing = True
    proxy.cut()
    wait_until(lambda: connection.endpoint is None)
    connection.close()
    assert receiving.result(PATIENCE) is None


HEARTBEAT = 0.2


def test_a_listener_that_blocks_for_ten_heartbeats(sync_client, queue):
    """ACK-14"""
    proxy, done = sync_client.proxy(), Inbox()
    session = sync_client.session("client", via=proxy, heartbeat=HEARTBEAT)

    def slow(message):
        time.sleep(10 * HEARTBEAT)
        done.put(message.acknowledge() or message.delivery_count)

    session.send(queue, "x")
    session.consumer(queue).listen(slow)
    assert (done.take(), proxy.accepted) == (1, 1)


def aio_factory(server, port=None):
    endpoint = f"tcp://127.0.0.1:{port or server.openwire_port}"
    return aio.ConnectionFactory(endpoint, user=server.user, password=server.password)


def test_a_listener_that_blocks_the_whole_event_loop(server, sync_client, queue):
    proxy = sync_client.proxy()

    async def main():
        done = asyncio.Queue()

        async def slow(message):
            time.sleep(10 * HEARTBEAT)
            await message.acknowledge()
            done.put_nowait(message.delivery_count)

        async with aio_factory(server, proxy.port).connect(heartbeat=HEARTBEAT) as connection:
            session = connection.session("client")
            await session.send(queue, "x")
            (await session.consumer(queue)).listen(slow)
            return await asyncio.wait_for(done.get(), PATIENCE)

    assert (asyncio.run(main()), proxy.accepted) == (1, 1)


@pytest.mark.parametrize("prefetch", [0, 20])
def test_cancelled_receives_strand_nothing(server, queue, prefetch):
    chance = random.Random(7)

    async def main():
        async with aio_factory(server).connect() as connection:
            sender = connection.session()
            consumer = await connection.session().consumer(queue, prefetch=prefetch)
            receives = []
            for number in range(500):
                receives.append(asyncio.create_task(consumer.receive()))
                await sender.send_async(queue, [number])
                asyncio.get_running_loop().call_later(chance.random() / 200, receives[-1].cancel)
                await asyncio.sleep(chance.random() / 2000)
            await sender.close()
            await asyncio.wait(receives)
            got = [task.result() for task in receives if not task.cancelled()]
            # With no prefetch nothing may be left in this consumer, so another gets the rest.
            rest = consumer if prefetch else await connection.session().consumer(queue)
            while len(got) < 500:
                got.append(await asyncio.wait_for(rest.receive(), PATIENCE))
            assert await rest.receive(timeout=0) is None
            return got

    got = asyncio.run(main())
    assert sorted(message.body[0] for message in got) == list(range(500))
    assert not any(message.redelivered for message in got)
