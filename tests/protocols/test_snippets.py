"""The console's "how to connect" programs run as they are, whatever the names hold."""

import subprocess
import sys

import pytest
import trustme

from messaging.gateways.snippets import Target, snippets
from tests.console.driving import bodies, fill
from tests.protocols.jvm import QUICK_START
from tests.support.naming import unique
from tests.support.server import Server
from waypost.model.destinations import Name, Topic

AWKWARD = "a'b\"c $(exit 9) `d` \\u0022 #%2F&заказ{x}"


def check_programs(server, jvm, folder, destination, kind, name="ConnectionFactory", **environment):
    """Run each, and give curl's output: the others print the message that they sent."""
    factory = server.api("GET", f"lookup/{name}")
    source, outputs = folder / "Hello.java", {}
    for snippet in snippets(Target(destination, kind, server.url, server.user, factory, name)):
        assert server.password not in snippet.code
        source.write_text(snippet.code)
        command = {
            "python": [sys.executable, "-c", snippet.code],
            "java": ["java", *QUICK_START, "-cp", jvm.classpath, source],
            "shell": ["sh", "-ec", snippet.code],
        }[snippet.language]
        ended = subprocess.run(
            command, env=server.client_env() | environment, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        outputs[snippet.label] = ended.stdout
    curl = outputs.pop("curl")
    assert outputs == dict.fromkeys(["Python", "Java", "STOMP"], "hello\n")
    return curl


def test_a_queue_by_its_bound_name(server, jvm, tmp_path):
    bound = Name(f"{unique('jms')}/{AWKWARD}")
    name = server.queue(bind=[bound.name])
    fill(server, name, ["a real order"])
    assert '"hello"' in check_programs(server, jvm, tmp_path, bound, "queue")
    assert bodies(server, name, kind="queue") == ["a real order"]


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_a_factorys_programs_use_nothing_but_a_temporary_destination(server, jvm, tmp_path, kind):
    name = server.factory(domain=kind)
    assert name in check_programs(server, jvm, tmp_path, None, kind, name)


def test_a_topic_by_its_physical_name_over_tls(jvm, tmp_path):
    authority, ca_file, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    store, secret = tmp_path / "trusted.p12", "changeit"
    keytool = ["keytool", "-importcert", "-noprompt", "-file", ca_file, "-keystore", store]
    subprocess.run([*keytool, "-storepass", secret], check=True)
    trust = {
        "SSL_CERT_FILE": ca_file,
        "CURL_CA_BUNDLE": ca_file,
        "JAVA_TOOL_OPTIONS": f"-Djavax.net.ssl.trustStore={store} "
        f"-Djavax.net.ssl.trustStorePassword={secret}",
    }
    tls = {"WAYPOST_TLS_CERT": pem, "WAYPOST_TLS_KEY": pem}
    with Server(tmp_path / "server", ca_file=ca_file, **tls) as secure:
        topic = Topic(secure.topic(AWKWARD.replace("\\", "")))
        assert '"ID:' in check_programs(secure, jvm, tmp_path, topic, "topic", **trust)
