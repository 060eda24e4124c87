"""A shop leaves a real ActiveMQ by the manual's steps, while its programs go on working."""

import itertools
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.protocols.stomp_client import Refused, StompClient
from tests.server.test_manual import blocks
from tests.support import javac
from tests.support.other_brokers import ActiveMq
from tests.support.server import Login
from tests.support.waiting import wait_until

HERE = Path(__file__).parent
SYSTEM = Login("system", "the system's password")
SHOP, OFFICE = Login("shop", "the shop's password"), Login("office", "the office's password")
# What each consumer reads, and what is sent to reach it.
FLOWS = {
    "queue://orders": "queue://orders",
    "topic://prices": "topic://prices",
    "queue://Consumer.mail.VirtualTopic.shipped": "topic://VirtualTopic.shipped",
    "queue://payments": "queue://payments",
    "queue://audit.payments": "queue://payments",
}
SENT_TO = list(dict.fromkeys(FLOWS.values()))
BACKLOG = 1500


class Programs:
    def __init__(self, process):
        self._process = process

    def tell(self, verb, role, destination, *more):
        line = "\t".join(map(str, (verb, role, destination, *more)))
        print(line, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "The programs have failed."
        return answer.split()

    def start(self, role, broker, burst=0):
        login, url = SHOP if role == "sender" else OFFICE, f"tcp://127.0.0.1:{broker.openwire_port}"
        for destination in SENT_TO if role == "sender" else FLOWS:
            self.tell("start", role, destination, url, *login.auth, burst)

    def stop(self, role):
        for destination in SENT_TO if role == "sender" else FLOWS:
            self.tell("stop", role, destination)

    def consumed(self):
        return {source: self.tell("ask", "consumer", source) for source in FLOWS}

    def sent(self):
        return {source: self.tell("ask", "sender", to) for source, to in FLOWS.items()}

    def wait_for_more(self):
        least = {source: len(sent) + 3 for source, sent in self.sent().items()}
        wait_until(
            lambda: all(len(got) > least[s] for s, got in self.consumed().items()), 90, None, 0.2
        )

    def wait_until_empty(self, old):
        """ActiveMQ syncs for each message that is acknowledged, so it lags behind a bridge."""

        def is_empty(source):
            return self.tell("count", "operator", source, old.url, *SYSTEM.auth) == ["0"]

        wait_until(lambda: all(map(is_empty, FLOWS)), 60, None, 0.2)

    def assert_each_once_and_in_order(self):
        sent = self.sent()
        with suppress(AssertionError):
            wait_until(
                lambda: all(sent[s][-1] in got for s, got in self.consumed().items()), 60, None, 0.2
            )
        assert self.consumed() == sent


@pytest.fixture
def programs(java, tmp_path):
    command = ["java", *javac.QUICK_START, "-cp", javac.build(tmp_path, [HERE / "Programs.java"])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "Programs"], **pipes) as process:
        yield Programs(process)
        process.kill()


@pytest.fixture
def old(tmp_path):
    xml = HERE / "conf/activemq.xml"
    with ActiveMq(tmp_path / "old", xml, **{"system.password": SYSTEM.password}) as broker:
        yield broker


def follow(step, new, old):
    """Run one block of the manual's commands."""
    commands = blocks("docs/migration.md", "sh")[step].replace("tcp://old:61616", old.url)
    env = new.client_env() | {"OLD_PASSWORD": SYSTEM.password, "no_proxy": "127.0.0.1"}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    ended = subprocess.run(["sh", "-ec", commands], env=env, cwd=HERE / "conf", capture_output=True)
    assert ended.returncode == 0, ended


def test_every_message_is_consumed_once_and_in_order(make_server, old, programs, tmp_path):
    """EXT-28"""
    programs.start("consumer", old)
    programs.start("sender", old)
    programs.wait_for_more()
    programs.stop("consumer")
    programs.stop("sender")
    programs.start("sender", old, burst=BACKLOG)

    new = make_server().start()
    follow(0, new, old)
    programs.start("consumer", new)
    follow(1, new, old)
    wait_until(lambda: new.api("GET", "status/orders")["sent"])
    new.restart()
    programs.wait_for_more()

    programs.stop("sender")
    programs.wait_until_empty(old)
    programs.assert_each_once_and_in_order()
    programs.start("sender", new)
    follow(2, new, old)
    old.kill()
    programs.wait_for_more()
    programs.stop("sender")
    programs.assert_each_once_and_in_order()
    assert min(map(len, programs.consumed().values())) > BACKLOG
    assert "Traceback" not in new.log()

    # The way back, with a backlog in Waypost.
    programs.stop("consumer")
    programs.start("sender", new, burst=100)
    stated = old.xml.read_text().replace('"jetty.xml"', f'"file:{HERE}/conf/jetty.xml"')
    old.xml = tmp_path / "activemq.xml"
    old.xml.write_text(re.sub("<compositeQueue.*</compositeQueue>", "", stated, flags=re.DOTALL))
    old.start()
    follow(3, new, old)
    programs.start("consumer", old)
    programs.wait_for_more()
    programs.stop("sender")
    programs.assert_each_once_and_in_order()


def may(broker, login, act, destination):
    client = StompClient(broker, login=login)
    try:
        client.send(destination, "x") if act == "send" else client.subscribe(destination)
    except Refused:
        return False
    finally:
        client.drop()
    return True


def test_everyone_has_the_rights_that_activemq_gave(make_server, old):
    follow(0, new := make_server().start(), old)
    names = (
        "orders",
        "prices",
        "audit",
        "audit.x.y",
        "DLQ.orders",
        "VirtualTopic.shipped",
        "other",
    )
    destinations = [f"/{kind}/{name}" for kind in ("queue", "topic") for name in names]
    for broker, destination in itertools.product((old, new), destinations):
        assert may(broker, SYSTEM, "send", destination)
    attempts = list(itertools.product((SHOP, OFFICE), ("send", "consume"), destinations))
    allowed = [{each for each in attempts if may(broker, *each)} for broker in (old, new)]
    assert allowed[0] == allowed[1]
    assert 5 < len(allowed[0]) < len(attempts) / 2
