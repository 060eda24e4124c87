"""`waypost apply activemq.xml`. test_leaving.py compares the rights with ActiveMQ's own."""

import re
from pathlib import Path

import pytest
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from registry import auth, transfer
from registry.addresses import Origin
from registry.definitions import Right, Route
from registry.loading import current_catalog
from registry.models import Grant, Policy, Queue, Topic
from waypost.errors import IllegalArgument, JMSSecurity

SHOP = (Path(__file__).parent / "conf/activemq.xml").read_bytes()
DEBIANS = Path("/usr/share/doc/activemq/examples/conf")


def broker(inside):
    return f'<beans><amq:broker xmlns:amq="urn:any">\n{inside}</amq:broker></beans>'.encode()


def entries(text):
    return within(("destinationPolicy", "policyMap", "policyEntries"), text)


def virtual(text):
    path = ("destinationInterceptors", "virtualDestinationInterceptor", "virtualDestinations")
    return within(path, text)


def within(path, text):
    return "".join(f"<{tag}>" for tag in path) + text + "".join(f"</{t}>" for t in reversed(path))


def security(rules, users='<authenticationUser username="ann" groups="g"/>'):
    logins = within(("simpleAuthenticationPlugin", "users"), users)
    path = ("authorizationPlugin", "map", "authorizationMap", "authorizationEntries")
    return broker(within(["plugins"], logins + within(path, rules)))


def notes_of(content, by, **options):
    return "\n".join(transfer.apply(content, "xml", by, **options).notes)


def settings(kind, name, *wanted):
    model = Queue if kind == "queue" else Topic
    in_effect = model(name=name).definition(current_catalog().policies)
    found = current_catalog().find(kind, name) or in_effect
    return tuple(getattr(found, setting) for setting in wanted)


def granted(user):
    principal = auth.principal_of_user(User.objects.get(username=user))
    held = current_catalog().allowance(principal).granted
    return {(right.value, pattern) for right, on in held.items() for pattern in on}


def test_a_shops_file(admin):
    notes = notes_of(SHOP, admin)
    burial = ("dead_letter_queue", "expiry_queue", "drop_expired", "exclusive")
    assert settings("queue", "orders", *burial) == ("", "", True, False)
    assert settings("queue", "audit.new", *burial) == ("ActiveMQ.DLQ", "ActiveMQ.DLQ", False, True)
    assert settings("topic", "audit.large", *burial) == ("", "", False, False)
    redelivery = ("max_deliveries", "redelivery_delay_ms", "redelivery_max_delay_ms")
    assert settings("queue", "payments", *redelivery) == (3, 10_000, 10_000)
    assert settings("topic", "payments", *redelivery) == (10, 2000, 60_000)
    assert settings("topic", "prices", "retain_count", "unused_subscription_ms") == (
        10,
        604_800_000,
    )
    assert current_catalog().queues["payments"].forward_to == (
        Route("queue", "audit.payments"),
        Route("topic", "audit.large", "amount > 1000"),
        Route("queue", "payments"),
    )
    assert User.objects.get(username="shop").check_password("the shop's password")
    assert not User.objects.get(username="system").has_usable_password()

    lines = SHOP.decode().splitlines()
    for part in ("memoryLimit", "<import", "<persistenceAdapter", "<transportConnectors", "<bean "):
        number = next(n for n, line in enumerate(lines, 1) if part in line)
        assert re.search(rf"^Line {number}: {part.strip()}.* not kept", notes, re.MULTILINE), notes
    assert "'s password" not in notes
    assert transfer.apply(SHOP, "xml", admin).changes == []


