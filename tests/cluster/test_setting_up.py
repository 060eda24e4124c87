"""Where destinations are put, what a cluster has to be like, and what is shown of it."""

from collections import Counter

import pytest
import trustme

from messaging.store import layout
from tests.cluster.placed import shard_of
from tests.server.passing import round_trip
from tests.server.test_backup import findings
from tests.server.test_redis_logins import QUOTED, grant, run_a_job_in_celery
from tests.support.clients import take
from tests.support.waiting import wait_until
from waypost import Queue, Topic


@pytest.mark.parametrize("shards", [12, 24, 240])
@pytest.mark.parametrize("primaries", [2, 3, 4, 6, 12])
def test_equal_ranges_of_slots_hold_equal_numbers_of_shards(shards, primaries):
    slots = list(map(layout.slot_of, layout.tags(shards)))
    by_primary = Counter(slot * primaries // layout.SLOTS for slot in slots)
    assert set(by_primary.values()) == {shards // primaries}
    assert len(by_primary) == primaries


def test_the_tags_of_shards_never_change():
    """They are part of every stored key."""
    assert (
        " ".join(layout.tags(12))
        == "0 1.640 2.239 3.277 4.213 5.408 6.552 7.1858 8.169 9.1239 10.329 11.532"
    )


def test_destinations_spread_evenly_and_related_ones_stay_together(cluster, server_on, client_of):
    server = server_on(cluster)
    file = server.folder / "many.yaml"
    names = [f"q{number}" for number in range(15)]
    file.write_text(
        "queues:\n" + "".join(f"  {name}: {{}}\n  DLQ.{name}: {{}}\n" for name in names)
    )
    server.cli("apply", file, "--yes")
    names += [server.queue() for _ in range(15)]
    shards = {name: shard_of(server, name) for name in names}
    assert list(Counter(map(cluster.primary_of, shards.values())).values()) == [10, 10, 10]
    assert all(shard_of(server, f"DLQ.{name}") == shards[name] for name in names[:15])

    assert len(set(shards.values())) == 3
    more = {shard_of(server, server.queue()) for _ in range(6)}
    assert len(more - set(shards.values())) == 3  # Each primary's first shard has enough by now.

    server.api("PATCH", "queues/q7", {"shard_key": "billing"})
    server.queue("invoices", shard_key="billing", dead_letter_queue="unpaid")
    server.topic("VirtualTopic.Paid", shard_key="billing")
    server.queue("Consumer.mail.VirtualTopic.Paid")
    session = client_of(server).session("individual")
    session.send(Queue("invoices"), "bad")
    take(session.consumer(Queue("invoices"))).reject()
    wait_until(lambda: server.http.get("/api/v1/status/unpaid").is_success)
    session.consumer(Topic("VirtualTopic.Paid"), subscription="audit", shared=True)
    related = ("invoices", "unpaid", "VirtualTopic.Paid", "Consumer.mail.VirtualTopic.Paid")
    assert {shard_of(server, name) for name in related} == {shards["q7"]}
    assert [each["shard"] for each in server.api("GET", "subscriptions")] == [shards["q7"]]

    server.api("PATCH", "queues/q10", {"shard_key": "billing"})  # which is there already
    refused = server.http.patch("/api/v1/queues/q8", json={"shard_key": "billing"})
    assert (refused.status_code, "cannot move" in refused.text) == (400, True)
    session.send(Queue("q8"), "kept")
    server.api("PATCH", "queues/q8", {"name": "renamed"})
    server.api("DELETE", "queues/renamed", force=True)
    server.api("POST", f"jobs/{server.api('GET', 'jobs')[0]['id']}/undo")
    assert take(session.consumer(Queue("renamed"))).body == "kept"


def test_each_shard_is_shown(cluster, server_on):
    server = server_on(cluster)
    server.http.post(f"/api/v1/send/{server.queue()}", content="x")
    health = server.api("GET", "health")["storage"]["shards"]
    assert [each["primary"] for each in health] == [
        cluster.primary_of(n).address for n in range(12)
    ]
    assert [each["messages"] for each in health] == [1] + [0] * 11
    home = cluster.primary_of(0).address
    assert (
        f'waypost_shard_messages{{primary="{home}",shard="0"}} 1.0'
        in server.http.get("/metrics").text
    )
    status, found = findings(server)
    assert (status, found["Redis"]["detail"]) == (0, "A cluster with 12 shards on 3 of 3 nodes")
    numbers = ", ".join(map(str, cluster.shards_on(cluster.primary_of(0))))
    assert found[f"Shards {numbers}"]["detail"].startswith(home)


def test_a_full_primary_refuses_only_its_own(make_cluster, make_server):
    cluster = make_cluster(maxmemory="12mb")
    server = make_server(WAYPOST_REDIS_URL=cluster.url).start()
    free, filled = server.queue(), server.queue()

    def send(queue):
        return server.http.post(f"/api/v1/send/{queue}", content=bytes(200_000))

    refused = wait_until(lambda: (answer := send(filled)).is_error and answer, interval=0)
    assert "The primary with shards 2, 3, 4, 5 is full" in refused.text
    # Right at the limit, the next measurement might find room again. So lower the limit.
    limit = refused.text.partition("sends stop at")[2]
    cluster.primary_of(2).client.config_set("maxmemory", "10mb")
    wait_until(lambda: (answer := send(filled)).is_error and limit not in answer.text)
    assert send(server.queue(forward_to=[free, filled])).status_code == 507
    assert send(free).status_code == 201
    assert server.api("GET", f"status/{free}")["depth"] == 1


def test_what_is_unfit_is_refused_by_name(make_cluster, make_server, server_on):
    cluster = make_cluster(cluster_require_full_coverage="yes")
    server, weak = server_on(cluster), cluster.primary_of(2)
    assert "cluster-require-full-coverage" in findings(server)[1]["Redis"]["detail"]
    server.kill()

    def refusal(url):
        server.env["WAYPOST_REDIS_URL"] = url
        return server.refusal()

    assert "cluster://...?shards=12" in refusal(cluster.url + "?shards=24")
    assert "shards must be from 1 to 256" in refusal(cluster.url + "?shards=many")
    assert "takes no path" in refusal(cluster.url + "/3")
    assert "it is a node of a cluster" in refusal(weak.url)
    weak.client.config_set("appendfsync", "everysec")
    assert f"Redis at {weak.address} could lose confirmed messages: appendfsync" in refusal(
        cluster.url
    )
    weak.client.config_set("appendfsync", "always")
    weak.client.flushall()
    assert "Redis is empty" in refusal(cluster.url)


def test_one_redis_is_not_taken_for_a_cluster(make_server, make_redis):
    server = make_server(WAYPOST_REDIS_URL=f"cluster://{make_redis().address}")
    assert "cluster support disabled" in server.refusal()


def test_tls_and_the_manuals_rights_are_enough(make_cluster, server_on, tmp_path):
    authority, ca_file, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "redis.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    files = {"tls_cert_file": pem, "tls_key_file": pem, "tls_ca_cert_file": ca_file}
    cluster = make_cluster(tls_cluster="yes", tls_auth_clients="no", **files)
    for each in cluster.servers:
        grant(each.client, "redis")
    port = cluster.servers[0].settings["tls-port"]
    url = f"clusters://waypost:{QUOTED}@127.0.0.1:{port}?ssl_ca_certs={ca_file}"
    server = server_on(cluster, WAYPOST_REDIS_URL=url)
    for _ in range(3):
        round_trip(server)
    run_a_job_in_celery(server)
    status, found = findings(server)
    assert status == 0, found
    assert [each.client.acl_log() for each in cluster.servers] == [[]] * 3
