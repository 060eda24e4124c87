"""Policies and declared subscriptions, as clients meet them."""

import pytest

import waypost
from tests.console.driving import connect, status
from tests.support.naming import unique
from tests.support.waiting import wait_until


def policy(server, pattern, **settings):
    server.api("POST", "policies", {"name": pattern, "settings": settings})


def test_the_most_specific_policy_wins_and_an_own_value_over_it(server):
    root = unique()
    present = server.queue(f"{root}.eu.orders")
    policy(server, f"{root}.>", max_depth=100, max_deliveries=3, when_full="fail", retain_count=5)
    policy(server, f"{root}.*.orders", max_depth=10, max_bytes="1mb")
    policy(server, f"{root}.eu.>", max_depth=1)
    shown = server.api("GET", f"queues/{present}")
    assert (shown["max_depth"], shown["max_bytes"], shown["max_deliveries"]) == (1, 2**20, 3)
    assert shown["sources"] == {
        "max_depth": f"policy {root}.eu.>",
        "max_bytes": f"policy {root}.*.orders",
        "max_deliveries": f"policy {root}.>",
        "when_full": f"policy {root}.>",
    }
    with connect(server) as connection:
        session, future = connection.session(), waypost.Queue(f"{root}.eu.later")
        for queue in (waypost.Queue(present), future):
            session.send(queue, "fits")
            with pytest.raises(waypost.ResourceAllocation):
                session.send(queue, "does not")
        # Even a value that is the default is its own, until it is given up.
        assert (
            server.api("PATCH", f"queues/{present}", {"max_depth": 0})["sources"]["max_depth"]
            == "own"
        )
        session.send(waypost.Queue(present), "fits now")
        assert server.api("PATCH", f"queues/{present}", {"max_depth": None})["max_depth"] == 1
        server.api("DELETE", f"policies/{root}.eu.>")
        session.send(future, "fits now")
    assert server.api("PATCH", f"queues/{present}", {"name": unique()})["sources"] == {}


def test_a_policy_that_pauses_can_be_overruled(server):
    queue = server.queue()
    policy(server, queue, paused=True)
    server.api("POST", f"send/{queue}", "x")
    assert server.api("POST", f"receive/{queue}") is None
    server.api("POST", f"resume/{queue}")
    assert server.api("POST", f"receive/{queue}", wait=20)["body"] == "x"


def test_a_policys_routes_take_rights_and_follow_a_rename(server, make_team):
    team, secret = make_team(), server.topic()
    for settings in ({"subscribes_to": [secret]}, {"dead_letter_queue": server.queue()}):
        body = {"name": f"{team.name}.>", "settings": settings}
        assert team.call("POST", "policies", body).status_code == 403
    dead, queue = team.make(), team.make()
    team.api(
        "POST", "policies", {"name": f"{team.name}.>", "settings": {"dead_letter_queue": dead}}
    )
    assert team.api("GET", f"queues/{dead}")["dead_letter_queue"] == ""  # never itself
    team.api("PATCH", f"queues/{dead}", {"name": f"{dead}.v2"})
    assert team.api("GET", f"queues/{queue}")["dead_letter_queue"] == f"{dead}.v2"


def subscriptions(server, topic):
    return {row["name"]: row for row in server.api("GET", "subscriptions") if row["topic"] == topic}


def test_a_declared_subscription_collects_ahead_of_its_consumer(server):
    topic, shared, client = server.topic(), unique(), unique()
    for name in (shared, f"{client}:own"):
        server.api(
            "POST", "declared-subscriptions", {"name": name, "topic": topic, "selector": "n > 1"}
        )
    program = server.login("application")
    with connect(server, program) as anyone, connect(server, program, client_id=client) as named:
        for n in (1, 2):
            anyone.session().send(waypost.Topic(topic), "early", properties={"n": n})
        opening = {"destination": waypost.Topic(topic), "selector": "n>1"}
        with anyone.session().consumer(**opening, subscription=shared, shared=True) as consumer:
            assert consumer.receive(timeout=20).properties["n"] == 2
        with pytest.raises(waypost.JMSSecurity, match="is taken"):
            named.session().consumer(waypost.Topic(topic), subscription="own")

    # A changed declaration sets the backlog aside, and a removed one leaves all as it is.
    server.api("PATCH", f"declared-subscriptions/{client}:own", {"selector": "n > 5"})
    server.api("DELETE", f"declared-subscriptions/{client}:own")
    left = {
        name.partition(" (")[2][:9]: row["ready"]
        for name, row in subscriptions(server, topic).items()
        if client in name
    }
    assert left == {"": 0, "set aside": 1}


