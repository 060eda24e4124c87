"""A subscription is never deleted as a side effect, and its messages keep their rights."""

import json

import pytest

import waypost
from tests.console.driving import browse
from tests.sharing.acts import latest_job, numbered, refusal, rename, subscriptions
from tests.support.clients import bodies, drain, take
from tests.support.naming import unique
from waypost import Queue, Topic


@pytest.fixture
def named():
    return {"subscription": unique("main"), "shared": True}


def test_another_team_cannot_take_a_subscriptions_name(server, session, session_of, named):
    """TOPIC-13"""
    ours, theirs = server.topic(), server.topic()
    session.consumer(Topic(ours), **named).close()
    session.send_batch(Topic(ours), numbered(50))
    other = session_of(server, server.login("application"))
    with pytest.raises(waypost.JMSSecurity, match="is taken") as raised:
        other.consumer(Topic(theirs), **named)
    assert ours not in str(raised.value)
    with pytest.raises(waypost.JMSSecurity, match="repair"):
        other.unsubscribe(named["subscription"])
    assert drain(other.consumer(Topic(ours), **named)) == numbered(50)


def test_opening_a_subscription_does_not_make_it_ones_own(server, session_of, named):
    """TOPIC-13"""
    topic = Topic(server.topic())
    owner, guest = (session_of(server, server.login("application")) for _ in range(2))
    for each in (owner, guest):
        each.consumer(topic, **named).close()
    with pytest.raises(waypost.JMSSecurity):
        guest.consumer(topic, selector="a = 1", **named)
    session_of(server, server.login("developer")).unsubscribe(named["subscription"])
    assert subscriptions(server, named["subscription"]) == []


@pytest.mark.parametrize(
    ("before", "after", "same"),
    [
        ("a = 1", "a=1", True),
        ("a = 1 AND (b IS NULL AND c IS NULL)", "(a = 0x1)\nand b is null and c is null", True),
        ("a = 1 OR a = -2", "a = 1L or a = - 2", True),
        ("a = 1", "a = 1.0", False),
        ("a = 1", "A = 1", False),
        ("a = 1 OR b = 'x'", "a = 1 OR b = 'X'", False),
        ("(a = 1 OR a = 2) AND a < 5", "a = 1 OR a = 2 AND a < 5", False),
    ],
)
def test_a_selector_counts_as_it_is_parsed(server, session, named, before, after, same):
    """TOPIC-6"""
    topic = Topic(server.topic())
    session.consumer(topic, selector=before, **named).close()
    session.send(topic, "kept", properties={"a": 1})
    assert drain(session.consumer(topic, selector=after, **named)) == (["kept"] if same else [])


def test_a_rest_receive_uses_the_subscription_as_it_is(server, session, named):
    topic = server.topic()
    session.consumer(Topic(topic), selector="a = 1", **named).close()
    for a in (1, 2, 1):
        session.send(Topic(topic), f"a is {a}", properties={"a": a})
    got = server.api("POST", f"receive/{topic}", subscription=named["subscription"])
    [only] = subscriptions(server, named["subscription"])
    assert (got["body"], only["selector"], only["depth"]) == ("a is 1", "a = 1", 2)


def test_a_replaced_backlog_is_set_aside(server, session, console, named):
    """TOPIC-6: it is audited, raises an alert, and can be browsed, moved and deleted."""
    topic, queue, name = server.topic(), server.queue(), named["subscription"]
    session.consumer(Topic(topic), **named).close()
    session.send_batch(Topic(topic), numbered(5))
    consumer = session.consumer(Topic(topic), selector="a = 1", **named)
    session.send(Topic(topic), "new", properties={"a": 1})
    assert drain(consumer) == ["new"]

    [aside] = [each for each in subscriptions(server, name) if each["set_aside"]]
    assert (aside["depth"], aside["alert"]) == (5, "holds 5 messages that no subscriber will get")
    [entry] = [
        e for e in server.api("GET", "audit", kind="topic", name=topic) if "of" in e["detail"]
    ]
    assert (entry["action"], entry["detail"]["messages"]) == ("set aside", 5)
    assert f"subscription://{aside['id']}" in server.log()
    assert aside["name"] in console.get("/").text
    assert "It was set aside" in console.get(f"/destinations/{aside['id']}/").text

    server.api("DELETE", f"topics/{topic}", force=True)  # which it does not go with
    where = f"subscription://{aside['id']}"
    listed = json.loads(server.cli("browse", where, "--json").stdout)
    assert [each["body"] for each in listed] == numbered(5)
    server.cli("repair", "move", where, "--to", queue, "--text", "3", "--yes")
    assert bodies(session.browse(Queue(queue))) == ["3"]
    assert "waypost job undo" in server.cli("subscription", "delete", aside["id"], "--yes").stdout
    assert subscriptions(server, name) == []