def test_the_diff_shows_no_password_and_an_export_applies_again(admin):
    outcome = transfer.apply(SHOP, "xml", admin, dry_run=True)
    assert "(secret)" in outcome.diff
    assert "'s password" not in outcome.diff
    assert not User.objects.filter(username="shop").exists()
    transfer.apply(SHOP, "xml", admin, expect=outcome.fingerprint)
    exported = transfer.export(admin, "yaml", Origin("broker.test", 8161, secure=False)).encode()
    assert b"queue://audit.>" in exported
    assert transfer.apply(exported, "yaml", admin, prune=True).changes == []


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SHOP.replace(b"\n", b"\r\n"),
        SHOP.decode().replace("UTF-8", "UTF-16").encode("utf-16"),
        SHOP.decode().replace("UTF-8", "windows-1252").replace("A shop", "Café €").encode("cp1252"),
    ],
    ids=["Notepad", "UTF-16", "ANSI"],
)
def test_however_it_was_saved(admin, saved):
    assert transfer.apply(saved, "xml", admin, dry_run=True) == transfer.apply(
        SHOP, "xml", admin, dry_run=True
    )


def test_none_of_activemqs_own_examples_stops_it(admin):
    if not (files := sorted(DEBIANS.glob("activemq*.xml"))):
        pytest.skip("ActiveMQ's examples are not installed (apt install activemq).")
    for file in files:
        assert transfer.validate(file.read_bytes(), "xml")
        assert transfer.apply(file.read_bytes(), "xml", admin, dry_run=True).notes


def test_nobody_gets_more_than_the_file_gave(admin):
    Grant.objects.create(group=Group.objects.create(name="sales"), rights=["send"], pattern="x")
    rules = """
        <authorizationEntry queue="a.>" read="operator,sales" write="others"/>
        <authorizationEntry queue="${prefix}>" read="sales"/>
        <authorizationEntry queue="${prefix:>}" read="sales"/>
        <authorizationEntry queue="b>" read="sales"/>
        <authorizationEntry queue="c" groupClass="com.example.Role" read="sales"/>
        <!-- <authorizationEntry topic=">" read="sales"/> -->
        <authorizationEntry topic="news" read="*"/>"""
    users = '<authenticationUser username="ann" groups="operator,sales"/>'
    notes = notes_of(security(rules, users + '<authenticationUser username="bo"/>'), admin)
    assert granted("bo") == {("consume", "topic://news")}
    assert granted("ann") - granted("bo") == {("consume", "queue://a.>"), ("browse", "queue://a.>")}
    assert re.findall(r"Line (\d+): <authorizationEntry> is not kept", notes) == [
        "4",
        "5",
        "6",
        "7",
    ]
    assert "becomes 'sales-activemq'" in notes


def test_a_user_who_exists_keeps_their_password(admin):
    users = '<authenticationUser username="admin" password="from the file" groups="g"/>'
    assert "'admin' exists" in notes_of(security("", users), admin)
    assert User.objects.get(username="admin").check_password("admin-password")


def test_jaas_files_and_placeholders(admin):
    rules = '<authorizationEntry queue="${site}.>" write="${who}"/>'
    plugin = '<jaasAuthenticationPlugin configuration="activemq"/>'
    xml = re.sub(rb"<simpleAuth.*</simpleAuth\w+>", plugin.encode(), security(rules))
    files = [
        ("conf/activemq.xml", xml),
        ("conf/credentials.properties", b"site=oslo\nwho=nobody"),
        ("conf\\users.properties", b"ann=a long password\nbo=short"),
        ("conf/groups.properties", b"clerks = ann, bo"),
    ]
    notes = notes_of(files, admin, variables={"who": "clerks"})
    assert granted("ann") == granted("bo") == {("send", "queue://oslo.>")}
    assert User.objects.get(username="ann").check_password("a long password")
    assert re.search("Line 2 of users.properties: The password of 'bo' .* too short", notes)


