"""The stock ActiveMQ client against Waypost. The checks themselves are in java/suite/."""

import contextlib
import re
import subprocess
from urllib.parse import quote

import pytest

from tests.console.driving import address_of, http_session
from tests.protocols.jvm import PORTABLE
from tests.support.javac import QUICK_START
from tests.support.naming import free_port, unique
from tests.support.server import ROOT, Server


@pytest.fixture(scope="module")
def open_server(jvm, tmp_path_factory):
    """A server that this module may restart, and that admits clients without a login."""
    with Server(tmp_path_factory.mktemp("open"), WAYPOST_ANONYMOUS_ROLE="application") as server:
        yield server


def bind_names_for_jndi(server):
    root = unique("jndi")
    orders = server.queue(f"{root}.orders", bind=[f"{root}/orders"])
    server.topic(f"{root}.events", bind=[f"{root}/events"])
    server.factory(root, bind=[f"{root}/factory"], prefetch=7, client_id=root)
    server.bind(f"{root}/alias", "link", "./orders")
    for awkward in ("a+b #%2F?заказы", r"x\/y"):
        server.bind(quote(f"{root}/sub/{awkward}"), "queue", orders)
    node = f"tcp://127.0.0.1:{server.openwire_port}"
    for name, url in {
        "embedded": "vm://local?brokerConfig=xbean:file:none.xml",
        "trusting": f"{node}?jms.trustAllPackages=true",
        "tuned": f"failover:({node},{node}?soTimeout=5)?randomize=false&jms.useAsyncSend=true",
    }.items():
        server.factory(f"{root}.{name}", openwire_url=url)
    return {"context": root, "registry": server.url, "down": f"http://127.0.0.1:{free_port()}"}


def test_the_suite(jvm, server):
    classes = ["Differences", *PORTABLE, "Jndi"]
    properties = jvm.login_properties(server) | bind_names_for_jndi(server)
    properties["full"] = server.queue(max_depth=1, when_full="fail")
    server.api("POST", f"send/{properties['full']}")
    earlier = len(server.log())  # Other tests share the server, and some cause errors.
    lines, _ = jvm.run("suite.Suite", *classes, **properties)
    jvm.assert_all_pass(lines, classes)
    assert "Traceback" not in server.log()[earlier:]


def test_failover_and_prepared_branches_across_a_kill(jvm, open_server):
    jvm.assert_all_pass(jvm.run_across_a_restart(open_server), ["Restart"])


def test_the_classic_producer_and_consumer(jvm, open_server):
    open_server.queue("TestQueue")
    url = f"tcp://localhost:{open_server.openwire_port}"
    assert jvm.run("Producer", url=url) == (["Sent to TestQueue"], 0)
    with contextlib.closing(http_session(open_server)) as console:
        assert "Hello from Java" in console.get(address_of(console, "TestQueue")).text
    assert jvm.run("Consumer", url=url) == (["Received: Hello from Java"], 0)
    assert open_server.api("GET", "browse/TestQueue")["messages"] == []


def test_a_client_without_a_login_is_told_how_to_get_in(jvm, server, capfd):
    """LIFE-1"""
    assert jvm.run("Producer", url=f"tcp://localhost:{server.openwire_port}") == ([], 1)
    assert re.search("JMSSecurityException: .*WAYPOST_ANONYMOUS_ROLE", capfd.readouterr().err)


@pytest.fixture(scope="module")
def application(open_server):
    """A login, once the names that the examples look up are bound."""
    open_server.queue("myqueue", bind=["Queue/myqueue"])
    open_server.topic("mytopic", bind=["Topic/mytopic"])
    return open_server.login("application")


def test_the_jndi_examples(jvm, open_server, application, tmp_path):
    (tmp_path / "jndi.properties").write_text(
        "java.naming.factory.initial=waypost.jndi.WaypostContextFactory\n"
        f"java.naming.provider.url={open_server.url}\n"
        f"java.naming.security.principal={application.user}\n"
        f"java.naming.security.credentials={application.token}\n"
    )
    assert jvm.run("JndiQueue", cwd=tmp_path) == (["The receiver heard: Hello, queue"], 0)
    assert jvm.run("JndiTopic", cwd=tmp_path) == (["A subscriber heard: Hello, topic"] * 2, 0)


def test_the_consoles_jndi_properties_need_no_new_jar(jvm, open_server, application, tmp_path):
    with contextlib.closing(http_session(open_server, application)) as console:
        offered = console.get("/definitions/jndi.properties").text
    assert "ActiveMQInitialContextFactory" in offered
    login = f"userName={application.user}\npassword={application.password}\n"
    (tmp_path / "jndi.properties").write_text(offered + login)
    assert jvm.run("JndiQueue", cwd=tmp_path) == (["The receiver heard: Hello, queue"], 0)


def test_the_spring_example_through_its_script(open_server, application):
    ended = subprocess.run(
        [ROOT / "examples/java/run", "SpringEcho"],
        env=open_server.client_env(application) | {"JAVA_TOOL_OPTIONS": " ".join(QUICK_START)},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert (ended.stdout, ended.returncode) == ("The reply: HELLO, SPRING\n", 0), ended.stderr
