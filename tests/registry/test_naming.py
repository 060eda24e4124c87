"""The name tree."""

import pytest

from registry import destinations, lookups, naming
from registry.loading import current_catalog
from registry.models import Queue
from registry.naming import Context, Link
from waypost import errors


@pytest.fixture
def orders(admin):
    queue = Queue(name="orders")
    destinations.save(queue, admin, bind=["jms/orders"])
    return queue


def resolved(name):
    return current_catalog().resolve(name).name


def listed(name, by):
    return [(leaf, entry.type) for leaf, entry in lookups.children(current_catalog(), name, by)]


def test_unbound_names_and_bad_parents_are_told_apart(admin, orders):
    """NAME-2, NAME-14"""
    before = current_catalog()
    for name, error in [
        ("jms/other", errors.NameNotFound),
        ("nowhere/x", errors.NameNotFound),
        ("jms/orders/x", errors.NotContext),
    ]:
        with pytest.raises(error):
            lookups.lookup(before, name, admin)
    with pytest.raises(errors.NameNotFound):
        naming.bind("nowhere/x", orders, admin)
    with pytest.raises(errors.NotContext):
        naming.bind("jms/orders/x", orders, admin, parents=True)
    assert current_catalog().bindings == before.bindings


def test_a_failed_lookup_suggests_only_what_the_caller_may_see(admin, orders, holder):
    """NAME-2a"""
    with pytest.raises(errors.NameNotFound, match="Did you mean 'jms/orders'"):
        lookups.lookup(current_catalog(), "jms/Ordres", admin)
    narrow = holder({"jms/Ordres": "lookup"})
    with pytest.raises(errors.NameNotFound) as raised:
        lookups.lookup(current_catalog(), "jms/Ordres", narrow)
    assert "orders" not in str(raised.value)


def test_the_empty_name_is_the_context_and_cannot_be_written(admin, orders):
    """NAME-3"""
    assert lookups.lookup(current_catalog(), "", admin).type == "context"
    with pytest.raises(errors.InvalidName):
        naming.rebind("", orders, admin)


def test_bind_refuses_a_taken_name_and_rebind_replaces(admin, orders):
    """NAME-4"""
    other = Queue.objects.create(name="other")
    for target in (other, Context()):
        with pytest.raises(errors.NameAlreadyBound):
            naming.bind("jms/orders", target, admin)
    naming.rebind("jms/orders", other, admin)
    naming.rebind("jms/new", other, admin)
    assert (resolved("jms/orders"), resolved("jms/new")) == ("other", "other")


def test_only_empty_contexts_go_and_destinations_stay(admin, orders):
    """NAME-5, NAME-6, NAME-12"""
    naming.unbind("jms/absent", admin, only_context=True)
    with pytest.raises(errors.NotContext):
        naming.unbind("jms/orders", admin, only_context=True)
    with pytest.raises(errors.ContextNotEmpty):
        naming.unbind("jms", admin)
    with pytest.raises(errors.ContextNotEmpty):
        naming.rebind("jms", orders, admin)
    naming.unbind("jms/orders", admin)
    naming.unbind("jms", admin, only_context=True)
    assert "jms" not in current_catalog().bindings
    assert "orders" in current_catalog().queues


def test_rename_moves_a_subtree_or_nothing(admin, orders):
    """NAME-7"""
    naming.bind("jms/deep/er", orders, admin, parents=True)
    naming.bind("JMS/upper", orders, admin, parents=True)
    before = current_catalog().bindings
    for old, new, error in [
        ("jms", "JMS", errors.NameAlreadyBound),
        ("absent", "x", errors.NameNotFound),
        ("jms", "jms/deep/x", errors.InvalidName),
        ("jms", "y" * 496, errors.InvalidName),  # too long only for the names below it
    ]:
        with pytest.raises(error):
            naming.rename(old, new, admin)
    assert current_catalog().bindings == before
    naming.rename("jms", "apps/shop", admin, parents=True)
    assert [*map(resolved, ["apps/shop/orders", "apps/shop/deep/er", "JMS/upper"])] == [
        "orders"
    ] * 3
    assert not [path for path in current_catalog().bindings if path.startswith("jms")]


def test_list_gives_direct_children_in_order(admin, orders):
    """NAME-8"""
    naming.bind(r"jms/a\/b", Link("jms/orders"), admin)
    naming.bind("jms/z/below", orders, admin, parents=True)
    assert listed("jms", admin) == [("a/b", "link"), ("orders", "queue"), ("z", "context")]


def test_links_are_followed_except_by_writes_to_the_link_itself(admin, orders):
    """NAME-9"""
    naming.bind("alias", Link("jms"), admin)
    naming.bind("alias/near", Link("./orders"), admin)
    assert resolved("alias/near") == resolved("jms/near") == "orders"
    link = lookups.lookup(current_catalog(), "alias/near", admin, follow=False)
    assert (link.type, link.target) == ("link", "./orders")
    naming.unbind("alias/near", admin)
    assert listed("alias", admin) == [("orders", "queue")]


def test_links_may_dangle_but_not_run_past_sixteen_hops(admin, orders):
    """NAME-10"""
    naming.bind("dangling", Link("absent"), admin)
    with pytest.raises(errors.NameNotFound):
        resolved("dangling")
    for hop in range(1, 18):
        naming.bind(f"hop{hop}", Link(f"hop{hop - 1}" if hop > 1 else "jms/orders"), admin)
    assert resolved("hop16") == "orders"
    with pytest.raises(errors.LinkLoop):
        resolved("hop17")


def test_java_prefixes_read_the_same_binding(admin, orders):
    """NAME-11"""
    assert resolved("java:comp/env/jms/orders") == resolved("java:/jms/orders") == "orders"
    with pytest.raises(errors.OperationNotSupported):
        naming.bind("java:comp/env/x", orders, admin)


def test_first_use_creates_only_with_the_right_and_binds_only_a_free_name(admin, orders, holder):
    """NAME-14"""
    maker = holder({"new.>": "create", "jms/orders": "create"})
    with pytest.raises(errors.InvalidDestination):
        destinations.ensure("queue", "other", maker)
    for _ in range(2):
        destinations.ensure("queue", "new.one", maker)
    destinations.ensure("queue", "jms/orders", maker)
    assert (resolved("new.one"), resolved("jms/orders")) == ("new.one", "orders")
    assert {*current_catalog().queues} == {"orders", "new.one", "jms/orders"}


def test_history_tells_who_and_any_change_can_be_reverted(admin, orders):
    naming.rebind("jms/orders", Queue.objects.create(name="next"), admin)
    swap, first = naming.history("jms/orders", admin)
    assert (swap.actor, swap.old_target, swap.new_target) == ("admin", "orders", "next")
    orders.name = "orders.old"
    destinations.save(orders, admin)
    naming.revert(swap.pk, admin)
    assert resolved("jms/orders") == "orders.old"
    naming.revert(first.pk, admin)
    assert "jms/orders" not in current_catalog().bindings
    destinations.delete(orders, admin)
    with pytest.raises(errors.IllegalState, match="deleted since"):
        naming.revert(swap.pk, admin)
