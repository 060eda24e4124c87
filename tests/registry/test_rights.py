"""Who may do what to the registry, and how logins are checked."""

import pytest
from django.contrib.auth import hashers
from django.contrib.auth.models import Group, User

from registry import access, auth, destinations, factories, lookups, naming
from registry.definitions import Right
from registry.loading import current_catalog
from registry.models import AuditEntry, ConnectionFactory, Grant, Queue, Token
from registry.naming import Link
from registry.throttle import Throttle, TooManyFailures
from tests.support.naming import unique
from waypost.errors import IllegalState, JMSSecurity, NameNotFound


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({"name": "mine", "subscribes_to": ["pay.>"]}, {"pay.>": "consume", "mine": "send"}),
        ({"name": "mine", "forward_to": ["topic://pay"]}, {"mine": "consume", "pay": "send"}),
        ({"name": "mine", "dead_letter_queue": "pay"}, {"mine": "consume", "pay": "send"}),
        ({"name": "mine", "expiry_queue": "pay"}, {"mine": "consume", "pay": "send"}),
        (
            {"name": "Consumer.me.VirtualTopic.Pay"},
            {"VirtualTopic.Pay": "consume", "Consumer.>": "send"},
        ),
    ],
)
def test_a_route_takes_consume_on_its_source_and_send_on_its_target(holder, settings, needed):
    for pattern, right in needed.items():
        with pytest.raises(JMSSecurity):
            destinations.save(Queue(**settings), holder({">": "create", pattern: right}))
    assert not Queue.objects.exists()
    destinations.save(Queue(**settings), holder({">": "create", **needed}))
    assert Queue.objects.get().name == settings["name"]


def test_a_wildcard_route_needs_a_right_that_covers_it(holder):
    narrow = holder({"mine": "create send", "pay.*": "consume"})
    with pytest.raises(JMSSecurity, match=r"consume right on 'pay\.>'"):
        destinations.save(Queue(name="mine", subscribes_to=["pay.>"]), narrow)


def test_a_standing_route_does_not_block_other_changes(holder):
    queue = Queue.objects.create(name="mine", subscribes_to=["pay"])
    queue.max_depth = 3
    destinations.save(queue, holder({"mine": "configure"}))
    assert Queue.objects.get().max_depth == 3


def test_renaming_cannot_move_messages_under_ones_own_rights(holder):
    queue = Queue.objects.create(name="pay")
    queue.name = "mine"
    with pytest.raises(JMSSecurity, match="consume right on 'pay'"):
        destinations.save(queue, holder({">": "configure", "mine": "create send consume"}))


def test_forcing_a_deletion_takes_the_repair_right(holder):
    queue = Queue.objects.create(name="q")
    with pytest.raises(JMSSecurity, match="repair"):
        destinations.delete(queue, holder({">": "configure"}), messages=None)


def test_lookups_show_only_the_way_to_what_is_granted(admin, holder):
    destinations.save(Queue(name="q"), admin, bind=["jms/mine", "jms/theirs", "other/x"])
    user = holder({"jms/mine": "lookup"})
    known = current_catalog()
    assert [leaf for leaf, _ in lookups.children(known, "", user)] == ["jms"]
    assert [leaf for leaf, _ in lookups.children(known, "jms", user)] == ["mine"]
    for name in ("jms/theirs", "jms/unbound", "java:/other/x", "other"):
        with pytest.raises(JMSSecurity):
            lookups.lookup(known, name, user)
    assert known.sees(user, known.queues["q"])
    assert not known.permits(user, Right.SEND, "q")


def test_names_cannot_be_used_to_reach_past_ones_rights(admin, holder):
    secret = Queue(name="secret")
    destinations.save(secret, admin, bind=["hidden/secret", "team/given"])
    naming.bind("team/door", Link("hidden"), admin)
    hidden = Queue.objects.create(name="unnamed")
    team = holder({"team/>": "lookup create configure"})
    for attempt in (
        lambda: naming.bind("team/peek", Link("hidden"), team),
        lambda: naming.bind("team/peek", hidden, team),
        lambda: naming.bind("team/door/planted", naming.Context(), team),
        lambda: naming.unbind("team/given", team),
        lambda: naming.rename("team", "elsewhere", team),
        lambda: factories.save(ConnectionFactory(name="f"), team, bind=["team/f"]),
    ):
        with pytest.raises(JMSSecurity):
            attempt()
    assert naming.bind("team/own", Link("./given"), team).type == "link"


