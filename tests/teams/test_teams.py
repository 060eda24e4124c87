"""What a team's members may do, and what they may not."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import waypost
from tests.console.driving import connect
from tests.support.naming import unique
from tests.support.waiting import wait_until


def kill_one(server, queue):
    server.api("POST", f"send/{queue}", "poison", kind="queue")
    receipt = server.api("POST", f"receive/{queue}", kind="queue")["receipt"]
    server.api("POST", f"leases/{receipt}/reject", reason="unreadable")


def test_a_team_runs_its_own_names_and_applications(server, make_team):
    team, other = make_team(), make_team()
    queue = team.make(bind=[f"jms/{team.name}/orders"])
    program = team.application()
    with waypost.InitialContext(server.url, token=program.password) as names:
        factory, orders = names.lookup("ConnectionFactory"), names.lookup(f"jms/{team.name}/orders")
    with factory.connect() as connection:
        connection.session().send(orders, "hello")
        with pytest.raises(waypost.JMSSecurity):
            connection.session().send(waypost.Queue(other.make()), "intruding")
        assert [each["user"] for each in team.api("GET", "connections")] == [program.user]
        assert other.api("GET", "connections") == []
    assert team.api("GET", f"queues/{queue}")["team"] == team.name
    assert [user["username"] for user in team.api("GET", "users")] == [program.user]
    [token] = [each for each in team.api("GET", "tokens") if each["user"] == program.user]

    for method, path, body in [
        ("GET", f"queues/{queue}", None),
        ("POST", "queues", {"name": f"{team.name}.squatting"}),
        ("GET", f"teams/{team.name}", None),
        ("PUT", f"teams/{team.name}/applications/{team.name}-spy", {"role": "operator"}),
        ("POST", "tokens", {"user": program.user, "label": "stolen"}),
        ("DELETE", f"tokens/{token['id']}", None),
        ("PATCH", f"users/{program.user}", {"password": "a known password"}),
        ("POST", "policies", {"name": f"{team.name}.>", "settings": {"paused": True}}),
    ]:
        assert other.call(method, path, body).status_code in (403, 404), path

    team.api("DELETE", f"teams/{team.name}/applications/{program.user}")
    assert server.client(program).get("/api/v1/whoami").status_code == 401


def test_a_team_cannot_raise_itself(server, make_team):
    team = make_team(max_bytes="1mb")
    program, outsider, path = team.application(), server.login(), f"teams/{team.name}"
    for method, called, body in [
        ("PATCH", path, {"max_bytes": 0}),
        ("PATCH", path, {"owns": ["everything.>"]}),
        ("DELETE", path, None),
        ("PUT", f"{path}/users/{outsider.user}", {"role": "viewer"}),
        ("PATCH", f"users/{program.user}", {"groups": ["operator"]}),
        ("POST", "users", {"username": unique()}),
        ("POST", "grants", {"user": program.user, "role": "operator"}),
        ("POST", "policies", {"name": ">", "settings": {"paused": True}}),
        ("POST", "notifiers", {"name": unique()}),
    ]:
        assert team.call(method, called, body).status_code == 403, called
    assert team.apply(f"teams: {{{team.name}: {{max_bytes: 0}}}}").status_code == 403
    assert (
        "Start it with" in team.call("PUT", f"{path}/applications/alice", {"role": "viewer"}).text
    )

    # An application that has been made an operator is no longer the team's to log in as.
    server.api("PATCH", f"users/{program.user}", {"groups": ["operator"]})
    assert team.call("POST", "tokens", {"user": program.user, "label": "up"}).status_code == 403
    developer = server.client(team.member("developer"))
    assert (
        developer.put(
            f"/api/v1/{path}/applications/{team.name}-x", json={"role": "viewer"}
        ).status_code
        == 403
    )


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        (">", "starts with a wildcard"),
        ("*.orders", "starts with a wildcard"),
        ("DLQ.>", "is not needed"),
        ("teama*", "Did you mean 'teama.>'"),
        ("{}.eu.>", "overlaps"),
        ("jms/*/orders", "overlaps"),
    ],
)
def test_a_name_has_one_owner(server, make_team, pattern, problem):
    body = {"name": unique(), "owns": [pattern.format(make_team().name)]}
    assert problem in server.http.post("/api/v1/teams", json=body).json()["message"]


def test_dead_letters_follow_the_rights_of_their_destination(server, make_team):
    team, other = make_team(), make_team()
    queue = team.make()
    kill_one(server, queue)
    wait_until(lambda: team.call("GET", f"browse/DLQ.{queue}").is_success)
    assert other.call("GET", f"browse/DLQ.{queue}", kind="queue").status_code == 403
    assert team.api("GET", f"queues/DLQ.{queue}")["team"] == team.name

    team.api("PATCH", f"queues/{queue}", {"name": (renamed := f"{queue}.v2")})
    assert (
        team.api("POST", f"repair/DLQ.{renamed}", {"action": "retry"}, kind="queue")["changed"] == 1
    )

    # Once another's dead letters go there too, it takes the right on both.
    server.queue(dead_letter_queue=f"DLQ.{renamed}")
    assert team.call("GET", f"browse/DLQ.{renamed}", kind="queue").status_code == 403
    with connect(server, team.lead) as connection, pytest.raises(waypost.JMSSecurity):
        connection.session().consumer(waypost.Queue(f"DLQ.{team.name}.>"))


def test_the_temporaries_dead_letters_follow_no_name(server):
    with connect(server, server.login(grants={"*": ["consume", "create"]})) as connection:
        for name in ("DLQ.temporary", "DLQ.*"):
            with pytest.raises(waypost.JMSSecurity):
                connection.session().consumer(waypost.Queue(name))


def test_pruning_touches_only_what_the_team_owns(server, make_team):
    team, other = make_team(), make_team()
    kept, dropped, theirs = team.make(), team.make(bind=[f"jms/{team.name}/old"]), other.make()
    kill_one(server, kept)
    wait_until(lambda: team.call("GET", f"queues/DLQ.{kept}").is_success)
    server.api("POST", "grants", {"user": team.lead.user, "pattern": ">", "rights": ["lookup"]})
    for each in (team, other):
        each.api("POST", "policies", {"name": f"{each.name}.>"})
    file = f"queues: [{kept}]\ntopics:\nlinks:\ncontexts:\npolicies:\nconnection_factories:"

    def pruned(answer):
        assert answer.is_success, answer.text
        return {change["name"] for change in answer.json()["changes"]}

    own = {dropped, f"jms/{team.name}/old", f"jms/{team.name}", f"{team.name}.>"}
    assert pruned(team.apply(file, prune=True, dry_run=True)) == own
    as_operator = {"prune": True, "dry_run": True, "team": team.name}
    assert pruned(server.http.post("/api/v1/apply", content=file, params=as_operator)) == own

    server.api("PUT", f"teams/{other.name}/users/{team.lead.user}", {"role": "operator"})
    assert "--team" in team.apply(file, prune=True).text
    assert pruned(team.apply(file, prune=True, team=team.name)) == own
    assert other.api("GET", f"queues/{theirs}")

    team.application()
    exported = team.http.get("/api/v1/export", params={"team": team.name}).text
    assert other.name not in exported
    assert pruned(team.apply(exported, prune=True, team=team.name)) == set()


def test_a_full_team_stops_only_itself(server, make_team):
    team, other = make_team(max_bytes="100kb"), make_team(max_bytes="100kb")
    first, second, theirs = (waypost.Queue(each.make()) for each in (team, team, other))
    kill_one(server, first.name)

    def fill(queue):
        with (
            connect(server, team.lead) as connection,
            pytest.raises(waypost.ResourceAllocation, match=team.name),
        ):
            session = connection.session()
            for _ in range(100):
                session.send_batch(queue, [bytes(1000)] * 5)

    with ThreadPoolExecutor(4) as senders:
        list(senders.map(fill, [first, second] * 2))
    assert 90_000 < team.api("GET", f"teams/{team.name}/usage")["bytes"] <= 102_400
    with connect(server) as connection:
        session = connection.session()
        session.send(theirs, bytes(50_000))
        # Its dead letters can be retried, and what is consumed or purged makes room at once.
        retry = team.api("POST", f"repair/DLQ.{first.name}", {"action": "retry"}, kind="queue")
        assert retry["changed"] == 1
        for queue in (first, second):
            team.api("POST", f"purge/{queue.name}")
        wait_until(lambda: team.call("POST", f"send/{first.name}", "x" * 50_000).is_success)
        server.api("PATCH", f"teams/{team.name}", {"max_bytes": 0})
        session.send(first, bytes(500_000))


def test_a_subscriber_that_is_full_does_not_stop_the_publisher(server, make_team):
    publishers, subscribers = make_team(max_bytes="20kb"), make_team(max_bytes="20kb")
    topic = publishers.make("topic")
    server.api(
        "POST", "grants", {"user": subscribers.lead.user, "pattern": topic, "rights": ["consume"]}
    )
    subscribers.api("POST", "declared-subscriptions", {"name": unique(), "topic": topic})
    own = subscribers.make(subscribes_to=[topic], max_depth=1, when_full="fail")
    for _ in range(10):
        publishers.api("POST", f"send/{topic}", "x" * 5000)
    used = [
        team.api("GET", f"teams/{team.name}/usage")["bytes"] for team in (publishers, subscribers)
    ]
    assert used[0] == 0 and used[1] > 100_000
    assert subscribers.call("POST", f"send/{own}", "x").status_code == 507


def test_a_topic_that_is_shared_can_be_taken_back(server, make_team):
    publishers, subscribers = make_team(), make_team(max_bytes="20kb")
    topic, lead = publishers.make("topic"), subscribers.lead.user
    grant = server.api("POST", "grants", {"user": lead, "pattern": topic, "rights": ["consume"]})
    subscribers.api("POST", "declared-subscriptions", {"name": unique(), "topic": topic})
    own = subscribers.make(subscribes_to=[topic])
    refused = server.http.delete(f"/api/v1/grants/{grant['id']}")
    assert (refused.status_code, own in refused.text) == (409, True)
    server.api("PATCH", f"queues/{own}", {"subscribes_to": []})
    server.api("DELETE", f"grants/{grant['id']}")

    # What they may no longer read or delete does not fill their quota.
    publishers.api("POST", f"send/{topic}", "x" * 30_000)
    assert subscribers.api("GET", f"teams/{subscribers.name}/usage")["bytes"] == 0

    # An operator's own route needs no grant, and stands in the way of no other change.
    server.api("PATCH", f"queues/{own}", {"subscribes_to": [topic]})
    server.api("PATCH", f"users/{lead}", {"is_active": False})


@pytest.mark.parametrize("deleted", ["messages", "queue", "topic", "subscription"])
def test_an_undo_needs_room_in_the_quota(server, make_team, deleted):
    team = make_team(max_bytes="100kb")
    kind = "queue" if deleted in ("messages", "queue") else "topic"
    first, second = team.make(kind), team.make()
    if kind == "topic":
        team.api("POST", f"receive/{first}", subscription=first, kind="topic")
    team.api("POST", f"send/{first}", "x" * 60_000)
    if deleted == "messages":
        team.api("POST", f"purge/{first}")
    elif deleted == "subscription":
        team.api("DELETE", f"subscriptions/{team.api('GET', 'subscriptions')[0]['id']}")
    else:
        team.api("DELETE", f"{kind}s/{first}", force=True)
    undo = f"jobs/{team.api('GET', 'jobs')[0]['id']}/undo"
    wait_until(lambda: team.call("POST", f"send/{second}", "x" * 60_000).is_success)
    assert team.call("POST", undo).status_code == 507
    team.api("POST", f"purge/{second}")
    team.api("POST", undo)
    assert team.api("GET", f"status/{first}")["depth"] == 1


def test_a_teams_token_makes_no_other(server, make_team):
    team = make_team()
    program = team.application()
    team.api("PUT", f"teams/{team.name}/applications/{program.user}", {"role": "operator"})
    with server.client(program) as http:
        assert http.post("/api/v1/tokens", json={"label": "for ever"}).status_code == 403


def test_the_quota_of_destinations(server, make_team):
    team = make_team(max_destinations=2)
    first = team.make(word="first")
    kill_one(server, first)  # whose dead-letter queue is free
    with ThreadPoolExecutor(4) as threads:
        names = [{"name": f"{team.name}.{n}"} for n in range(4)]
        answers = threads.map(lambda body: team.call("POST", "queues", body).status_code, names)
    assert sorted(answers) == [201, 507, 507, 507]
    with (
        connect(server, team.lead) as connection,
        pytest.raises(waypost.ResourceAllocation, match="2 destinations"),
    ):
        connection.session().send(waypost.Queue(f"{team.name}.by-first-use"), "x")
    assert team.call("POST", "queues", {"name": f"DLQ.{team.name}.nothing"}).status_code == 507
    assert team.apply(f"queues: [{first}, {team.name}.new]").status_code == 507
    buried = {"dead_letter_queue": f"{team.name}.more"}
    assert team.call("PATCH", f"queues/{first}", buried).status_code == 507
    assert team.call("POST", "policies", {"name": first, "settings": buried}).status_code == 507
    team.api("PATCH", f"queues/{first}", {"name": (first := f"{first}.renamed")})
    assert team.apply(f"queues: [{first}, {team.name}.new]", prune=True).is_success
    deletion = next(job for job in team.api("GET", "jobs") if job["undo_until"])
    assert team.call("POST", f"jobs/{deletion['id']}/undo").status_code == 507


def test_the_quota_of_connections(server, make_team):
    team, other = make_team(max_connections=2), make_team(max_connections=1)
    program = team.application()
    with ExitStack() as stack:
        first = stack.enter_context(connect(server, program))
        stack.enter_context(connect(server, team.lead, client_id=unique()))
        with pytest.raises(waypost.ResourceAllocation, match="2 connections"):
            connect(server, program)
        stack.enter_context(connect(server, other.lead))
        assert team.api("GET", f"teams/{team.name}/usage")["connections"] == 2
        first.close()
        stack.enter_context(connect(server, program))


def test_the_commands(server, tmp_path):
    name, lead = unique("team"), server.login()
    server.cli("team", "create", name, "--owns", f"{name}.>", "--set", "max_bytes=5gb")
    server.cli("team", "add", name, "--user", lead.user, "--role", "operator")
    server.cli("team", "add", name, "--application", f"{name}-api", login=lead)
    server.cli("policy", "set", f"{name}.>", "--set", "full_wait_ms=1min", login=lead)
    topic = server.topic(f"{name}.events", full_wait_ms=5)
    assert (
        "60000" in server.cli("topic", "update", topic, "--unset", "full_wait_ms", "--json").stdout
    )
    server.cli("subscription", "declare", f"{name}:ledger", topic, login=lead)
    shown = server.cli("team", "show", name, login=lead).stdout
    assert str(5 * 1024**3) in shown and f"{name}-api: application" in shown
    audited = server.api("GET", "audit", kind="team", name=name)
    assert [entry["action"] for entry in audited] == ["add member", "add member", "create"]
    assert "Pass --yes" in server.cli("team", "delete", name, check=False).stderr
    server.cli("team", "delete", name, "--yes")
    assert server.http.get(f"/api/v1/users/{name}-api").status_code == 404
    assert server.api("GET", f"topics/{topic}")["team"] == ""


def test_a_check_reports_a_queue_with_messages_as_drift_and_leaves_it(server, make_team):
    team = make_team()
    team.api("POST", f"send/{(queue := team.make())}", "kept")
    ended = server.cli(
        "apply", "-", "--prune", "--check", input="queues: []", login=team.lead, check=False
    )
    assert (ended.returncode, f"- queue {queue}" in ended.stdout) == (1, True)
    assert team.api("GET", f"status/{queue}")["depth"] == 1


def test_a_full_broker_is_still_managed_and_a_restart_keeps_it_all(spoolless):
    server = spoolless("16mb")
    topic, queue, hog = server.topic("a.events"), server.queue("a.orders"), server.queue("hog")
    with connect(server) as connection, pytest.raises(waypost.ResourceAllocation):
        for _ in range(400):
            connection.session().send(waypost.Queue(hog), bytes(100_000))
    server.api("POST", "teams", {"name": "a", "owns": ["a.>"], "max_bytes": "10kb"})
    server.api("POST", "policies", {"name": "a.>", "settings": {"max_deliveries": 2}})
    server.api("POST", "declared-subscriptions", {"name": "ledger", "topic": topic})
    server.api("POST", f"purge/{hog}", for_good=True)
    server.restart()
    wait_until(lambda: server.http.post(f"/api/v1/send/{topic}", content="x" * 8000).is_success)
    assert [row["ready"] for row in server.api("GET", "subscriptions")] == [1]
    assert "Team 'a'" in server.http.post(f"/api/v1/send/{queue}", content="x" * 8000).text
    assert server.api("GET", f"queues/{queue}")["max_deliveries"] == 2
