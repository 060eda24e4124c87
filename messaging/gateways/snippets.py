"""Programs that show how to reach a queue or topic, for the console to offer.

Names are users' text, so each is quoted for the language that it lands in. No secret is included:
every program reads its password from WAYPOST_PASSWORD.
"""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from messaging.gateways.stomp.addresses import spell
from waypost.model.destinations import Destination, Name

_OWN = "JMSCorrelationID = 'hello'"


@dataclass(frozen=True, slots=True)
class Snippet:
    label: str
    language: str
    code: str


@dataclass(frozen=True, slots=True)
class Target:
    """What to reach, and by which way.

    `destination` is a Name where it has one, and `kind` what that holds. With none, the programs
    use a temporary one. `url` is the server's HTTP address. `factory` is a lookup's answer for
    `factory_name`.
    """

    destination: Destination | None
    kind: str
    url: str
    user: str
    factory: Mapping[str, Any]
    factory_name: str = "ConnectionFactory"


def snippets(target: Target) -> list[Snippet]:
    """For each kind of client, a whole program that sends a message and takes no other."""
    return [
        Snippet("Python", "python", _python(target)),
        Snippet("Java", "java", _java(target)),
        Snippet("STOMP", "python", _stomp(target)),
        Snippet("curl", "shell", _curl(target)),
    ]


def _python(target: Target) -> str:
    destination, kind = target.destination, target.kind
    found = "names.lookup" if isinstance(destination, Name) else f"waypost.{kind.title()}"
    looked_up = f"    {kind} = {found}({destination.name!r})\n" if destination else ""
    made = "" if destination else f"    {kind} = session.temporary_{kind}()\n"
    return f"""\
import waypost

# The password comes from WAYPOST_PASSWORD.
with waypost.InitialContext({target.url!r}, user={target.user!r}) as names:
    factory = names.lookup({target.factory_name!r})
{looked_up}
with factory.connect() as connection:
    session = connection.session()
{made}    with session.consumer({kind}, selector="{_OWN}") as consumer:
        session.send({kind}, "hello", correlation_id="hello")
        print(consumer.receive(timeout=5).body)
"""


def _java(target: Target) -> str:
    # An ASCII JSON string is a Java string too, whatever the source file's encoding.
    name = json.dumps(target.destination.name if target.destination else "")
    factory = json.dumps(target.factory_name)
    if target.destination is None:
        found = f"session.createTemporary{target.kind.title()}()"
    elif isinstance(target.destination, Name):
        found = f"(Destination) names.lookup({name})"
    else:
        found = f"session.create{target.kind.title()}({name})"
    return f"""\
// Needs the ActiveMQ client and waypost-jndi.jar.
import java.util.Properties;
import javax.jms.*;
import javax.naming.*;

public class Hello {{
    public static void main(String[] arguments) throws Exception {{
        Properties settings = new Properties();
        settings.put(Context.INITIAL_CONTEXT_FACTORY, "waypost.jndi.WaypostContextFactory");
        settings.put(Context.PROVIDER_URL, {json.dumps(target.url)});
        settings.put(Context.SECURITY_PRINCIPAL, {json.dumps(target.user)});
        settings.put(Context.SECURITY_CREDENTIALS, System.getenv("WAYPOST_PASSWORD"));
        Context names = new InitialContext(settings);
        ConnectionFactory factory = (ConnectionFactory) names.lookup({factory});

        Connection connection = factory.createConnection();
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        Destination {target.kind} = {found};
        MessageConsumer consumer = session.createConsumer({target.kind}, "{_OWN}");
        Message message = session.createTextMessage("hello");
        message.setJMSCorrelationID("hello");
        session.createProducer({target.kind}).send(message);
        System.out.println(((TextMessage) consumer.receive(5000)).getText());
        connection.close();
    }}
}}
"""


def _stomp(target: Target) -> str:
    url = urlsplit(target.factory["stomp_url"])
    try:
        hosts = [(url.hostname, url.port or 61613)]
    except ValueError:  # An operator may have written any text there.
        hosts = [(url.netloc, 61613)]
    address = spell(target.destination) if target.destination else f"/temp-{target.kind}/hello"
    tls = f"connection.set_ssl({hosts!r})\n" if "ssl" in url.scheme else ""
    return f"""\
import os
import queue

import stomp  # pip install "stomp.py>=9"

DESTINATION = {address!r}

frames = queue.Queue()
listener = stomp.ConnectionListener()
listener.on_message = listener.on_error = frames.put
connection = stomp.Connection12({hosts!r}, auto_content_length=False)
{tls}connection.set_listener("frames", listener)
connection.connect({target.user!r}, os.environ["WAYPOST_PASSWORD"], wait=True)
connection.subscribe(DESTINATION, id="1", ack="client-individual", selector="{_OWN}")
connection.send(DESTINATION, "hello", headers={{"correlation-id": "hello"}})
message = frames.get(timeout=5)
print(message.body)
connection.ack(message.headers["ack"])
connection.disconnect()
"""


def _curl(target: Target) -> str:
    destination = target.destination
    curl = f'curl -sS -u {shlex.quote(target.user + ":")}"$WAYPOST_PASSWORD"'
    if destination is None:
        url = f"{target.url}/api/v1/lookup/{quote(target.factory_name)}"
        return f"# REST needs no factory. This is what others get.\n{curl} {shlex.quote(url)}\n"

    def call(path: str, **query: str) -> str:
        query = query if isinstance(destination, Name) else {"kind": target.kind, **query}
        options = "&".join(f"{name}={quote(value)}" for name, value in query.items())
        url = f"{target.url}/api/v1/{path}/{quote(destination.name)}?{options}"
        return f"{curl} -X POST {shlex.quote(url.removesuffix('?'))}"

    send = f"{call('send', correlation_id='hello')} -d hello\n"
    if target.kind == "topic":
        return send
    leases = shlex.quote(f"{target.url}/api/v1/leases/")
    return f"""\
{send}
# Take it under a lease, then acknowledge with the receipt from the answer.
answer=$({call("receive", wait="5", selector=_OWN)})
printf '%s\\n' "$answer"
receipt=$(printf '%s' "$answer" | sed 's/.*"receipt": *"\\([^"]*\\)".*/\\1/')
{curl} -X POST {leases}"$receipt"/ack
"""