@pytest.mark.parametrize("how", ["password", "inactive", "deleted"])
def test_a_login_stops_being_valid(admin, holder, how):
    principal = holder({">": "send"})
    user = User.objects.get(pk=principal.user_id)
    assert auth.authenticate(user.username, "a-password", None, peer="127.0.0.1") == principal
    if how == "deleted":
        access.delete(user, admin)
    else:
        user.is_active = how != "inactive"
        access.save_user(user, admin, password="another one" if how == "password" else None)
    assert not current_catalog().is_valid(principal)
    assert not current_catalog().permits(principal, Right.SEND, "q")
    with pytest.raises(JMSSecurity):
        auth.authenticate(user.username, "a-password", None, peer="127.0.0.1")


def test_a_token_is_stored_hashed_and_can_be_revoked(holder):
    owner, other = holder({">": "send"}), holder({})
    token, secret = access.create_token("ci", owner)
    principal = auth.authenticate(None, None, secret, peer="")
    assert auth.authenticate("anyone", secret, None, peer="") == principal
    assert current_catalog().permits(principal, Right.SEND, "q")
    assert secret not in repr([*Token.objects.values(), *AuditEntry.objects.values()])
    with pytest.raises(JMSSecurity, match="cannot make another"):
        access.create_token("child", principal)
    with pytest.raises(NameNotFound):
        access.revoke_token(token.pk, other)
    access.revoke_token(token.pk, owner)
    assert not current_catalog().is_valid(principal)
    assert current_catalog().is_valid(owner)


def test_the_last_operator_cannot_be_removed(admin, holder):
    second = holder({})
    user = User.objects.get(pk=second.user_id)
    with pytest.raises(IllegalState):
        access.delete(User.objects.get(username="admin"), admin)
    access.save_user(user, admin, groups=Group.objects.filter(name="operator"))
    access.delete(User.objects.get(username="admin"), second)
    with pytest.raises(IllegalState):
        access.delete(Grant.objects.get(group__name="operator"), second)
    assert current_catalog().is_operator(second)


def test_anonymous_clients_have_only_the_role_that_is_set(registry, settings):
    with pytest.raises(JMSSecurity, match="WAYPOST_ANONYMOUS_ROLE"):
        auth.anonymous()
    settings.WAYPOST_ANONYMOUS_ROLE = "application"
    held = [right for right in Right if current_catalog().permits(auth.anonymous(), right, "q")]
    assert held == ["lookup", "send", "consume"]


def test_a_password_is_hashed_once_whether_right_or_wrong(holder, monkeypatch):
    name, checked = holder({}).name, []
    check = hashers.check_password
    monkeypatch.setattr(hashers, "check_password", lambda *a: checked.append(a) or check(*a))
    for _ in range(30):
        with pytest.raises(JMSSecurity, match="wrong"):
            auth.authenticate(name, "an old one", None, peer="127.0.0.1")
        assert auth.authenticate(name, "a-password", None, peer="127.0.0.1").name == name
    assert len(checked) == 2


def test_guessing_is_throttled_by_address_whatever_the_port(holder, client):
    name = holder({}).name
    auth.authenticate(name, "a-password", None, peer="127.0.0.1")
    for port in range(10):
        with pytest.raises(JMSSecurity, match="wrong"):
            auth.authenticate(name, unique(), None, peer=f"127.0.0.1:{port}")
    with pytest.raises(TooManyFailures):
        auth.authenticate(name, "a-password", None, peer="127.0.0.1:99")
    assert auth.authenticate(name, "a-password", None, peer="[::1]:99").name == name
    page = client.post("/login/", {"username": name, "password": "a-password"})
    assert "Too many failed logins" in page.text


def test_the_throttle_forgets():
    now = 0
    throttle = Throttle(limit=2, window_s=60, clock=lambda: now)
    throttle.fail("key", b"a")
    now = 20
    throttle.fail("key", b"b")
    with pytest.raises(TooManyFailures, match="in 40 s"):
        throttle.check("key")
    now = 61
    throttle.check("key")
    assert not throttle.has_failed("key", b"a")
