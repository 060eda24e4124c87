"""The fault run: python -m tests.faults.run --on sentinel --faults 200 --messages 1000000"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx

import waypost
from tests.faults import history, network, rigs, timelines, tripwire
from tests.faults.operator import Operator
from tests.support import javac
from tests.support.javac import QUICK_START
from tests.support.waiting import wait_until

_PYTHON_ROLES = (
    "send",
    "send",
    "send",
    "forward",
    "forward",
    "shared",
    "ordered",
    "ordered",
    "events/python",
)
_JAVA_ROLES = ("send", "shared", "events/java")
_QPID_ROLES = ("send", "ordered")
_NO_LIMIT = "".join(
    f"&jms.redeliveryPolicy.{setting}"
    for setting in ("maximumRedeliveries=-1", "initialRedeliveryDelay=0", "redeliveryDelay=0")
)
_QUICK_TO_NOTICE = (
    "&failover.nested.amqp.idleTimeout=6000&jms.connectTimeout=3000&jms.requestTimeout=15000"
)
_RIGS = {
    "one": rigs.OneNode,
    "sentinel": rigs.ThreeNodes,
    "sentinel-hosts": rigs.ThreeHosts,
    "cluster": rigs.OnCluster,
    "cluster-hosts": rigs.ClusterOnThreeHosts,
}
_SENDERS = (_PYTHON_ROLES + _JAVA_ROLES + _QPID_ROLES).count("send")


class Clients:
    """Keeps one process running for each role. Each new process has a new name."""

    def __init__(self, rig, token, rate):
        self.folder = rig.folder / "logs"
        self.folder.mkdir()
        self._env = rig.client_env() | {"WAYPOST_TOKEN": token, "FIRST_CLIENTS": "1"}
        self._rate = str(rate / _SENDERS)
        tcp = [f"tcp://{address}" for address in rig.tcp_addresses]
        websocket = [f"ws://{node.host}:{node.http_port}" for node in rig.nodes]
        python = [sys.executable, "-m", "tests.faults.client"]
        source, java = Path(__file__).with_name("Client.java"), ["java", "-Xmx128m", *QUICK_START]
        activemq = [*java, "-cp", javac.build(self.folder, [source]), "Client"]
        qpid = [*java, "-cp", javac.build_for_qpid(self.folder / "qpid", [source]), "Client"]
        openwire = f"failover:({','.join(tcp)})?maxReconnectDelay=200"
        amqp = f"failover:({','.join(tcp).replace('tcp:', 'amqp:')})?failover.maxReconnectDelay=200"
        self._slots = [
            *(
                (python, role, websocket if n % 3 == 2 else tcp)
                for n, role in enumerate(_PYTHON_ROLES)
            ),
            *((activemq, role, [openwire + _NO_LIMIT]) for role in _JAVA_ROLES),
            *((qpid, role, [amqp + _QUICK_TO_NOTICE]) for role in _QPID_ROLES),
        ]
        self.processes = {}
        self._numbers = itertools.count()
        self._sending = True
        self._over = threading.Event()
        self._keeper = threading.Thread(target=self._keep)

    def __enter__(self):
        self._keeper.start()
        return self

    def __exit__(self, *_):
        self._over.set()
        self._keeper.join()
        for process in self.processes.values():
            process.kill()
            process.wait()

    def stop_sending(self):
        self._sending = False
        wait_until(lambda: all(self._slots[slot][1] != "send" for slot in list(self.processes)))

    @contextmanager
    def frozen(self, *roles):
        with ExitStack() as stack:
            for slot, process in list(self.processes.items()):
                if self._slots[slot][1] in roles:
                    stack.enter_context(rigs.frozen(process.pid))
            yield

    def logs(self, start=""):
        """The names of those that speak AMQP start with "q"."""
        for path in self.folder.glob(f"{start}*.log"):
            with path.open() as lines:
                yield (line for line in lines if line.endswith("\n"))

    def _keep(self):
        while not self._over.wait(0.2):
            for slot, (program, role, endpoints) in enumerate(self._slots):
                process = self.processes.get(slot)
                if role == "send" and not self._sending:
                    if process:
                        process.kill()
                        process.wait()
                        del self.processes[slot]
                elif not process or process.poll() is not None:
                    name = f"{'q' if 'amqp:' in endpoints[0] else 'p'}{next(self._numbers)}"
                    log = self.folder / f"{name}.log"
                    with log.with_suffix(".err").open("w") as errors:
                        command = [*program, role, name, str(log), self._rate, *endpoints]
                        self.processes[slot] = subprocess.Popen(
                            command, env=self._env, stderr=errors
                        )
            self._env["FIRST_CLIENTS"] = ""


_TRIES_BY_TRAFFIC = 3


def _kill_during(step, rig, clients):
    """Consumers are frozen so that backlogs form, and some are let go to thin the segments."""
    thinned = []
    for attempt in range(20):
        if step == "rewriting" and attempt >= _TRIES_BY_TRAFFIC:
            thinned.append(_thin_a_segment(rig))
            if rig.has_tripped(5):
                break
            continue
        if step in tripwire.CROSSING_STEPS:
            rig.arm(step)
            if rig.has_tripped(3):
                break
            continue
        with clients.frozen("events/java"):
            with clients.frozen("shared", "ordered", "events/python", "forward"):
                time.sleep(0.5)
            rig.arm(step)
            if rig.has_tripped(3):
                break
        time.sleep(1)  # or the frozen subscriber would never run, and would keep every segment full
    else:
        raise AssertionError(f"No node came to {step}.")
    rig.kill_the_store_too()
    for node in rig.nodes:
        node.wait_until_ready()
    for queue in thinned:
        rig.nodes[0].api("POST", f"purge/{queue}", for_good=True)


def _thin_a_segment(rig):
    """The clients' traffic may leave none sparse. Returns the queue that keeps this one in use."""
    server = rig.nodes[0]
    queue, url = server.queue(), f"tcp://{server.host}:{server.openwire_port}"
    factory = waypost.ConnectionFactory(url, user=server.user, password=server.password)
    with factory.connect() as connection:
        connection.session().send_batch(waypost.Queue(queue), ["stays", "goes" * 100_000])
    wait_until(lambda: server.api("GET", f"status/{queue}")["spooled_bytes"] > 400_000)
    rig.arm("rewriting")
    with suppress(httpx.HTTPError):  # The node may die before it answers.
        server.http.post(f"/api/v1/purge/{queue}", params={"text": "goes", "for_good": True})
    return queue


