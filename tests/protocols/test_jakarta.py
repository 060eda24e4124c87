"""Qpid JMS against Waypost. The checks themselves are in jakarta/suite/."""

from tests.protocols.jvm import JAKARTA_PORTABLE
from tests.support.naming import unique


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
