"""Whatever outlives a call holds its object by id, and not by name."""

import pytest

import waypost
from tests.console.driving import address_of, browse, http_session, status
from tests.sharing.acts import numbered, refusal, rename, subscriptions
from tests.support.clients import bodies, drain, take
from tests.support.naming import unique
from tests.support.waiting import wait_until
from waypost import Queue, Topic


def look_up(server, name):
    with waypost.InitialContext(server.url, user=server.user, password=server.password) as names:
        return names.lookup(name)


def test_a_renamed_topic_keeps_its_subscriber_across_a_restart(make_server, session_of):
    """EXT-24"""
    server = make_server().start()
    topic = Topic(server.topic("orders"))
    session = session_of(server, client_id="billing")
    consumer = session.consumer(topic, subscription="all", prefetch=0)
    session.send_batch(topic, numbered(1000))
    rename(server, "topic", "orders", "sales")
    server.restart()
    session.send(topic, "by the old name")
    session.send(Topic("sales"), "by the new name")
    assert bodies(take(consumer, 1002)) == [*numbered(1000), "by the old name", "by the new name"]
    assert [each["name"] for each in server.api("GET", "topics")] == ["sales"]


def test_an_old_name_leads_on_until_it_is_freed(server, session, console):
    """EXT-24"""
    old = server.queue()
    new = rename(server, "queue", old)
    session.send(Queue(old), "one")
    assert server.api("GET", f"queues/{new}")["former_names"] == [old]
    assert f"It is now '{new}'" in refusal(server, "DELETE", f"queues/{old}")
    page = address_of(console, new)
    assert "still leads here" in console.get(f"{page}settings/").text
    assert console.post(f"{page}free/", params={"name": old}).status_code == 302
    session.send(Queue(old), "two")
    assert (drain(session.consumer(Queue(new))), drain(session.consumer(Queue(old)))) == (
        ["one"],
        ["two"],
    )
    newer = rename(server, "queue", new)
    server.cli("queue", "update", newer, "--set", "former_names=")
    assert server.api("GET", f"queues/{newer}")["former_names"] == []


def test_an_old_name_gives_no_right_and_cannot_be_taken_without_one(server, session_of):
    """EXT-24"""
    team = unique("team")
    old, topic = server.queue(f"{team}.a"), server.topic(f"{team}.t")
    login = server.login(grants={f"{team}.>": ["send", "consume", "create", "configure"]})
    secret = rename(server, "queue", old)
    rename(server, "topic", topic)
    with pytest.raises(waypost.JMSSecurity, match="has been renamed") as raised:
        session_of(server, login).consumer(Queue(old))
    assert secret not in str(raised.value)
    assert "still leads" in refusal(server, "POST", "queues", {"name": old}, login)
    tap = {"name": f"{team}.tap", "subscribes_to": [f"{team}.>"]}
    assert "has been renamed" in refusal(server, "POST", "queues", tap, login)


def test_wildcards_and_routes_go_on_after_a_rename(server, session):
    """EXT-5, EXT-15, EXT-18, EXT-24"""
    word = unique("w")
    topic, queue = server.topic(f"VirtualTopic.{word}"), server.queue(f"{word}.q")
    virtual = server.queue(f"Consumer.a.{topic}")
    promoted = server.queue(subscribes_to=[topic])
    front = server.queue(forward_to=[queue])
    by_pattern = session.consumer(Topic(f"*.{word}")), session.consumer(Queue(f"{word}.>"))
    topic, virtual = rename(server, "topic", topic), rename(server, "queue", virtual)
    queue = rename(server, "queue", queue)
    session.send(Topic(topic), "published")
    session.send(Queue(front), "forwarded")
    assert [take(each).body for each in by_pattern] == ["published", "forwarded"]
    for name in (virtual, promoted):
        assert bodies(session.browse(Queue(name))) == ["published"]
    assert server.api("GET", f"queues/{front}")["forward_to"][0]["name"] == queue


def test_a_subscriber_that_looks_its_topic_up_follows_a_rebind(server, session_of):
    """TOPIC-6: it misses nothing, and gets the new topic's messages only once it has looked."""
    name, old, new = unique("jms/feed"), server.topic(), server.topic()
    server.bind(name, "topic", old)
    options = {"subscription": unique("s"), "shared": True, "prefetch": 0}
    session = session_of(server)
    with session.consumer(look_up(server, name), **options) as running:
        session.send_batch(name, ["a", "b", "c"])
        server.bind(name, "topic", new)
        session.send(name, "before the restart")
        session.send(Topic(old), "d")
        assert drain(running) == ["a", "b", "c", "d"]
        session.send(Topic(old), "backlog")
    restarted = session.consumer(look_up(server, name), **options)
    session.send(name, "after it")
    session.send(Topic(old), "not its topic any more")
    assert drain(restarted) == ["before the restart", "backlog", "after it"]
    assert len(subscriptions(server, options["subscription"])) == 1


@pytest.mark.parametrize("through_link", [False, True])
def test_any_client_keeps_its_backlog_across_a_rebind(server, session, through_link):
    """TOPIC-6. Java's lookups give the broker no more than the physical name."""
    name, old, new = unique("jms/feed"), server.topic(), server.topic()
    kind = "link" if through_link else "topic"
    server.bind(name, kind, old)
    options = {"subscription": unique("s"), "shared": True}
    session.consumer(Topic(old), **options).close()
    session.send(name, "backlog")
    server.bind(name, kind, new)
    session.consumer(Topic(new), prefetch=0, **options).close()
    session.send(name, "new")
    # An instance that has not restarted yet reconnects with the old topic, and changes nothing.
    assert drain(session.consumer(Topic(old), **options)) == ["backlog", "new"]


