"""The TOPIC and TEMP rules."""

import pytest

import waypost
from tests.support.clients import bodies, drain, outcome_of, send_all, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Topic


def test_each_subscription_of_the_moment_gets_a_copy(connection, session, topic):
    """TOPIC-1"""
    session.send(topic, "dropped")
    plain, picky = session.consumer(topic), session.consumer(topic, selector="n = 2")
    careful = connection.session("client")
    recovering = careful.consumer(topic)
    session.send(topic, "delayed", delay=0.2, properties={"n": 1})
    late = session.consumer(topic)
    assert take(recovering).body == "delayed"
    careful.recover()
    assert take(recovering).redelivered
    assert not take(plain).redelivered
    session.send(topic, "two", properties={"n": 2})
    assert [drain(each) for each in (plain, picky, late)] == [["two"]] * 3


def test_a_plain_subscription_ends_with_its_consumer(session, topic):
    """TOPIC-2"""
    with session.consumer(topic, prefetch=0):
        session.send(topic, "backlog")
    session.send(topic, "between")
    assert drain(session.consumer(topic)) == []


def test_a_durable_subscription_collects_until_unsubscribed(client, session, topic):
    """TOPIC-3"""
    client_id = unique("c")
    with client.connect(client_id=client_id) as connection:
        connection.session().consumer(topic, subscription="s")
    send_all(session, topic, "ab")
    back = client.session(client_id=client_id)
    with back.consumer(topic, subscription="s") as consumer:
        assert drain(consumer) == ["a", "b"]
    back.unsubscribe("s")
    session.send(topic, "c")
    assert drain(back.consumer(topic, subscription="s")) == []


def test_an_unshared_durable_belongs_to_a_client_id_and_one_consumer(client, session, topic):
    """TOPIC-4"""
    with pytest.raises(waypost.IllegalState):
        session.consumer(topic, subscription="s")
    first, second = (client.session(client_id=unique("c")) for _ in range(2))
    consumers = [each.consumer(topic, subscription="s") for each in (first, second)]
    with pytest.raises(waypost.JMSError):
        first.consumer(topic, subscription="s")
    session.send(topic, "x")
    assert [drain(consumer) for consumer in consumers] == [["x"], ["x"]]


@pytest.mark.parametrize("durable", [True, False])
def test_a_shared_subscription_splits_its_messages(client, session, topic, durable):
    """TOPIC-5"""
    options = {"subscription": unique("s"), "shared": True, "durable": durable}
    one, two = (client.session().consumer(topic, **options) for _ in range(2))
    apart = client.session(client_id=unique("c")).consumer(topic, **options)
    send_all(session, topic, "abcd")
    assert sorted(bodies(take(one, 2) + take(two, 2))) == drain(apart) == list("abcd")
    one.close()
    session.send(topic, "e")
    assert drain(two) == ["e"]
    two.close()
    session.send(topic, "f")
    assert drain(session.consumer(topic, **options)) == (["f"] if durable else [])


@pytest.mark.parametrize("change", ["topic", "selector", "no_local"])
def test_reopening_differently_recreates_the_subscription(server, client, session, topic, change):
    """TOPIC-6"""
    subscriber = client.session(client_id=unique("c"))
    before = {"destination": topic, "subscription": "s", "selector": "1=1"}
    before["shared"] = change != "no_local"
    changes = {"topic": {"destination": Topic(server.topic())}, "selector": {"selector": "2=2"}}
    after = before | changes.get(change, {"no_local": True})
    with subscriber.consumer(prefetch=0, **before):
        session.send(topic, "old")
        with pytest.raises(waypost.JMSError):
            subscriber.consumer(**after)
    consumer = subscriber.consumer(**after)
    session.send(after["destination"], "new")
    assert drain(consumer) == ["new"]


def test_another_way_to_the_same_topic_keeps_the_backlog(server, session, topic):
    """TOPIC-6"""
    alias, options = unique("alias"), {"subscription": unique("s"), "shared": True}
    server.bind(alias, "topic", topic.name)
    session.consumer(topic, **options).close()
    for way in (topic.name, alias, topic):
        session.send(topic, str(way))
        with session.consumer(way, **options) as consumer:
            assert drain(consumer) == [str(way)]


def test_subscription_keys(client, topic):
    """TOPIC-7"""
    session = client.session(client_id=unique("c"))
    session.consumer(topic, subscription="unshared").close()
    session.consumer(topic, subscription="shared", shared=True).close()
    with pytest.raises(waypost.JMSError):
        session.consumer(topic, subscription="unshared", shared=True)
    with pytest.raises(waypost.JMSError):
        session.consumer(topic, subscription="shared")
    session.send(topic, "for the durable ones")
    assert drain(session.consumer(topic, subscription="shared", shared=True, durable=False)) == []
    assert drain(session.consumer(topic, subscription="unshared")) == ["for the durable ones"]


