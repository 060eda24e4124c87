"""InitialContext, in both clients. The NAME rules themselves are tested in tests/registry."""

import asyncio

import pytest

import waypost
from tests.support.clients import take
from tests.support.naming import unique
from waypost import LinkRef, Queue, aio


@pytest.fixture
def names(client):
    with client.context() as context:
        yield context


def test_every_call_reaches_the_registry(names, queue, topic):
    """NAME-3 to NAME-9, through the client."""
    root = unique("ctx")
    inner = names.create_subcontext(root)
    inner.bind("q", queue)
    inner.bind("link", LinkRef("./q"))
    inner.bind("f", names.lookup("ConnectionFactory"))
    with pytest.raises(waypost.NameAlreadyBound):
        inner.bind("q", topic)
    assert names.list(root) == [("f", "connection_factory"), ("link", "link"), ("q", "queue")]
    assert inner.list_bindings()[1:] == [("link", LinkRef("./q")), ("q", queue)]
    assert (inner.lookup("link"), inner.lookup_link("link")) == (queue, LinkRef("./q"))
    inner.rebind("q", topic)
    inner.rename("q", "t")
    assert names.lookup(root).lookup("").lookup("t") == topic
    with pytest.raises(waypost.InvalidName):
        inner.unbind("")
    with pytest.raises(waypost.ContextNotEmpty):
        names.destroy_subcontext(root)
    for name in ("t", "link", "f"):
        inner.unbind(name)
    names.destroy_subcontext(root)
    with pytest.raises(waypost.NameNotFound):
        names.lookup(root)


@pytest.mark.parametrize("name", ["a+b #%2F?x=1", "{x}:заказы", r"a\/b"])
def test_names_stay_text_in_urls(names, session, queue, name):
    name = unique() + name
    names.bind(name, queue)
    assert names.lookup(name) == queue
    session.send(name, "x")
    assert take(session.consumer(queue)).body == "x"


def test_malformed_names_reach_no_other_route(names):
    for name in ("../whoami", "a/./b", "a//b", "a\nb", None):
        with pytest.raises(waypost.InvalidName):
            names.lookup(name)


def test_making_an_address_creates_and_binds_nothing(server, names):
    """NAME-13"""
    for address in (Queue(unique()), waypost.Topic(unique())):
        assert server.http.get(f"/api/v1/{address.kind}s/{address.name}").status_code == 404
        with pytest.raises(waypost.InvalidDestination):
            names.bind(address.name, address)
        with pytest.raises(waypost.NameNotFound):
            names.lookup(address.name)


def test_three_failures_are_told_apart(server, client, names, queue):
    with pytest.raises(waypost.NotContext):
        names.lookup(f"{queue.name}/child")
    with client.context(token="wrong") as stranger, pytest.raises(waypost.JMSSecurity):
        stranger.lookup(queue.name)
    proxy = client.proxy()
    proxy.refusing = True
    down = waypost.InitialContext(f"127.0.0.1:{proxy.port}", token="x")
    with down, pytest.raises(waypost.ConnectionLost, match=str(proxy.port)):
        down.lookup(queue.name)
    with pytest.raises(waypost.IllegalState):
        down.lookup(queue.name)


def test_the_login_comes_from_the_environment_and_carries_over(server, monkeypatch, queue):
    login = server.login("application")
    monkeypatch.setenv("WAYPOST_URL", f"{server.url}/")
    monkeypatch.setenv("WAYPOST_TOKEN", login.token)
    with waypost.InitialContext() as names:
        factory = names.lookup("ConnectionFactory")
    assert login.token not in repr(factory)
    for transport, scheme in [("websocket", "ws://"), ("tcp", "tcp://")]:
        with factory.connect(transport=transport) as connection:
            assert connection.endpoint.startswith(scheme)
            connection.session().send(queue, "x")
            assert take(connection.session().consumer(queue)).user == login.user
    with waypost.InitialContext(user=server.user, password=server.password) as names:
        assert (names.lookup("ConnectionFactory").user, factory.user) == (server.user, None)


def test_watching_a_name(server, sync_client, queue, topic):
    name = unique("watched")

    async def first():
        async with aio.InitialContext(server.url, user="admin", password=server.password) as names:
            return await anext(names.watch(name))

    with sync_client.context() as names:
        changes = names.watch(name, interval=0.01)
        assert next(changes) is None
        names.bind(name, queue)
        assert next(changes) == asyncio.run(first()) == queue
        names.rebind(name, topic)
        assert next(changes) == topic


def test_a_str_destination_follows_a_rebind(server, names, session, queue):
    name, new = unique("swap"), Queue(server.queue())
    names.bind(name, queue)
    producer, consumer = session.producer(name), session.consumer(name, prefetch=0)
    producer.send("to the old queue")
    names.rebind(name, new)
    producer.send("to the new queue")
    assert [message.destination for message in take(consumer, 2)] == [queue, new]


def test_a_lookup_checks_the_kind_that_it_is_given(names, queue, topic):
    assert names.lookup(queue.name, Queue) == queue
    assert names.lookup(topic.name, waypost.Topic) == topic
    with pytest.raises(
        waypost.UnexpectedType, match=f"'{topic.name}' leads to the type Topic, not Queue"
    ):
        names.lookup(topic.name, Queue)


def test_a_lookup_tells_the_two_clients_classes_apart(sync_client):
    with sync_client.context() as names:
        assert names.lookup("", waypost.Context) == names
        assert names.lookup("ConnectionFactory", waypost.ConnectionFactory).endpoints
        with pytest.raises(waypost.UnexpectedType, match=r"not aio\.ConnectionFactory"):
            names.lookup("ConnectionFactory", aio.ConnectionFactory)


def test_both_clients_have_the_same_message_classes():
    classes = [name for name in dir(waypost) if name.endswith("Message")]
    assert len(classes) == 6
    assert [getattr(aio, name) for name in classes] == [getattr(waypost, name) for name in classes]
