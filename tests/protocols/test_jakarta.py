"""Qpid JMS against Waypost. The checks themselves are in jakarta/suite/."""

import subprocess

import pytest

from messaging.gateways.snippets.java import activemq
from messaging.gateways.snippets.target import Target
from tests.protocols import clients
from tests.protocols.jvm import JAKARTA_PORTABLE
from tests.support import javac
from tests.support.naming import unique
from waypost.model.destinations import Name


def furnish(server):
    root = unique("jndi")
    server.queue(f"{root}.orders", bind=[f"{root}/orders"])
    server.queue(f"{root}.readable")
    server.factory(root, bind=[f"{root}/factory"], prefetch=7, client_id=root)
    node = f"amqp://127.0.0.1:{server.openwire_port}"
    for name, url in {
        "trusting": f"{node}?transport.trustAll=true",
        "tuned": f"failover:({node},{node}?amqp.idleTimeout=9000)?jms.forceSyncSend=true",
    }.items():
        server.factory(f"{root}.{name}", amqp_url=url)
    reader = server.login(grants={f"{root}.readable.>": ["consume"]})
    return {"context": root, "registry": server.url, "reader": ":".join(reader.auth)}


def test_the_suite(qpid, server):
    classes = ["Differences", *JAKARTA_PORTABLE, "Registry"]
    earlier = len(server.log())  # Other tests share the server, and some cause errors.
    lines, _ = qpid.run("suite.Suite", *classes, **qpid.login_properties(server), **furnish(server))
    qpid.assert_all_pass(lines, classes)
    assert "Traceback" not in server.log()[earlier:]


def test_failover_across_a_kill(qpid, make_server):
    qpid.assert_all_pass(qpid.run_across_a_restart(make_server().start()), ["Restart"])


@pytest.mark.parametrize(
    ("client", "package"), [("qpid-javax", "javax.jms"), ("activemq-jakarta", "jakarta.jms")]
)
def test_the_context_factory_serves_each_client_under_either_package(
    server, java, tmp_path, client, package
):
    """The suites have the other two combinations."""
    factory = server.api("GET", "lookup/ConnectionFactory")
    target = Target(Name(server.queue()), "queue", server.url, server.user, factory)
    (source := tmp_path / "Hello.java").write_text(activemq(target).replace("javax.jms", package))
    classpath = ":".join(map(str, [clients.jndi_jar(), *javac.fetched(client)]))
    command = ["java", *javac.QUICK_START, "-cp", classpath, source]
    assert subprocess.check_output(command, env=server.client_env(), text=True) == "hello\n"
