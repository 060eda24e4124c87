"""The suite of java/suite/ on the oldest and the newest of ActiveMQ's clients."""

import subprocess

import pytest

from tests.protocols.jvm import PORTABLE, NewestJvm, OldestJvm
from tests.support import javac

REFUSED = """
import jakarta.jms.*;

class Refused {
    public static void main(String[] arguments) throws Exception {
        var factory = new org.apache.activemq.ActiveMQConnectionFactory(arguments[0]);
        try (Connection connection = factory.createConnection("nobody", "wrong")) {
            connection.start();
        } catch (JMSException refusal) {
            System.out.println(refusal.getClass().getName());
        }
        try (Connection connection = factory.createConnection(arguments[1], arguments[2])) {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            session.createProducer(session.createTopic("a.>")).send(session.createMessage());
        } catch (JMSException refusal) {
            System.out.println(refusal.getClass().getName());
        }
    }
}
"""


@pytest.mark.parametrize(("client", "more"), [(OldestJvm, []), (NewestJvm, ["Frameworks"])])
def test_the_suite(java_libraries, server, tmp_path, client, more):
    jvm, classes = client(tmp_path), [*more, "Differences", *PORTABLE]
    full = server.queue(max_depth=1, when_full="fail")
    server.api("POST", f"send/{full}")
    properties = jvm.login_properties(server) | {"full": full, "stomp": server.stomp_port}
    lines, _ = jvm.run("suite.Suite", *classes, **properties)
    jvm.assert_all_pass(lines, classes)


def test_the_first_client_for_jakarta_gets_the_right_exceptions(java, server, tmp_path):
    """Up to 5.18.3 it loads an exception by the very name given, and greets as javax's does."""
    (source := tmp_path / "Refused.java").write_text(REFUSED)
    classpath = ":".join(map(str, javac.fetched("activemq-first-jakarta")))
    url = f"tcp://127.0.0.1:{server.openwire_port}?wireFormat.providerVersion=6.0"
    command = ["java", *javac.QUICK_START, "-cp", classpath, source, url, *server.admin.auth]
    assert subprocess.check_output(command, text=True).split() == [
        "jakarta.jms.JMSSecurityException",
        "jakarta.jms.InvalidDestinationException",
    ]
