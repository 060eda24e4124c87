"""Export and apply."""

import pytest

from registry import hooks, transfer
from registry.addresses import Origin
from registry.loading import current_catalog
from registry.models import AuditEntry, ConnectionFactory, Queue
from waypost.errors import IllegalArgument, IllegalState, JMSSecurity, WaypostError

ORIGIN = Origin("broker.test", 8161, secure=False)
SHOP = """\
queues:
  orders:
    description: Café
    bind: [jms/orders]
    max_depth: 100
    exclusive: yes
  billing:
    subscribes_to:
      - name: events.>
        selector: region = 'eu'
  no:
    bind: []
topics:
  "007": {retain_count: 5, forward_to: [queue://billing]}
connection_factories:
  fast: {transport: TCP, bind: jms/fast}
links:
  inbox: jms/orders
contexts: [spare/room]
groups:
  shop:
    grants: [{pattern: orders, role: application}]
users:
  till: {groups: [shop], grants: [{pattern: "jms/>", rights: [lookup]}]}
"""
JNDI = """\
# Written by the shop
java.naming.factory.initial = org.apache.activemq.jndi.ActiveMQInitialContextFactory
java.naming.provider.url = tcp://old-broker.test:61616
connectionFactoryNames = ConnectionFactory, \\
    jms/cf
connection.jms/cf.prefetchPolicy.all = 1
prefetchPolicy.queuePrefetch: 10
password = hunter2
queue.jms/orders = orders\t
queue.Caf\\u00e9 orders
topic.MyTopic=example.MyTopic
"""


def apply(text, by, format="yaml", **options):
    return transfer.apply(text.encode() if isinstance(text, str) else text, format, by, **options)


def test_a_file_is_applied_and_an_export_brings_it_back(admin):
    empty = transfer.export(admin, "yaml", ORIGIN)
    apply(SHOP, admin)
    known = current_catalog()
    assert (known.resolve("inbox").max_depth, known.resolve("007").retain_count) == (100, 5)
    assert "no" in known.queues
    assert "no" not in known.bindings
    assert apply(SHOP, admin).changes == []

    full = transfer.export(admin, "yaml", ORIGIN)
    assert "md5$" not in full
    assert apply(full, admin, prune=True).changes == []
    apply(empty, admin, prune=True)
    assert transfer.export(admin, "yaml", ORIGIN) == empty
    apply(full, admin)
    assert transfer.export(admin, "yaml", ORIGIN) == full


def test_a_dry_run_shows_the_diff_that_is_then_held_to(admin):
    apply("queues: {a: {max_depth: 1}}", admin)
    before, entries = current_catalog(), AuditEntry.objects.count()
    text = "queues: {a: {max_depth: 2}, b: {bind: a}}"
    plan = apply(text, admin, dry_run=True)
    assert plan.diff.splitlines() == [
        "~ queue a",
        "    max_depth: 1 -> 2",
        "+ queue b",
        "~ name a",
        '    holds: "queue a" -> "queue b"',
    ]
    assert (current_catalog(), AuditEntry.objects.count()) == (before, entries)
    Queue.objects.create(name="b")
    with pytest.raises(IllegalState, match="changed since"):
        apply(text, admin, expect=plan.fingerprint)
    assert current_catalog().queues["a"].max_depth == 1


def test_statements_do_not_grow_with_the_number_of_queues(admin, django_assert_max_num_queries):
    def file(depth):
        lines = (f"  q{n}: {{max_depth: {depth}, bind: app{n}/in}}\n" for n in range(300))
        return "queues:\n" + "".join(lines)

    for content, prune in ((file(1), False), (file(2), False), ("queues: [kept]", True)):
        with django_assert_max_num_queries(200):
            assert len(apply(content, admin, prune=prune).changes) >= 300
    assert [entry.action for entry in AuditEntry.objects.filter(name="q7")] == [
        "delete",
        "change",
        "create",
    ]


def test_nothing_goes_unless_asked_and_no_messages_unless_forced(admin):
    guarded = []
    hooks.provide_depth(lambda going: [3 if each.name == "billing" else 0 for each in going])
    hooks.guard_delete(lambda going: [guarded.append(each.name) or most for each, most in going])
    apply(SHOP, admin)
    Queue.objects.create(name="DLQ.orders")
    assert apply("queues: [orders]", admin).changes == []
    before = current_catalog()
    with pytest.raises(IllegalState):
        apply("queues: [orders]", admin, prune=True)
    plan = apply("queues: [orders]", admin, prune=True, force=True, dry_run=True)
    assert plan.notes == [
        "The queue 'billing' holds 3 messages, which will go with it.",
        "The topic '007' forwards to queue://billing, which will not exist. Sends to it will fail.",
    ]
    assert (current_catalog(), guarded) == (before, [])
    apply("queues: [orders]", admin, prune=True, force=True)
    assert {*guarded} == {"billing", "no"}
    after = current_catalog()
    assert {*after.queues} == {"orders", "DLQ.orders"}
    assert after.resolve("inbox").max_depth == 0
    assert (after.topics, after.factories) == (before.topics, before.factories)