def test_a_narrower_entry_takes_nothing_from_a_wider_one(admin):
    wide = '<individualDeadLetterStrategy queuePrefix="" queueSuffix=".dead"/>'
    text = f"""
        <policyEntry queue=">" allConsumersExclusiveByDefault="true">
          <deadLetterStrategy>{wide}</deadLetterStrategy></policyEntry>
        <policyEntry queue="b.>" memoryLimit="${{unknown}}"/>"""
    named = '<destinations><queue physicalName="a,b.1"/></destinations>'
    notes = notes_of(broker(named + entries(text)), admin)
    assert settings("queue", "a", "exclusive", "dead_letter_queue") == (True, "a.dead")
    assert settings("queue", "b.1", "exclusive", "dead_letter_queue") == (False, "")
    assert "Only the queues that this file names use <name>.dead" in notes


def test_virtual_destinations_with_other_names(admin):
    Queue.objects.create(name="For.mail.news.eu")
    text = """
        <virtualTopic name="news.>" prefix="For.*."/>
        <compositeTopic name="logs.>"><forwardTo><queue name="all"/></forwardTo></compositeTopic>
        <compositeQueue name="by.xpath"><forwardTo>
          <filteredDestination selector="XPATH '/a'" queue="x"/></forwardTo></compositeQueue>"""
    notes = notes_of(broker(virtual(text)), admin)
    assert settings("queue", "For.mail.news.eu", "subscribes_to") == ((Route("topic", "news.eu"),),)
    assert settings("topic", "logs.web", "forward_to") == ((Route("queue", "all"),),)
    assert settings("queue", "logs.web", "forward_to") == ((),)
    assert "Line 5: <compositeQueue> is not kept" in notes
    assert not current_catalog().queues.keys() & {"x", "by.xpath"}


def test_no_entity_is_followed(admin, tmp_path):
    (part := tmp_path / "part.xml").write_text('<queue physicalName="smuggled"/>')
    doctype = f'<!DOCTYPE beans [<!ENTITY part SYSTEM "{part.as_uri()}">]>'.encode()
    inside = '<destinations>&part;<queue physicalName="own"/></destinations>'
    assert "no entity is followed" in notes_of(doctype + broker(inside), admin)
    assert [*current_catalog().queues] == ["own"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "Line 1: This is not well-formed XML"),
        (broker("<destinations>\n"), "Line 3: .*mismatched tag"),
        (b"<configuration><core/></configuration>", "no <broker>"),
        (b'<!DOCTYPE beans [<!ENTITY a "aaaa">]>' + broker(""), "No entity is followed"),
        (b'<!DOCTYPE beans SYSTEM "beans.dtd">' + broker(""), "No outside DTD"),
        (broker("<a>" * 500), "100 deep"),
        (b'<?xml version="1.0" encoding="Shift_JIS"?><broker/>', "Save it as UTF-8"),
    ],
)
def test_refusals(admin, content, reason):
    with pytest.raises(IllegalArgument, match=reason):
        transfer.apply(content, "xml", admin)


def test_it_takes_an_operator_and_never_prunes(admin, holder):
    with pytest.raises(JMSSecurity, match="operator"):
        transfer.apply(SHOP, "xml", holder({">": "create configure"}), dry_run=True)
    with pytest.raises(IllegalArgument, match="cannot prune"):
        transfer.apply(SHOP, "xml", admin, prune=True)


def test_a_grant_or_a_policy_for_one_kind(holder):
    user, known = holder({"queue://a.>": "consume"}), current_catalog()
    asked = [
        ("a.b", "queue"),
        ("a.>", "queue"),
        ("a.b", "topic"),
        ("a.b", ""),
        ("DLQ.a.b", "queue"),
    ]
    assert [known.permits(user, Right.CONSUME, *it) for it in asked] == [1, 1, 0, 0, 0]
    with pytest.raises(ValidationError, match="can give only send"):
        holder({"topic://a": "repair"})
    with pytest.raises(ValidationError, match="A topic has no such setting"):
        Policy.objects.create(name="topic://>", settings={"exclusive": True})
    for pattern, depth in {"queue://a.>": 1, "a.>": 2}.items():
        Policy.objects.create(name=pattern, settings={"max_depth": depth})
    assert [settings(kind, "a.b", "max_depth") for kind in ("queue", "topic")] == [(1,), (2,)]