def _furnish(server):
    never_dead = {"max_deliveries": 0, "redelivery_delay_ms": 0}
    for name in ("shared", history.SPARE, "ordered", history.INBOUND):
        server.queue(name, exclusive=name == "ordered", **never_dead)
    server.topic("events", **never_dead)
    server.bind(history.SHARED_NAME, "queue", history.SPARE)
    token = server.login("application").token
    factory = waypost.ConnectionFactory(f"tcp://{server.host}:{server.openwire_port}", token=token)
    for name, selector in (("python", "1 = 1"), ("java", None)):
        with factory.connect(client_id=name) as connection:
            topic = waypost.Topic("events")
            connection.session("client").consumer(topic, subscription=name, selector=selector)
    return token


def _check_timelines(rig, clients, verdict, since_ms, most):
    messages = timelines.read(clients.logs())
    for message_id in timelines.choose(messages, since_ms, most, rig.chance):
        found = rig.chance.choice(rig.nodes).api("GET", "trace", key=message_id)
        verdict.totals["timelines"] += 1
        steps, trouble = found["steps"], found["trouble"]
        for fault in timelines.faults_of(message_id, messages, steps, since_ms, trouble):
            events = [step["event"] for step in steps if step["id"] == message_id]
            told = message_id, messages[message_id], events, trouble
            verdict.violations[f"timeline: {fault}"].append(told)