def test_the_latest_backlog_to_be_set_aside_is_among_the_alerts(server, session, console):
    topic, stem = Topic(server.topic()), unique("s")
    names = [f"{stem}.{letter}" for letter in "abcdefghijkl"]
    for name in names:
        session.consumer(topic, subscription=name, shared=True).close()
    session.send(topic, "waiting")
    for name in names:
        session.consumer(topic, subscription=name, shared=True, selector="a = 1").close()
    assert f"{names[-1]} (set aside" in console.get("/").text
    for each in subscriptions(server, stem):
        server.api("DELETE", f"subscriptions/{each['id']}")


def test_an_empty_subscription_is_simply_replaced(server, session, named):
    topic = Topic(server.topic())
    for selector in ("a = 1", "a = 2"):
        session.consumer(topic, selector=selector, **named).close()
    assert [each["selector"] for each in subscriptions(server, named["subscription"])] == ["a = 2"]


def test_unsubscribing_is_audited_and_can_be_undone(server, session, named):
    """TOPIC-9"""
    topic, name = Topic(server.topic()), named["subscription"]
    session.consumer(topic, **named).close()
    session.send(topic, "kept")
    session.unsubscribe(name)
    session.send(topic, "missed")
    assert subscriptions(server, name) == []
    assert server.api("GET", "audit", kind="topic", name=topic.name)[0]["detail"]["messages"] == 1
    server.api("POST", f"jobs/{latest_job(server, name)['id']}/undo")
    session.send(topic, "collected again")
    assert drain(session.consumer(topic, **named)) == ["kept", "collected again"]


def test_an_undone_subscription_whose_name_was_taken_is_set_aside(server, session, named):
    topic, name = Topic(server.topic()), named["subscription"]
    session.consumer(topic, **named).close()
    session.send(topic, "old")
    [old] = subscriptions(server, name)
    assert "holds 1 message" in refusal(server, "DELETE", f"subscriptions/{old['id']}", messages=0)
    server.api("DELETE", f"subscriptions/{old['id']}")
    session.consumer(topic, **named).close()
    undone = server.api("POST", f"jobs/{latest_job(server, name)['id']}/undo")
    assert "set aside" in undone["summary"]
    assert [each["body"] for each in browse(server, old["id"], kind="subscription")] == ["old"]


@pytest.fixture
def rebound(server, session, named):
    """A subscription on a name, with a message of a secret topic. The name now leads elsewhere."""
    name, secret, public = unique("jms/feed"), server.topic(), server.topic()
    server.bind(name, "topic", secret)
    session.consumer(name, **named).close()
    session.send(name, "salary")
    server.bind(name, "topic", public)
    session.send(name, "news")
    rights = ["lookup", "consume", "browse", "repair", "send"]
    return name, secret, public, server.login(grants={public: rights, name: ["lookup"]})


def test_rights_follow_the_messages_through_a_rebind(server, session, session_of, named, rebound):
    """TOPIC-13"""
    name, secret, public, login = rebound
    reader, [entry] = session_of(server, login), subscriptions(server, named["subscription"])
    for way in (name, Topic(public)):
        with pytest.raises(waypost.JMSSecurity) as raised:
            reader.consumer(way, **named)
        assert secret not in str(raised.value)
    for method, path in (("GET", "browse"), ("GET", "export-messages"), ("POST", "purge")):
        assert "lacks" in refusal(
            server, method, f"{path}/{entry['id']}", login=login, kind="subscription"
        )
    assert "lacks" in refusal(server, "DELETE", f"subscriptions/{entry['id']}", login=login)

    with session.consumer(name, prefetch=0, **named) as owner:
        assert take(owner).body == "salary"
    assert drain(reader.consumer(name, **named)) == ["news"]


def test_a_check_whose_topic_is_gone_refuses(server, session_of, named, rebound):
    name, secret, public, _ = rebound
    login = server.login(grants={name: ["lookup", "consume", "repair"], "other": ["consume"]})
    server.api("DELETE", f"names/{name}")
    for topic in (secret, public):
        server.api("DELETE", f"topics/{topic}")
    with pytest.raises(waypost.JMSSecurity):
        session_of(server, login).unsubscribe(named["subscription"])
    assert [each["depth"] for each in subscriptions(server, named["subscription"])] == [2]


