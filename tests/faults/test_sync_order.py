"""SIGKILL spares the page cache, so only a trace can show that a confirmed send is on disk."""

import re
import shutil
import signal
import subprocess

import pytest

import waypost
from tests.console.driving import fill, status
from tests.support.waiting import wait_until
from waypost.wire import frames
from waypost.wire.framing import pack


def as_traced(data):
    return "".join(f"\\x{byte:02x}" for byte in data)


def test_the_sync_comes_before_the_confirmation(make_server, tmp_path):
    """QUEUE-5"""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed (apt install strace).")
    server = make_server().start()
    queue, trace = waypost.Queue(server.queue()), tmp_path / "trace"
    factory = waypost.ConnectionFactory(
        f"tcp://127.0.0.1:{server.openwire_port}", user=server.user, password=server.password
    )
    calls = "trace=write,writev,sendto,sendmsg,fsync,fdatasync"
    pids = [f"--attach={server.pid(child)}" for child in ("redis", "node")]
    command = ["strace", "-xx", "-s", "8192", "-e", calls, "-o", trace, *pids]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        assert ["attached" in strace.stderr.readline() for _ in pids] == [True, True]
        with factory.connect() as connection:
            session = connection.session()
            for number in range(1, 6):
                session.send(queue, f"marker-{number}")
            confirmations = [as_traced(pack(frames.Confirmed(1, n))) for n in range(1, 6)]
            wait_until(lambda: confirmations[-1] in trace.read_text())
        strace.send_signal(signal.SIGINT)

    lines, redis = trace.read_text().splitlines(), str(server.pid("redis"))

    def first(condition, after=0):
        return next(n for n, line in enumerate(lines) if n >= after and condition(line))

    for number, confirmation in enumerate(confirmations, 1):
        marker = as_traced(f"marker-{number}".encode())
        written = first(lambda line, text=marker: line.split()[0] == redis and text in line)
        log = re.search(r"write\((\d+),", lines[written])[1]
        sync = first(lambda line, log=log: re.search(rf"f(data)?sync\({log}\b", line), written)
        synced = first(lambda line: re.search(r"sync.*= 0$", line), sync)
        assert written < synced < first(lambda line, text=confirmation: text in line)


def test_a_segment_is_synced_before_redis_forgets_its_messages(make_server, tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed (apt install strace).")
    server, trace = make_server(WAYPOST_REDIS_MAXMEMORY="16mb").start(), tmp_path / "trace"
    queue, folder = server.queue(), server.data_dir / "spool"
    calls = "trace=write,writev,sendto,sendmsg,fsync"
    options = ["--follow-forks", "--decode-fds", "-s", "100000", "-e", calls, "-o", trace]
    command = ["strace", *options, f"--attach={server.pid('node')}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        assert "attached" in strace.stderr.readline()
        fill(server, queue, ["x" * 10_000] * 900)
        wait_until(lambda: status(server, queue)["spooled_bytes"])
        strace.send_signal(signal.SIGINT)
        strace.stderr.read()

    lines = trace.read_text().splitlines()

    def ended(call, path, after):
        """The line at which such a call has succeeded. Other threads' calls may interrupt it."""
        begun = next(
            n
            for n in range(after, len(lines))
            if f" {call}(" in lines[n] and f"<{path}>" in lines[n]
        )
        thread = lines[begun].split()[0]
        own = (n for n in range(begun, len(lines)) if lines[n].split()[0] == thread)
        return next(n for n in own if re.search(r"\) += \d+$", lines[n]))

    segment = min(folder.glob("*.segment"))
    synced = ended("fsync", segment, ended("writev", segment, 0))
    listed = ended("fsync", folder, synced)
    swaps = [n for n, line in enumerate(lines) if "spill" in line and segment.name in line]
    assert swaps
    assert listed < min(swaps)
    assert not any("writev(" in line and f"<{segment}>" in line for line in lines[synced:])
