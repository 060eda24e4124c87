"""Segments that are damaged, missing, out of reach, left over, or mostly empty."""

import json
from dataclasses import replace

import httpx
import pytest

import waypost
from messaging.engine.operating.repair import new_bin
from messaging.store import reading
from messaging.store.spooling import tidying
from registry.rights import SYSTEM
from tests.console.driving import log_in, status
from tests.engine.in_process import in_engine, until
from tests.spool import backlog
from tests.spool.backlog import segments, wait_until_spooled
from tests.support.clients import take
from tests.support.waiting import wait_until

COUNT = 30_000


@pytest.fixture
def queue(small, session_of):
    name = small.queue("orders")
    backlog.send(session_of(small), name, range(COUNT))
    wait_until_spooled(small, name)
    return name


def flip(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)


def cut(file):
    file.write_bytes(file.read_bytes()[:100_000])


def take_the_readable(server, session, queue):
    numbers = []
    with session.consumer(queue) as consumer:
        while message := consumer.receive(timeout=0):
            numbers.append(int.from_bytes(message.body[:4], "big"))
            assert message.body == backlog.body(numbers[-1])
    assert numbers == sorted(numbers)
    return numbers


@pytest.mark.parametrize(
    ("harm", "most"),
    [
        (lambda file: flip(file, 50_000), 15),
        (lambda file: flip(file, -10), 1000),
        (cut, 9000),
        (lambda file: file.unlink(), 9000),
    ],
    ids=["a body", "an index", "cut short", "missing"],
)
def test_damage_is_named_and_costs_only_what_it_hits_until_it_is_mended(
    small, session_of, queue, harm, most
):
    small.stop()
    file = segments(small.data_dir / "spool")[1]
    original = file.read_bytes()
    harm(file)
    session = session_of(small.start())
    got = take_the_readable(small, session, queue)
    lost = sorted(set(range(COUNT)) - set(got))
    assert 0 < len(lost) <= most

    wait_until(lambda: status(small, queue)["depth"] == len(lost))
    found = status(small, queue)
    assert (found["unreadable"], found["ready"]) == (len(lost), 0)
    assert "damaged segment" in found["alert"]
    [damage] = small.api("GET", "health")["damaged"]
    assert (damage["segment"], damage["messages"]) == (file.name, {"orders": len(lost)})
    assert small.log().count(f"The segment {file.name}") == 1

    file.write_bytes(original)
    assert backlog.receive(session.consumer(queue), len(lost)) == lost
    wait_until(lambda: not small.api("GET", "health")["damaged"])


def test_nothing_passes_over_unreadable_messages_in_silence(small, queue):
    flip(segments(small.data_dir / "spool")[1], 50_000)
    with pytest.raises(httpx.TransportError):  # The export itself is what finds the damage.
        small.http.get(f"/api/v1/export-messages/{queue}")
    lost = status(small, queue)["unreadable"]
    ended = small.cli("messages", "export", queue, check=False)
    assert (ended.stdout, f"would lack {lost} messages" in ended.stderr) == ("", True)
    ended = small.cli("backup", small.data_dir / "backup.zip", check=False)
    assert (ended.returncode, "is missing or damaged" in ended.stderr) == (1, True)
    rest = small.http.get(f"/api/v1/export-messages/{queue}", params={"state": "ready"})
    assert rest.text.count("\n") == COUNT - lost
    purge = small.api("POST", f"purge/{queue}", for_good=True)
    assert (purge["changed"], purge["left"]) == (COUNT - lost, {"in a damaged segment": lost})


def test_a_spool_that_is_out_of_reach_stops_nothing_else_and_keeps_order(small, session_of, queue):
    folder, session = small.data_dir / "spool", session_of(small)
    folder.rename(away := small.data_dir / "away")
    folder.mkdir()  # as where a share is not mounted
    consumer = session.consumer(queue)
    assert consumer.receive(timeout=0) is None
    wait_until(lambda: "unmounted" in small.api("GET", "health")["storage"]["spool"]["trouble"])
    for route in ("browse", "export-messages"):
        assert "cannot be used" in small.http.get(f"/api/v1/{route}/{queue}").json()["message"]
    assert status(small, queue)["stuck"]["code"] == "spool_failed"
    with pytest.raises(waypost.ResourceAllocation, match=r"The broker is full.* mend the spool"):
        backlog.send(session, small.queue(), range(COUNT))
    session.send(other := small.queue(), "unharmed")
    assert take(session.consumer(other)).body == "unharmed"
    assert (segments(folder), small.api("GET", "health")["damaged"]) == ([], [])

    folder.rmdir()
    away.rename(folder)
    assert backlog.receive(consumer, COUNT) == list(range(COUNT))
    wait_until(lambda: not small.api("GET", "health")["storage"]["spool"]["trouble"])


def test_a_node_with_another_spool_or_none_does_not_start(
    make_server, make_redis, session_of, tmp_path
):
    redis = make_redis(maxmemory="32mb")
    server = make_server(WAYPOST_REDIS_URL=redis.url, WAYPOST_SPOOL_URL=tmp_path / "shared").start()
    backlog.send(session_of(server), queue := server.queue(), range(COUNT))
    server.kill()
    server.env["WAYPOST_SPOOL_URL"] = str(tmp_path / "other")
    assert "is not that one" in server.refusal()
    del server.env["WAYPOST_SPOOL_URL"]
    assert "WAYPOST_SPOOL_URL is not set" in server.refusal()
    assert (
        "another Waypost registry" in make_server(WAYPOST_SPOOL_URL=tmp_path / "shared").refusal()
    )
    assert "absolute path" in make_server(WAYPOST_SPOOL_URL="spool").refusal()

    server.env["WAYPOST_SPOOL_URL"] = (tmp_path / "shared").as_uri()
    consumer = session_of(server.start()).consumer(queue)
    assert backlog.receive(consumer, COUNT) == list(range(COUNT))


