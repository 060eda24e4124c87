"""The console's "how to connect" programs run as they are, whatever the names hold."""

import subprocess
import sys

import pytest
import trustme

from messaging.gateways.snippets.programs import snippets
from messaging.gateways.snippets.target import Target
from tests.console.driving import bodies, fill
from tests.protocols import clients
from tests.support import javac
from tests.support.javac import QUICK_START
from tests.support.naming import unique
from tests.support.server import Server
from waypost.model.destinations import Name, Topic

AWKWARD = "a'b\"c $(exit 9) `d` \\u0022 #%2F&заказ{x}😀"
LABELS = ["Python", "Qpid JMS", "Spring Boot", "ActiveMQ", "Go", "Node", "Proton", "STOMP"]
SLOW = [
    "Spring Boot"
]  # It differs from the program for Qpid JMS in nothing that the target decides.


def java(classpath, folder, code):
    (folder / "Hello.java").write_text(code)
    javac.run(folder, classpath, [folder / "Hello.java"])
    quiet = ["-Dspring.main.banner-mode=off", "-Dlogging.level.root=error"]
    return ["java", *QUICK_START, *quiet, "-cp", f"{folder}:{classpath}", "Hello"]


def command_for(snippet, jvm, folder):
    match snippet.label:
        case "ActiveMQ":
            return java(jvm.classpath, folder, snippet.code)
        case "Qpid JMS":
            jars = [clients.jndi_jar(), *javac.fetched("qpid")]
            return java(":".join(map(str, jars)), folder, snippet.code)
        case "Spring Boot":
            return java(clients.spring_boot_classpath(folder), folder, snippet.code)
        case "Go":
            clients.go_example()
            (folder / "hello.go").write_text(snippet.code)
            return ["go", "run", "-C", clients.GO_MODULE, folder / "hello.go"]
        case "Proton":
            if not pytest.importorskip("proton").SSL.present():
                pytest.skip("Proton was built without TLS (apt install libssl-dev pkg-config).")
    runner = {
        "python": [sys.executable, "-c"],
        "javascript": ["node", "-e"],
        "shell": ["sh", "-ec"],
    }
    return [*runner[snippet.language], snippet.code]


def check_programs(
    server, jvm, folder, destination, kind, name="ConnectionFactory", but=(), **environment
):
    """Run each, and give curl's output: the others print the message that they sent."""
    factory, outputs = server.api("GET", f"lookup/{name}"), {}
    environment = server.client_env() | clients.rhea() | environment
    for snippet in snippets(Target(destination, kind, server.url, server.user, factory, name)):
        assert server.password not in snippet.code
        if snippet.label not in but:
            command = command_for(snippet, jvm, folder)
            ended = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=60
            )
            assert ended.returncode == 0, (snippet.label, ended.stderr, ended.stdout)
            outputs[snippet.label] = ended.stdout
    curl = outputs.pop("curl")
    assert outputs == dict.fromkeys(set(LABELS) - set(but), "hello\n")
    return curl


def test_a_queue_by_its_bound_name(server, jvm, tmp_path):
    bound = Name(f"{unique('jms')}/{AWKWARD}")
    name = server.queue(bind=[bound.name])
    fill(server, name, ["a real order"])
    assert '"hello"' in check_programs(server, jvm, tmp_path, bound, "queue")
    assert bodies(server, name, kind="queue") == ["a real order"]


def test_a_factorys_programs_use_nothing_but_a_temporary_destination(server, jvm, tmp_path):
    name = server.factory(domain="topic")
    assert name in check_programs(server, jvm, tmp_path, None, "topic", name, but=SLOW)


def test_a_topic_by_its_physical_name_over_tls(jvm, tmp_path):
    authority, ca_file, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert(
        "127.0.0.1", common_name="127.0.0.1"
    ).private_key_and_cert_chain_pem.write_to_path(pem)
    store, secret = tmp_path / "trusted.p12", "changeit"
    keytool = ["keytool", "-importcert", "-noprompt", "-file", ca_file, "-keystore", store]
    subprocess.run([*keytool, "-storepass", secret], check=True)
    trust = {
        "SSL_CERT_FILE": ca_file,
        "CURL_CA_BUNDLE": ca_file,
        "NODE_EXTRA_CA_CERTS": ca_file,
        "JAVA_TOOL_OPTIONS": f"-Djavax.net.ssl.trustStore={store} "
        f"-Djavax.net.ssl.trustStorePassword={secret}",
    }
    tls = {"WAYPOST_TLS_CERT": pem, "WAYPOST_TLS_KEY": pem}
    with Server(tmp_path / "server", ca_file=ca_file, **tls) as secure:
        topic = Topic(secure.topic(AWKWARD.replace("\\", "")))
        assert '"ID:' in check_programs(secure, jvm, tmp_path, topic, "topic", but=SLOW, **trust)