@pytest.mark.parametrize(
    "saved",
    [
        SHOP.replace("\n", "\r\n").encode("utf-8-sig"),
        SHOP.encode("utf-16"),
        f"---\n{SHOP}\n\n---\n".replace("\n", "  \n").encode(),
        SHOP.replace("max_depth: 100", "max_depth:\t'100' # most").encode(),
        SHOP.replace("    max_depth: 100", "    <<: *small")
        .replace("queues:", "x-small: &small {max_depth: 100}\nqueues:")
        .encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_result(admin, saved):
    assert apply(saved, admin, dry_run=True).diff == apply(SHOP, admin, dry_run=True).diff


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_depth", "max_dept", "Line 5: .*Did you mean 'max_depth'"),
        ("100", "1,000", "Line 5: max_depth is a plain whole number"),
        ("100", "-1", "Line 5: max_depth: "),
        ("yes", "sure", "Line 6: exclusive is true or false"),
        ("    exclusive", "\texclusive", "Line 6: .*not tabs"),
        ("  billing:\n", "  orders:\n", "Line 7: 'orders' is on line 2"),
        ("region = 'eu'", "region == 1", "Line 8: subscribes_to: "),
        ("bind: []", "bind: jms/orders", "Line 12: .*bound on line 4"),
        ("bind: []", "bind: jms/orders/x", "Line 12: .*not a context"),
        ("topics", "Topic", "Line 13: .*Did you mean 'topics'"),
        ("TCP", "udp", "Line 16: .*transport"),
        ("groups: [shop]", "groups: [shopp]", "Line 24: .*Did you mean 'shop'"),
        ("Café", "Caf\udce9", "Line 3: Save the file as UTF-8"),
    ],
)
def test_a_mistake_names_its_line_and_changes_nothing(admin, old, new, message):
    before = current_catalog()
    with pytest.raises(WaypostError, match=message):
        apply(SHOP.replace(old, new).encode(errors="surrogateescape"), admin)
    assert current_catalog() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "none of the sections"),
        ("queues: " + "[" * 100_000, "nest"),
        ("queues: &a [*a]", "aliases"),
        ("queues: &a {<<: *a}", "aliases"),
        ("#" * (transfer.MAX_BYTES + 1), "limit"),
    ],
    ids=["empty", "deep", "circular", "merged into itself", "large"],
)
def test_files_past_the_limits_are_refused(admin, text, message):
    with pytest.raises(IllegalArgument, match=message):
        apply(text, admin, prune=True)


def test_a_file_needs_the_rights_of_each_change_and_exports_only_what_is_visible(admin, holder):
    apply(SHOP, admin)
    team = holder({"team.>": "lookup create configure"})
    with pytest.raises(JMSSecurity, match="Line 3"):
        apply("queues:\n  team.a:\n  theirs:\n", team)
    with pytest.raises(JMSSecurity):
        apply("users: {me: {groups: [operator]}}", team)
    apply("queues: [team.a]", team, prune=True)
    assert {*current_catalog().queues} == {"orders", "billing", "no", "team.a"}
    for format in ("yaml", "properties"):
        exported = transfer.export(team, format, ORIGIN)
        assert "team.a" in exported
        assert "orders" not in exported
        assert "till" not in exported


@pytest.mark.parametrize(
    "saved",
    [
        JNDI.encode(),
        JNDI.replace("\n", "\r\n").encode("utf-8-sig"),
        JNDI.replace("shop", "café").encode("latin-1"),
    ],
)
def test_activemq_properties_are_read(admin, saved):
    outcome = apply(saved, admin, "properties")
    known = current_catalog()
    assert known.resolve("jms/orders").name == known.resolve("Café").name == "orders"
    assert known.resolve("MyTopic").kind == "topic"
    factories = {
        row.name: (row.prefetch, row.openwire_url) for row in ConnectionFactory.objects.all()
    }
    assert (factories["ConnectionFactory"], factories["jms/cf"]) == ((10, ""), (1, ""))
    assert [note.split(" is ")[0] for note in outcome.notes] == [
        "Line 3: java.naming.provider.url",
        "Line 8: password",
    ]
    assert "hunter2" not in repr(outcome)


@pytest.mark.parametrize(
    "factory",
    [
        "connectionFactory.Shop=tcp://old:61616?clientID=till&password=hunter2",
        "connectionfactory.Shop = failover:(amqp://old?a=b)?jms.clientID=till",
        "connectionfactory.Shop = amqp://old\nproperty.connectionfactory.Shop.clientID=till",
    ],
)
def test_those_of_artemis_and_qpid_are_read_and_the_rest_is_listed(admin, factory):
    rest = "queue.jms/orders=orders\ntopic.all=prices.>\nqueue.two=a,b\nmy.app.colour=red\n"
    outcome = apply(rest + factory, admin, "properties")
    assert current_catalog().resolve("jms/orders").name == "orders"
    assert ConnectionFactory.objects.get(name="Shop").client_id == "till"
    assert not ConnectionFactory.objects.filter(name="XAConnectionFactory")
    assert sorted(note.partition(":")[0] for note in outcome.notes) == [
        f"Line {n}" for n in range(2, 6)
    ]
    assert "hunter2" not in repr(outcome)


def test_a_file_of_other_properties_is_refused(admin):
    with pytest.raises(IllegalArgument, match="names no queue"):
        apply("server.port=80", admin, "properties")


@pytest.mark.parametrize("line", ["queu.a = b", "queue.a =", 'queue.a = "b"', "queue.a = b # c"])
def test_a_mistake_in_properties_names_its_line(admin, line):
    with pytest.raises(IllegalArgument, match="Line 12: "):
        apply(JNDI + line, admin, "properties")
    assert not Queue.objects.exists()


def test_exported_properties_change_nothing_when_applied(admin):
    apply(SHOP, admin)
    apply("queues: {'a b=c': {bind: 'я:x y'}}", admin)
    exported = transfer.export(admin, "properties", ORIGIN)
    assert "queue.inbox=orders\n" in exported
    assert "broker.test" in exported
    assert apply(exported, admin, "properties").changes == []