@in_engine
async def test_orphans_are_collected_and_other_files_are_not(engine):
    queue, folder = await engine.queue(), engine.shard.segments._files.path
    await engine.send(queue, "kept")
    await engine.spill()
    [needed] = segments(folder)
    (folder / "0-1767225600000-0123456789ab.segment").write_bytes(b"of a node that died")
    (notes := folder / "notes.txt").write_text("someone else's")
    await tidying.sweep(engine.shard)
    assert (segments(folder), notes.exists()) == ([needed], True)


@in_engine
async def test_a_mostly_unused_segment_is_rewritten_smaller(engine):
    stays, goes, folder = (
        await engine.queue(),
        await engine.queue(),
        engine.shard.segments._files.path,
    )
    sent = [f"{number:04}" * 1500 for number in range(100)]
    await engine.send(stays, *sent[:10])
    await engine.send(goes, *sent)
    await engine.spill()
    [before] = segments(folder)
    assert await (await engine.taker(goes)).ready_now() == sent
    await tidying.collect(engine.shard)
    assert segments(folder) == [before]  # It may be being drained.

    engine.shard.policy = replace(engine.shard.policy, quiet_ms=0)
    await until(lambda: not before.exists())
    [after] = segments(folder)
    assert after.stat().st_size < 80_000
    assert await (await engine.taker(stays)).ready_now() == sent[:10]


@in_engine
async def test_a_last_value_is_replaced_beside_a_damaged_one(engine):
    queue = await engine.queue(last_value_property="key")
    for key in "ab":
        await engine.send(queue, f"old {key}", properties={"key": key})
    await engine.spill()
    [file] = segments(engine.shard.segments._files.path)
    flip(file, offset := file.read_bytes().index(b"old a"))
    page = await reading.listing(engine.shard, engine.lane(queue), "ready")
    assert len(await reading.messages(engine.shard, engine.lane(queue), page.tickets)) == 1
    for key in "ab":
        await engine.send(queue, f"new {key}", properties={"key": key})
    counts = await engine.counts(queue.name)
    assert (counts.ready, counts.unreadable) == (2, 1)
    flip(file, offset)
    await tidying.mend(engine.shard, file.name)
    assert await (await engine.taker(queue)).ready_now() == ["old a", "new a", "new b"]


@in_engine
async def test_a_lost_part_that_has_changed_unread_holds_up_no_later_delayed_message(engine):
    queue = await engine.queue()
    await engine.send(queue, "purged", "lost", deliver_ms=engine.in_ms(3600))
    await engine.spill()
    lane, repair = engine.lane(queue), engine.admin.repair
    page = await reading.listing(engine.shard, lane, "delayed")
    assert await repair.trash(lane, page.tickets[:1], new_bin(10**8), SYSTEM) == 1
    segments(engine.shard.segments._files.path)[0].unlink()
    engine.shard.segments._contents.clear()
    assert await repair.empty(lane) == 1
    await engine.send(queue, "later", deliver_ms=engine.in_ms(3601))
    taker = await engine.taker(queue)
    engine.clock.jump(3602)
    assert (await taker.next())[0] == "later"


# Last, because no engine can run in this thread once the module has a browser.
def test_an_operator_finds_a_missing_segment_and_gives_it_up(small, session_of, queue, page):
    (file := segments(small.data_dir / "spool")[0]).unlink()
    ended = small.cli("doctor", "--json", check=False)
    [spool] = [row for row in json.loads(ended.stdout) if row["check"] == "Spool"]
    assert (ended.returncode, f"{file.name} is missing" in spool["detail"]) == (1, True)
    ended = small.cli("backup", small.data_dir / "backup.zip", check=False)
    assert (ended.returncode, f"would lack messages: {file.name}" in ended.stderr) == (1, True)
    small.restart()  # A node looks at all the files when it starts, and then only now and again.
    wait_until(lambda: small.api("GET", "health")["damaged"])
    assert small.http.delete(
        f"/api/v1/damaged-segments/{file.name}", auth=small.login("developer").auth
    ).status_code == 403  # fmt: skip
    got = take_the_readable(small, session_of(small), queue)

    log_in(page, small)
    page.get_by_text("The spool has 1 damaged segment").wait_for()
    page.goto(f"{small.url}/health/")
    page.locator("#damaged").get_by_role("link", name="Give up").click()
    page.get_by_role(
        "heading", name=f"Give up {COUNT - len(got):,} unreadable messages?"
    ).wait_for()
    page.get_by_role("button", name="Give up").click()
    page.get_by_text(f"Deleted {COUNT - len(got):,} messages for good.").wait_for()
    found = status(small, queue)
    assert (found["depth"], found["bytes"], found["spooled_bytes"]) == (0, 0, 0)
    assert small.api("GET", "audit")[0]["action"] == "give up segment"
    assert small.api("GET", "health")["damaged"] == []
