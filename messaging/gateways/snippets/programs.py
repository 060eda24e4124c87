"""The list of programs, and those for Python, STOMP and curl."""

import shlex
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from messaging.gateways.snippets import amqp, java
from messaging.gateways.snippets.target import OWN, Target
from messaging.gateways.stomp.addresses import spell
from waypost.model.destinations import Name


@dataclass(frozen=True, slots=True)
class Snippet:
    label: str
    language: str
    code: str


def snippets(target: Target) -> list[Snippet]:
    """For each kind of client, a whole program that sends a message and takes no other."""
    return [
        Snippet("Python", "python", _python(target)),
        Snippet("Qpid JMS", "java", java.qpid(target)),
        Snippet("Spring Boot", "java", java.spring_boot(target)),
        Snippet("ActiveMQ", "java", java.activemq(target)),
        Snippet("Go", "go", amqp.go(target)),
        Snippet("Node", "javascript", amqp.node(target)),
        Snippet("Proton", "python", amqp.proton(target)),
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
{made}    with session.consumer({kind}, selector="{OWN}") as consumer:
        session.send({kind}, "hello", correlation_id="hello")
        print(consumer.receive(timeout=5).body)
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
connection.subscribe(DESTINATION, id="1", ack="client-individual", selector="{OWN}")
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
answer=$({call("receive", wait="5", selector=OWN)})
printf '%s\\n' "$answer"
receipt=$(printf '%s' "$answer" | sed 's/.*"receipt": *"\\([^"]*\\)".*/\\1/')
{curl} -X POST {leases}"$receipt"/ack
"""