def run(rig, *, faults, messages, rate, only=None, report=lambda line: None):
    """Run until both minimums are met and the operator has made each act. Then heal and drain.

    Returns the verdict and the faults.
    """
    chance, made, acts = rig.chance, Counter(), len(Operator.acts())
    rig.start()
    with Clients(rig, _furnish(rig.nodes[0]), rate) as clients:

        def any_client():
            return chance.choice(list(clients.processes.values()))

        kinds = {name[6:]: getattr(rig, name) for name in dir(rig) if name.startswith("fault_")}
        kinds["kill_client"] = lambda: any_client().kill()
        kinds["stop_client"] = lambda: rig.pause(any_client().pid)
        for step in rig.steps:
            kinds[f"kill_while_{step}"] = partial(_kill_during, step, rig, clients)

        def sent():
            return sum(
                line.count(":") - 1
                for log in clients.logs()
                for line in log
                if line[0] == "t" and "<" not in line
            )

        def is_flowing():
            return sum(c.acknowledged > 0 for c in rig.lanes().values()) == 6

        wait_until(is_flowing, 120, "every lane has been consumed from", 0.2)
        if rig.upgrade_kills:
            with clients.frozen("shared", "ordered", "events/python", "events/java"):
                wait_until(lambda: rig.depth() > rate)
                rig.upgrade()
            made["kill_while_upgrading"] = rig.upgrade_kills
        deck = []
        recorded_ms = time.time() * 1000 if rig.upgrade_kills else 0  # 0.1.0 has no timeline.
        with Operator(rig) as operator:
            while made.total() < faults or sent() < messages or len(operator.made) < acts:
                deck = deck or chance.sample(only or sorted(kinds), len(only or kinds))
                kind = deck.pop()
                report(f"{made.total() + 1}: {kind}, with {rig.depth()} waiting")
                kinds[kind]()
                made[kind] += 1
                time.sleep(chance.uniform(0.2, 1.5))
                assert not operator.failure, operator.failure
        for node in rig.nodes:
            node.wait_until_ready()
        clients.stop_sending()
        wait_until(lambda: not rig.depth(), 60 + messages / 2000, rig.lanes, 0.2)
        # A segment that a node was writing when it died is collected only after some minutes.
        stores = rig.stores()
        wait_until(
            lambda: not any(store.exists(keys.parts, keys.crossings) for store, keys in stores),
            message="no part or crossing is left",
        )
        spills = sum(counts.spills for counts in rig.lanes().values())
        left_over = sum(
            store.xlen(keys.blobs) + store.hlen(keys.blob_shares) for store, keys in stores
        )
        staged = sum(abs(counts.staged) for counts in rig.lanes().values())
    verdict = history.check(clients.logs())
    _check_timelines(rig, clients, verdict, recorded_ms, most=min(5 * faults, 1000))
    verdict.totals["parts spilled"] = spills
    for verb in ("ok", "acked"):
        lines = itertools.chain.from_iterable(clients.logs("q"))
        verdict.totals[f"{verb} over AMQP"] = sum(line.startswith(verb) for line in lines)
    if left_over:
        verdict.violations["blobs left over"].append(left_over)
    if staged:
        verdict.violations["room left reserved"].append(staged)
    verdict.totals["operator's acts"] = operator.made.total()
    for node in rig.nodes:
        for sign, violation in (("Internal error", "internal error"), ("spool.damaged", "damage")):
            if failures := [line for line in node.log().splitlines() if sign in line]:
                verdict.violations[violation] += failures
    return verdict, made


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", choices=_RIGS, default="one", help="the installation")
    parser.add_argument("--only", nargs="+", help="the kinds of fault; by default all")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=2000, help="the most messages sent a second")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--upgrade-kills", type=int, default=5, help="0 skips release 0.1.0")
    parser.add_argument("--pauses", type=float, nargs="+", default=rigs.PAUSES, help="in seconds")
    parser.add_argument("--logs", type=Path, help="an empty folder; by default a new one")
    options = parser.parse_args()
    kind = _RIGS[options.on]
    if issubclass(kind, rigs.Partitioned):
        network.isolate_this_program()
    upgrade_kills = 0 if issubclass(kind, rigs.OnCluster) else options.upgrade_kills
    folder = options.logs or Path(tempfile.mkdtemp(prefix="waypost-faults-"))
    print(f"The logs are in {folder}.", flush=True)
    started = time.monotonic()
    with kind(folder, random.Random(options.seed), options.pauses, upgrade_kills) as rig:
        verdict, made = run(
            rig,
            faults=options.faults,
            messages=options.messages,
            rate=options.rate,
            only=options.only,
            report=lambda line: print(line, flush=True),
        )
    print(f"{made.total()} faults in {time.monotonic() - started:.0f} s: {dict(made)}")
    print(dict(verdict.totals))
    for name, found in verdict.violations.items():
        print(f"VIOLATION {name}: {len(found)}, such as {found[:3]}")
    sys.exit(bool(verdict.violations))


if __name__ == "__main__":
    main()