def test_a_declaration_replaces_no_clients_subscription_and_survives_an_undo(server):
    theirs, topic, name, other = server.topic(), server.topic(), unique(), unique()
    server.api("POST", f"receive/{theirs}", subscription=name)
    taken = server.http.post("/api/v1/declared-subscriptions", json={"name": name, "topic": topic})
    assert (taken.status_code, "is taken" in taken.text) == (409, True)
    server.api("POST", "declared-subscriptions", {"name": other, "topic": topic})
    assert (list(subscriptions(server, theirs)), list(subscriptions(server, topic))) == (
        [name],
        [other],
    )
    server.api("POST", f"send/{topic}", "kept")
    server.api("DELETE", f"topics/{topic}", force=True)
    assert server.http.get(f"/api/v1/declared-subscriptions/{other}").status_code == 404
    deletion = next(job for job in server.api("GET", "jobs") if job["subject"] == topic)
    server.api("POST", f"jobs/{deletion['id']}/undo")
    assert server.api("GET", f"declared-subscriptions/{other}")["topic"] == topic
    assert status(server, topic)["ready"] == 1


def test_nothing_but_its_declaration_changes_or_ends_a_declared_subscription(server):
    topic, name = server.topic(), unique()
    server.api("POST", "declared-subscriptions", {"name": name, "topic": topic})
    [(_, row)] = subscriptions(server, topic).items()
    with connect(server) as connection:
        session = connection.session()
        with pytest.raises(waypost.JMSError, match="is declared with another"):
            session.consumer(waypost.Topic(topic), subscription=name, shared=True, selector="b = 1")
        with pytest.raises(waypost.IllegalState, match="is declared"):
            session.unsubscribe(name)
    assert server.http.delete(f"/api/v1/subscriptions/{row['id']}").status_code == 409
    server.api("POST", f"send/{topic}", "collected")
    assert subscriptions(server, topic)[name]["ready"] == 1
    server.api("DELETE", f"declared-subscriptions/{name}")
    server.api("DELETE", f"subscriptions/{row['id']}")


def test_a_declared_subscription_follows_the_name_by_which_it_is_opened(server):
    old, new, name = server.topic(bind=[feed := unique()]), server.topic(), unique()
    server.api("POST", "declared-subscriptions", {"name": name, "topic": old})
    with connect(server) as connection:
        session = connection.session()
        session.consumer(feed, subscription=name, shared=True).close()
        session.send(feed, "before")
        server.bind(feed, "topic", new)
        session.send(feed, "after")
        consumer = session.consumer(feed, subscription=name, shared=True)
        assert [consumer.receive(timeout=20).body for _ in range(2)] == ["before", "after"]


def test_a_team_manages_the_policy_of_its_dead_letter_queues(make_team):
    team = make_team()
    team.api("POST", "policies", {"name": (pattern := f"DLQ.{team.name}.>")})
    team.api("DELETE", f"policies/{pattern}")


def test_unused_subscriptions_expire_and_their_team_can_bring_them_back(server, make_team):
    topic = (team := make_team()).make("topic", unused_subscription_ms="1s")
    forgotten, used, declared = (unique() for _ in range(3))
    server.api("POST", "declared-subscriptions", {"name": declared, "topic": topic})
    with connect(server) as connection:
        session = connection.session("client")
        session.consumer(waypost.Topic(topic), subscription=used, shared=True)
        session.consumer(waypost.Topic(topic), subscription=forgotten, shared=True).close()
        session.send(waypost.Topic(topic), "x")
        deletion = wait_until(
            lambda: [job for job in team.api("GET", "jobs") if job["subject"] == forgotten],
            interval=0.25,
        )[0]
        assert subscriptions(server, topic).keys() == {used, declared}
    assert server.api("GET", "audit", text=forgotten)[0]["action"] == "delete subscription"
    assert make_team().api("GET", "jobs") == []
    team.api("POST", f"jobs/{deletion['id']}/undo")
    assert subscriptions(server, topic)[forgotten]["ready"] == 1
