"""A short seeded fault run on each kind of installation, and proof that its checker can fail."""

import random
import subprocess
import sys

import pytest

from tests.faults import history, network, rigs, run, timelines
from tests.support import release
from tests.support.server import ROOT

CLEAN = """
try a:0 ordered a:0 a:1
ok a:0
try a:2 inbound,shared a:2
ok a:2
try a:3 ordered a:3
failed a:3
try a:4 ordered,shared a:4
got inbound 1 a:2
try f:0<a:2 shared f:0<a:2
got ordered 1 a:0
got ordered 1 a:1
got ordered 2 a:0
acked ordered a:0 a:1
got shared 1 a:2
got shared 1 f:0<a:2
"""


def violations(text):
    return set(history.check([text.strip().splitlines()]).violations)


def test_a_clean_history_passes():
    assert violations(CLEAN) == set()


@pytest.mark.parametrize(
    ("kind", "planted"),
    [
        ("lost", CLEAN + "try a:5 shared a:5\nok a:5"),
        ("invented", CLEAN + "got shared 1 z:9"),
        ("unflagged duplicate", CLEAN + "got shared 1 a:2"),
        ("returned after acknowledgement", CLEAN + "got ordered 2 a:1\nacked ordered a:1"),
        ("failed yet delivered", CLEAN + "got ordered 1 a:3"),
        ("reordered", CLEAN.replace("1 a:0\ngot ordered 1 a:1", "1 a:1\ngot ordered 1 a:0")),
        ("half committed", CLEAN + "got shared 1 a:4"),
        ("half committed", CLEAN + "try f:1<a:2 shared f:1<a:2\ngot shared 1 f:1<a:2"),
        ("half committed", CLEAN.replace("got shared 1 f:0<a:2\n", "")),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_the_checker_finds_what_is_planted(kind, planted):
    assert violations(planted) == {kind}


_NAMED = """
got inbound 1 a:2
named inbound a:2 ID:in 1
got shared 1 f:0<a:2
named shared f:0<a:2 ID:out 2
got shared 2 f:0<a:2
named shared f:0<a:2 ID:out 2
"""


@pytest.mark.parametrize(
    ("events", "cause", "faults"),
    [
        ("sent routed delivered returned delivered acknowledged", "ID:in", []),
        ("sent routed delivered returned delivered acknowledged", "", ["not linked to its cause"]),
        ("routed delivered failed delivered acknowledged", "ID:in", ["not sent once"]),
        ("sent routed delivered delivered acknowledged", "ID:in", ["an impossible life"]),
        ("sent routed delivered failed delivered", "ID:in", ["an impossible life"]),
        ("sent routed delivered acknowledged", "ID:in", ["a delivery is missing"]),
    ],
)
def test_the_checker_of_timelines_does_too(events, cause, faults):
    messages = timelines.read([_NAMED.strip().splitlines()])
    alike = {"id": "ID:out", "subscription": "", "caused_by": [cause]}
    steps = [alike | {"event": event} for event in events.split()]
    assert list(timelines.faults_of("ID:out", messages, steps)) == faults


def survives(rig, kinds):
    faults = len(kinds) + rig.upgrade_kills
    with rig:
        verdict, made = run.run(rig, faults=faults, messages=1000, rate=300, only=kinds)
    assert set(made) >= set(kinds)
    assert not verdict.violations
    assert verdict.totals["messages ok"] > 500
    assert verdict.totals["ok over AMQP"] > 0
    assert verdict.totals["parts spilled"] > 0
    assert verdict.totals["flagged deliveries"] > 0
    assert verdict.totals["timelines"] >= 20


def test_one_node_keeps_its_promise(tmp_path, java):
    """QUEUE-3, QUEUE-5, ACK-7, TX-2, TX-5, EXT-23"""
    kinds = [
        "cut_before_redis_applies", "cut_after_redis_applies", "cut_client_answers",
        "tear_the_log", "kill_node", "stop_node", "kill_client", "kill_celery",
    ]  # fmt: skip
    survives(rigs.OneNode(tmp_path, random.Random(1), pauses=[1]), kinds)


def test_it_keeps_it_while_upgrading_and_spooling(tmp_path, java):
    if not release.is_available():
        pytest.skip("This checkout lacks the history with the released version.")
    kinds = [f"kill_while_{step}" for step in ("spilling", "reading_back", "repaying", "rewriting")]
    survives(rigs.OneNode(tmp_path, random.Random(1), pauses=[1], upgrade_kills=1), kinds)


@pytest.mark.parametrize(
    ("installation", "kinds"),
    [
        ("sentinel-hosts", "fail_over cut_after_redis_applies kill_node isolate_a_host"),
        (
            "cluster-hosts",
            "fail_over reshard kill_while_deciding kill_while_finishing isolate_a_host",
        ),
    ],
    ids=["sentinel", "cluster"],
)
def test_three_hosts_keep_it_through_failovers(installation, kinds, tmp_path, java, postgres):
    if not network.is_available():
        pytest.skip("Network namespaces need root and iproute2.")
    command = [
        sys.executable,
        "-m",
        "tests.faults.run",
        "--on",
        installation,
        "--only",
        *kinds.split(),
    ]
    command += ["--faults", str(len(kinds.split())), "--messages", "1000", "--rate", "300"]
    command += ["--upgrade-kills", "0", "--pauses", "1", "5", "--logs", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert all(f"'{kind}': " in ended.stdout for kind in kinds.split())
