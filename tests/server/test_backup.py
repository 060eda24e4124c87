"""`waypost backup`, `restore` and `doctor`."""

import json
import stat

import waypost
from config import backup_spool
from tests.server.passing import bodies, session_on
from tests.spool import backlog
from tests.support import stored
from tests.support.waiting import wait_until
from tests.timeline.tracing import trace


def test_a_backup_of_a_running_server_restores_definitions_and_messages(make_server, tmp_path):
    live, file = make_server().start(), tmp_path / "backup.zip"
    queue = live.queue(bind=["jms/orders"], max_depth=10)
    with session_on(live) as session:
        for body in ("held", "waiting"):
            session.send(waypost.Queue(queue), body)
    with session_on(live, ack="client") as session:
        assert session.consumer(waypost.Queue(queue)).receive(timeout=20).body == "held"
        live.cli("backup", file)
        session.send(waypost.Queue(queue), "too late")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "Another Waypost" in live.cli("restore", file, "--force", check=False).stderr

    assert live.stop() == 0
    assert "No server is running" in live.cli("backup", tmp_path / "no.zip", check=False).stderr
    assert "--force" in live.cli("restore", file, check=False).stderr
    damaged = bytearray(file.read_bytes())
    middle = len(damaged) // 2
    damaged[middle : middle + 64] = bytes(64)
    (tmp_path / "damaged.zip").write_bytes(damaged)
    assert "damaged" in live.cli("restore", tmp_path / "damaged.zip", "--force", check=False).stderr
    assert not [*live.data_dir.glob("replaced-*")]

    live.cli("restore", file, "--force")
    assert [*live.data_dir.glob("replaced-*/redis")]
    elsewhere = make_server()
    elsewhere.cli("restore", file)
    for restored in (live, elsewhere):
        restored.launch()
    for restored in (live, elsewhere):
        restored.wait_until_ready()
        assert restored.api("GET", f"queues/{queue}")["names"] == ["jms/orders"]
        assert bodies(restored, queue) == ["held", "waiting"]


def test_a_backup_holds_the_segments_back_and_takes_them_along(make_server, tmp_path):
    size = {"WAYPOST_REDIS_MAXMEMORY": "32mb", "WAYPOST_TIMELINE_MAX_BYTES": "1mb"}
    live, restored, file = make_server(**size).start(), make_server(**size), tmp_path / "backup.zip"
    queue, count, redis = live.queue(), 60_000, stored.client_of(live)
    with session_on(live, ack="dups_ok") as session:
        backlog.send(session, queue, range(100), correlation_id="early")
        backlog.send(session, queue, range(100, count))
        with backup_spool.kept(redis):
            files = backlog.segments(live.data_dir / "spool")
            assert backlog.receive(session.consumer(queue), count // 2) == list(range(count // 2))
            looks = redis.info("commandstats")["cmdstat_exists"]["calls"]
            wait_until(lambda: redis.info("commandstats")["cmdstat_exists"]["calls"] > looks + 1)
            assert all(each.exists() for each in files)
        wait_until(lambda: not files[0].exists())
    wait_until(lambda: [*live.data_dir.glob("spool/*.timeline")])
    live.cli("backup", file)

    restored.cli("restore", file)
    with session_on(restored.start(), ack="dups_ok") as session:
        assert backlog.receive(session.consumer(queue), count // 2) == list(
            range(count // 2, count)
        )
    assert restored.api("GET", "health")["damaged"] == []
    assert trace(restored, "early")["steps"] == trace(live, "early")["steps"] != []


def findings(server):
    ended = server.cli("doctor", "--json", check=False)
    return ended.returncode, {row["check"]: row for row in json.loads(ended.stdout)}


def test_the_doctor_passes_a_sound_server(server):
    status, found = findings(server)
    assert status == 0, found
    assert {found[check]["result"] for check in ("Server", "Database", "Redis")} == {"ok"}


def test_the_doctor_names_each_fault(make_server, make_redis):
    weak = make_redis(appendfsync="everysec")
    server = make_server(WAYPOST_REDIS_URL=weak.url, WAYPOST_TLS_CERT="/nonexistent.pem")
    status, found = findings(server)
    assert status == 1
    assert {check for check, row in found.items() if row["result"] == "fail"} == {"Redis", "TLS"}
    assert "appendfsync" in found["Redis"]["detail"]
