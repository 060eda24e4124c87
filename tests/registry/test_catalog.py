"""The catalog follows every way of writing, and the hooks hear of each."""

import random
from contextlib import suppress

import pytest
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import transaction

from registry import audit, changes, destinations, hooks, naming, tasks
from registry.loading import current_catalog, load_catalog
from registry.models import AuditEntry, Binding, CatalogChange, Destination, Queue, Topic
from waypost.errors import IllegalState, WaypostError


def test_incremental_loads_agree_with_a_full_one(admin):
    rng = random.Random(7)

    def name():
        return rng.choice(["a", "b", "c/d", "c/e"])

    def renamed():
        for row in Destination.objects.filter(name=name()):
            row.name, row.max_depth = name(), rng.randrange(9)
            row.save()

    steps = [
        lambda: destinations.ensure(rng.choice(["queue", "topic"]), name(), admin),
        lambda: Destination.objects.filter(name=name()).delete(),
        lambda: naming.rebind(name(), naming.find("queue", name()), admin, parents=True),
        lambda: naming.rename(*rng.sample(["a", "b", "c", "z"], 2), admin),
        lambda: User.objects.get_or_create(username="u")[0].groups.set(
            rng.sample([*Group.objects.all()], 2)
        ),
        renamed,
    ]
    known = load_catalog()
    for _ in range(60):
        for step in rng.choices(steps, k=3):
            with suppress(WaypostError, ValidationError), transaction.atomic():
                step()
        known = load_catalog(known)
        assert known == load_catalog()


def test_one_change_reads_one_row_and_no_change_reads_none(admin, django_assert_num_queries):
    kept, changed = Queue.objects.create(name="kept"), Queue.objects.create(name="changed")
    known = load_catalog()
    with django_assert_num_queries(1):
        assert load_catalog(known) is known
    changed.paused = True
    changed.save()
    fresh = load_catalog(known)
    assert fresh.queues["changed"].paused
    assert not known.queues["changed"].paused
    assert fresh.by_uid[kept.uid] is known.by_uid[kept.uid]


def test_a_node_that_missed_tidied_changes_reads_everything(admin, monkeypatch):
    known = load_catalog()
    for name in "abc":
        Queue.objects.create(name=name)
    monkeypatch.setattr(tasks, "_REVISIONS_KEPT", 0)
    tasks.tidy()
    assert CatalogChange.objects.count() == 1
    assert {*load_catalog(known).queues} == {*"abc"}


def test_a_commit_is_announced_once_and_a_rollback_never(admin, django_capture_on_commit_callbacks):
    heard = []
    hooks.on_change(heard.append)
    with django_capture_on_commit_callbacks(execute=True):
        with changes.editing(admin):
            destinations.save(Queue(name="a"), admin, bind=["x/y", "z"])
        with pytest.raises(WaypostError):
            destinations.save(Queue(name="b"), admin, bind=["z"])
    assert heard == [current_catalog().revision]
    assert {*current_catalog().queues} == {"a"}


def test_no_way_of_deleting_passes_the_guard(admin, client):
    def guard(condemned):
        if condemned[0][1] == 0:
            raise IllegalState("It holds messages.")
        return [3]

    gone = []
    hooks.guard_delete(guard)
    hooks.on_deleting(gone.append)
    queue = Queue(name="full")
    destinations.save(queue, admin)
    for attempt in (
        lambda: destinations.delete(queue, admin),
        Queue.objects.get().delete,
        Destination.objects.all().delete,
    ):
        with pytest.raises(IllegalState), transaction.atomic():
            attempt()
    client.force_login(User.objects.get(username="admin"))
    page = client.post(f"/admin/registry/queue/{queue.pk}/delete/", {"post": "yes"}, follow=True)
    assert "It holds messages." in page.text
    assert current_catalog().resolve("full").uid == queue.uid
    destinations.delete(queue, admin, messages=None)
    assert [(each.definition.uid, each.messages) for each in gone] == [(queue.uid, 3)]
    assert not Binding.objects.filter(path="full").exists()


@pytest.mark.parametrize(
    ("row", "field"),
    [
        (Queue(name="a,b"), "name"),
        (Queue(name="a", max_depth=-1), "max_depth"),
        (Queue(name="a", retain_count=1), "retain_count"),
        (Topic(name="a", exclusive=True), "exclusive"),
        (Queue(name="a", dead_letter_queue="a"), "dead_letter_queue"),
        (Queue(name="a", forward_to=["b.*"]), "forward_to"),
        (Queue(name="a", subscribes_to=["queue://b"]), "subscribes_to"),
        (Queue(name="a", subscribes_to=[{"name": "b", "selector": "x =="}]), "subscribes_to"),
    ],
)
def test_even_the_shell_is_validated(registry, row, field):
    with pytest.raises(ValidationError) as raised:
        row.save()
    assert [*raised.value.message_dict] == [field]


def test_a_destinations_audit_trail_survives_a_rename(admin):
    queue = Queue(name="a")
    destinations.save(queue, admin)
    queue.name, queue.max_depth = "b", 5
    destinations.save(queue, admin)
    queue.save()  # changes nothing
    trail = [(e.actor, e.action, e.detail) for e in audit.of(queue.uid)]
    assert trail == [("admin", "change", {"max_depth": 5, "was": "a"}), ("admin", "create", {})]


def test_routes_follow_a_rename(admin):
    """EXT-24"""
    target = Queue.objects.create(name="target")
    Queue.objects.create(name="source", forward_to=["target"], dead_letter_queue="target")
    target.name = "moved"
    destinations.save(target, admin)
    destinations.save(Queue(name="late", expiry_queue="target"), admin)
    known = current_catalog()
    source = known.queues["source"]
    assert (source.forward_to[0].name, source.dead_letter_queue) == ("moved", "moved")
    assert known.queues["late"].expiry_queue == "moved"


def test_django_admin_writes_as_its_user_and_shows_every_page(admin, client):
    client.force_login(User.objects.get(username="admin"))
    form = {"name": "q", "bind": "jms/q", "subscribes_to": "a.>, x = 1\r\n"}
    assert client.post("/admin/registry/queue/add/", form).status_code == 302
    queue = current_catalog().resolve("jms/q")
    assert (queue.subscribes_to[0].selector, queue.max_deliveries) == ("x = 1", 7)
    assert AuditEntry.objects.get(uid=queue.uid).actor == "admin"
    assert "holds a comma" in client.post("/admin/registry/queue/add/", {"name": "a,b"}).text
    form = {"username": "new", "new_password": "long enough", "is_active": "on"}
    assert client.post("/admin/auth/user/add/", form).status_code == 302
    assert User.objects.get(username="new").check_password("long enough")
    models = ("queue", "connectionfactory", "binding", "grant", "auditentry")
    for model in ("auth/user", "auth/group", *(f"registry/{name}" for name in models)):
        rows = client.get(f"/admin/{model}/").context["cl"].result_list
        assert client.get(f"/admin/{model}/{rows[0].pk}/change/").status_code == 200