@pytest.mark.parametrize("persistent", [True, False])
def test_no_local_omits_the_connections_own_messages(client, connection, topic, persistent):
    """TOPIC-8"""
    consumer = connection.session().consumer(topic, no_local=True)
    connection.session().send(topic, "own", persistent=persistent)
    client.session().send(topic, "other", persistent=persistent)
    assert take(consumer).body == "other"
    with pytest.raises(waypost.JMSError):
        connection.session().consumer(topic, no_local=True, subscription=unique("s"), shared=True)


def test_a_durable_no_local_omits_all_sent_under_its_client_id(client, session, topic):
    """TOPIC-8"""
    client_id = unique("c")
    with client.connect(client_id=client_id) as connection:
        connection.session().consumer(topic, subscription="s", no_local=True)
    later = client.session(client_id=client_id)
    later.send(topic, "own")
    session.send(topic, "other")
    assert drain(later.consumer(topic, subscription="s", no_local=True)) == ["other"]


def test_unsubscribe(client, topic):
    """TOPIC-9"""
    session = client.session("client", client_id=unique("c"))
    with pytest.raises(waypost.InvalidDestination):
        session.unsubscribe("s")
    with session.consumer(topic, subscription="s") as consumer:
        with pytest.raises(waypost.JMSError):
            session.unsubscribe("s")
        send_all(session, topic, "ab")
        message = take(consumer)
    with pytest.raises(waypost.JMSError):
        session.unsubscribe("s")
    message.acknowledge()
    session.unsubscribe("s")
    assert drain(session.consumer(topic, subscription="s")) == []


def test_long_subscription_names(session, topic):
    """TOPIC-10"""
    stem = unique("Aa_.-").ljust(127, "9")
    consumers = [session.consumer(topic, subscription=stem + end, shared=True) for end in "xy"]
    session.send(topic, "x")
    assert [drain(consumer) for consumer in consumers] == [["x"], ["x"]]


def test_client_ids(server, client):
    """TOPIC-11"""
    client_id = unique("c")
    holder, rival, used = client.connect(), client.connect(), client.connect()
    holder.set_client_id(client_id)
    used.session()
    configured = server.factory(client_id=unique("c"))
    for connection in (holder, used, client.connect(configured)):
        with pytest.raises(waypost.IllegalState):
            connection.set_client_id(unique("c"))
    with pytest.raises(waypost.IllegalState):
        client.connect(configured, client_id=unique("c"))
    with pytest.raises(waypost.InvalidClientID):
        rival.set_client_id(client_id)
    with pytest.raises(waypost.InvalidClientID):
        client.connect(client_id=client_id)
    holder.close()
    rival.set_client_id(client_id)
    assert rival.client_id == client_id


@pytest.mark.parametrize("persistent", [True, False])
def test_a_subscription_is_live_once_created(client, session, topic, persistent):
    """TOPIC-12"""
    publisher = client.session()
    for number in range(10):
        with session.consumer(topic) as consumer:
            publisher.send(topic, str(number), persistent=persistent)
            assert take(consumer).body == str(number)


@pytest.fixture(params=["temporary_queue", "temporary_topic"])
def make_temporary(request):
    return lambda session: getattr(session, request.param)()


def test_a_temporary_lasts_as_long_as_its_connection(client, session, make_temporary):
    """TEMP-1, TEMP-3"""
    owner = client.connect()
    with owner.session() as maker:
        temporary, another = make_temporary(maker), make_temporary(maker)
    assert temporary != another
    consumer = owner.session().consumer(temporary)
    session.send(temporary, "x")
    assert take(consumer).body == "x"
    owner.close()
    with pytest.raises(waypost.InvalidDestination):
        session.send(temporary, "x")


def test_a_temporary_ends_with_a_lost_connection(client, session):
    """TEMP-1"""
    proxy = client.proxy()
    temporary = client.session(via=proxy, reconnect_timeout=0).temporary_queue()
    session.send(temporary, "x")
    proxy.cut()
    wait_until(lambda: outcome_of(session.send, temporary) is waypost.InvalidDestination)


def test_only_its_connection_consumes_a_temporary(client, session, make_temporary):
    """TEMP-2"""
    owner = client.session(client_id=unique("c"))
    temporary = make_temporary(owner)
    with pytest.raises(waypost.InvalidDestination):
        session.consumer(temporary)
    with pytest.raises(waypost.InvalidDestination):
        owner.consumer(temporary, subscription="s")


def test_deleting_a_temporary(session, make_temporary):
    """TEMP-3"""
    temporary = make_temporary(session)
    with session.consumer(temporary), pytest.raises(waypost.JMSError):
        session.delete_temporary(temporary)
    session.send(temporary, "goes with it")
    session.delete_temporary(temporary)
    with pytest.raises(waypost.InvalidDestination):
        session.send(temporary, "x")