def test_deleting_the_old_topic_leaves_a_subscriber_that_has_moved_on(server, session):
    name, old, new = unique("jms/feed"), server.topic(), server.topic()
    server.bind(name, "topic", old)
    options = {"subscription": unique("s"), "shared": True}
    session.consumer(look_up(server, name), **options).close()
    server.bind(name, "topic", new)
    session.send(name, "kept")
    server.api("DELETE", f"topics/{old}")
    job = next(job for job in server.api("GET", "jobs") if job["subject"] == old)
    server.api("POST", f"jobs/{job['id']}/erase")
    assert drain(session.consumer(look_up(server, name), **options)) == ["kept"]


def test_a_subscription_goes_on_collecting_while_its_name_is_unbound(server, session):
    """NAME-12"""
    name, moved, topic = unique("n"), unique("n"), server.topic()
    server.bind(name, "topic", topic)
    options = {"subscription": unique("s"), "shared": True}
    session.consumer(name, **options).close()
    server.api("POST", "rename", {"name": name, "to": moved})
    session.send(moved, "meanwhile")
    assert drain(session.consumer(moved, **options)) == ["meanwhile"]


def reject(session, destination, body, **options):
    with session.consumer(destination, **options) as consumer:
        session.send(destination, body)
        take(consumer).reject("no good")


@pytest.mark.parametrize("shares_its_queue", [False, True])
def test_dead_letters_stay_with_a_renamed_queue(server, session_of, console, shares_its_queue):
    """EXT-7, EXT-24"""
    session, pay = session_of(server, ack="client"), server.queue()
    reject(session, Queue(pay), "old")
    if shares_its_queue:
        server.queue(dead_letter_queue=f"DLQ.{pay}")
    renamed = rename(server, "queue", pay)
    server.queue(pay, bind=[unique("n")])
    server.bind(renamed, "queue", renamed)

    def dead_tab(name):
        uid = server.api("GET", f"queues/{name}")["uid"]
        return console.get(f"/destinations/{uid}/dead/", headers={"HX-Request": "true"}).text

    assert "no good" in dead_tab(renamed)
    assert "no good" not in dead_tab(pay)
    holder = f"DLQ.{pay if shares_its_queue else renamed}"
    [cause] = server.api("GET", f"causes/{holder}", kind="queue")["causes"]
    assert cause["origin"] == f"queue://{renamed}"
    [dead] = browse(server, holder, kind="queue", origin=cause["origin"])
    server.api("POST", f"resend/{holder}", {"kind": "queue", "ticket": dead["ticket"]})
    assert bodies(session.browse(Queue(renamed))) == ["old"]
    assert bodies(session.browse(Queue(pay))) == []


def test_a_topics_dead_letters_are_retried_after_its_name_is_reused(server, session_of, console):
    session, topic = session_of(server, ack="client"), server.topic()
    options = {"subscription": unique("s"), "shared": True}
    reject(session, Topic(topic), "old", **options)
    renamed = rename(server, "topic", topic)
    server.topic(topic, bind=[unique("n")])
    uid = server.api("GET", f"topics/{renamed}")["uid"]
    assert (
        "no good" in console.get(f"/destinations/{uid}/dead/", headers={"HX-Request": "true"}).text
    )
    server.api("POST", f"repair/DLQ.{renamed}", {"action": "retry", "kind": "queue"})
    message = take(session.consumer(Topic(renamed), **options))
    assert (message.body, message.destination) == ("old", Topic(renamed))


def test_a_running_move_keeps_its_target_through_a_rename(server, session):
    source, target = server.queue(), server.queue(max_depth=1000)
    session.send_batch(Queue(source), numbered(2500))
    job = server.api("POST", f"repair/{source}", {"action": "move", "to": target, "wait": 0})
    wait_until(lambda: status(server, target)["depth"] == 1000)
    renamed = rename(server, "queue", target)
    server.queue(target, bind=[unique("n")])  # while a step of the job waits for room
    server.api("PATCH", f"queues/{renamed}", {"max_depth": 0})
    assert server.api("GET", f"jobs/{job['id']}", wait=60)["changed"] == 2500
    assert status(server, renamed, kind="queue")["depth"] == 2500


@pytest.mark.parametrize(
    ("collection", "kind", "column"),
    [
        ("users", "user", "username"),
        ("groups", "group", "name"),
        ("factories", "connection_factory", "name"),
    ],
)
def test_the_audit_history_follows_its_object(server, collection, kind, column):
    old, new = unique("old"), unique("new")
    server.api("POST", collection, {column: old})
    server.api("PATCH", f"{collection}/{old}", {column: new})
    server.api("POST", collection, {column: old})

    def history(name):
        entries = server.api("GET", "audit", kind=kind, name=name)
        return [(each["action"], each["name"], each["detail"].get("was")) for each in entries]

    assert history(new) == [("change", new, old), ("create", old, None)]
    assert history(old) == [("create", old, None)]


def test_disabling_a_user_ends_their_browser_sessions(server):
    login = server.login("viewer")
    browser = http_session(server, login)
    assert browser.get("/").status_code == 200
    for is_active in (False, True):
        server.api("PATCH", f"users/{login.user}", {"is_active": is_active})
    assert browser.get("/").status_code == 302
    browser.close()


@pytest.mark.parametrize("mode", ["auto", "transacted"])
def test_a_composite_of_both_names_is_no_duplicate_of_itself(server, session_of, mode):
    """EXT-10, EXT-24"""
    old, session = server.queue(), session_of(server, ack=mode)
    server.api("PATCH", f"queues/{old}", {"name": (new := f"{old}.new")})
    session.send(Queue(f"{old},{new}"), "once", duplicate_id="x")
    if mode == "transacted":
        session.commit()
    assert bodies(session.browse(Queue(new))) == ["once"]
