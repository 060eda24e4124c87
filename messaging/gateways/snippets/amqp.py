"""Programs for AMQP clients other than Java's."""

import json
from functools import partial

from messaging.gateways.snippets.target import OWN, Target

# Such a JSON string is one in Go and JavaScript too. Go has no escapes for surrogate pairs.
_quoted = partial(json.dumps, ensure_ascii=False)


def _url(target: Target) -> str:
    return str(target.factory["amqp_endpoints"][0])


def proton(target: Target) -> str:
    address = str(target.destination) if target.destination else None
    source = f"{address!r}" if address else "None, dynamic=True"
    imported, security = "", "allow_insecure_mechs=True,  # or it sends a password only over TLS"
    tls = ""
    if _url(target).startswith("amqps"):
        imported, security = ", SSLDomain", "ssl_domain=tls,"
        tls = "tls = SSLDomain(SSLDomain.MODE_CLIENT)\n"
    return f"""\
import os

from proton import Message{imported}  # pip install python-qpid-proton
from proton.reactor import Selector
from proton.utils import BlockingConnection

{tls}connection = BlockingConnection(
    {_url(target)!r},
    user={target.user!r},
    password=os.environ["WAYPOST_PASSWORD"],
    {security}
)
receiver = connection.create_receiver({source}, options=Selector("{OWN}"))
sender = connection.create_sender(receiver.remote_source.address, name="hello")
sender.send(Message("hello", correlation_id="hello", durable=True))
print(receiver.receive(timeout=5).body)
receiver.accept()
connection.close()
"""


def node(target: Target) -> str:
    where = (
        f"address: {_quoted(str(target.destination))}" if target.destination else "dynamic: true"
    )
    return f"""\
const rhea = require("rhea"); // npm install rhea

const url = new URL({_quoted(_url(target))});
const connection = rhea.connect({{
  transport: url.protocol === "amqps:" ? "tls" : "tcp",
  host: url.hostname,
  port: url.port,
  username: {_quoted(target.user)},
  password: process.env.WAYPOST_PASSWORD,
  reconnect: false,
}});
const filter = rhea.filter.selector("{OWN}");
const receiver = connection.open_receiver({{ source: {{ {where}, filter }} }});
receiver.on("receiver_open", () => {{
  const sender = connection.open_sender(receiver.source.address);
  sender.once("sendable", () => {{
    sender.send({{ body: "hello", correlation_id: "hello", durable: true }});
  }});
}});
receiver.on("message", ({{ message }}) => {{
  console.log(message.body);
  connection.close();
}});
"""


def go(target: Target) -> str:
    address = _quoted(str(target.destination or ""))
    dynamic = "" if target.destination else "\n\t\tDynamicAddress: true,"
    return f"""\
package main

import (
\t"context"
\t"fmt"
\t"os"

\t"github.com/Azure/go-amqp"
)

func must[T any](value T, err error) T {{
\tif err != nil {{
\t\tpanic(err)
\t}}
\treturn value
}}

func main() {{
\tctx := context.Background()
\tconnection := must(amqp.Dial(ctx, {_quoted(_url(target))}, &amqp.ConnOptions{{
\t\tSASLType: amqp.SASLTypePlain({_quoted(target.user)}, os.Getenv("WAYPOST_PASSWORD")),
\t}}))
\tdefer connection.Close()
\tsession := must(connection.NewSession(ctx, nil))
\treceiver := must(session.NewReceiver(ctx, {address}, &amqp.ReceiverOptions{{{dynamic}
\t\tFilters: []amqp.LinkFilter{{amqp.NewSelectorFilter("{OWN}")}},
\t}}))
\tsender := must(session.NewSender(ctx, receiver.Address(), nil))
\tmust(0, sender.Send(ctx, &amqp.Message{{
\t\tHeader:     &amqp.MessageHeader{{Durable: true, Priority: 4}},
\t\tProperties: &amqp.MessageProperties{{CorrelationID: "hello"}},
\t\tValue:      "hello",
\t}}, nil))
\tmessage := must(receiver.Receive(ctx, nil))
\tfmt.Println(message.Value)
\tmust(0, receiver.AcceptMessage(ctx, message))
}}
"""