def test_an_open_consumer_does_not_get_a_topic_renamed_out_of_its_reach(
    server, session, session_of, named
):
    """TOPIC-13, EXT-24"""
    team = unique("team")
    topic, pattern = server.topic(f"{team}.a"), Topic(f"{team}.>")
    session.consumer(pattern, **named).close()
    guest = session_of(server, server.login(grants={pattern.name: ["consume"]}))
    consumer = guest.consumer(pattern, **named)
    session.send(Topic(rename(server, "topic", topic)), "secret")
    with pytest.raises(waypost.JMSSecurity):
        consumer.receive(timeout=20)
    assert drain(session.consumer(pattern, **named)) == ["secret"]


def test_a_disabled_owners_subscription_goes_on_collecting(server, session, session_of, named):
    topic, login = server.topic(), server.login("application")
    session_of(server, login).consumer(topic, **named).close()
    server.api("PATCH", f"users/{login.user}", {"is_active": False})
    session.send(topic, "meanwhile")
    assert drain(session.consumer(topic, **named)) == ["meanwhile"]


@pytest.fixture
def feed(server, session):
    """A bound name, its topic, another topic, and what opens a subscription that holds "1"."""
    name, old, new = unique("ctx") + "/feed", server.topic(), server.topic()
    server.bind(name, "topic", old)
    terms = {"subscription": unique("s"), "shared": True}
    session.consumer(name, **terms).close()
    session.send(name, "1")
    return name, old, new, lambda where: session.consumer(where, **terms)


@pytest.mark.parametrize("renamed", ["name", "context"])
def test_a_subscription_follows_its_name_through_a_rename_of_that(server, session, feed, renamed):
    """EXT-24"""
    name, _, new, consumer = feed
    context = name.partition("/")[0]
    source, to = (name, f"{context}/other") if renamed == "name" else (context, unique("ctx"))
    server.api("POST", "rename", {"name": source, "to": to})
    name = to + name.removeprefix(source)
    server.bind(name, "topic", new)
    session.send_batch(name, ["2", "3"])
    assert drain(consumer(name)) == ["1", "2", "3"]


def test_an_open_by_physical_name_does_not_end_the_following(server, session, feed):
    """TOPIC-6"""
    name, old, new, consumer = feed
    with consumer(Topic(old)) as physical:
        assert drain(physical) == ["1"]
    server.bind(name, "topic", new)
    session.send(name, "2")
    assert drain(consumer(name)) == ["2"]


@pytest.mark.parametrize("limit", [{"max_depth": 2}, {"max_bytes": 200}])
def test_a_new_topics_limit_drops_only_its_own_messages(server, session, feed, limit):
    """EXT-12"""
    name, _, new, consumer = feed
    session.send_batch(name, list("2345"))
    server.api("PATCH", f"topics/{new}", {"when_full": "drop_oldest", **limit})
    server.bind(name, "topic", new)
    for body in "abcde":
        session.send(name, body)
    assert drain(consumer(name)) == list("12345de")


def test_a_wildcard_over_topics_that_all_drop_stays_bounded(server, session):
    """EXT-12"""
    stem, terms = unique("t"), {"subscription": unique("s"), "shared": True}
    topics = [server.topic(f"{stem}.{n}", max_depth=3, when_full="drop_oldest") for n in "ab"]
    session.consumer(Topic(f"{stem}.>"), **terms).close()
    for number in range(10):
        session.send(Topic(topics[number % 2]), str(number))
    assert drain(session.consumer(Topic(f"{stem}.>"), **terms)) == ["7", "8", "9"]


def test_a_rename_out_of_a_users_rights_leaves_them_no_route(server):
    """EXT-24"""
    team, secret = unique("team"), unique("secret")
    server.login(grants={f"{team}.>": ["consume"]})
    topic = server.topic(f"{team}.t")
    queue = server.queue(f"{team}.q", subscribes_to=[{"name": f"{team}.>"}])
    assert f"routed to '{queue}'" in refusal(server, "PATCH", f"topics/{topic}", {"name": secret})
    topic = rename(server, "topic", topic, f"{team}.other")
    server.api("PATCH", f"queues/{queue}", {"subscribes_to": []})
    assert rename(server, "topic", topic, secret) == secret
