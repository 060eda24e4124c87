"""Qpid Proton: asks for a quote, and waits for the answer on a temporary queue.

Needs `pip install python-qpid-proton`, and quote.js running.
"""

import os
import sys
import uuid

from proton import Message
from proton.utils import BlockingConnection

connection = BlockingConnection(
    os.environ.get("WAYPOST_AMQP_URL", "amqp://127.0.0.1:61616"),
    user=os.environ.get("WAYPOST_USER", "admin"),
    password=os.environ["WAYPOST_PASSWORD"],
    allow_insecure_mechs=True,  # or Proton sends a password only over TLS
)
replies = connection.create_receiver(None, dynamic=True)
request = Message(
    {"item": sys.argv[1], "count": int(sys.argv[2])},
    id=uuid.uuid4(),
    reply_to=replies.remote_source.address,
    durable=True,
)
connection.create_sender("examples/enquiries").send(request)
reply = replies.receive(timeout=20)
replies.accept()
assert reply.correlation_id == request.id
print(reply.body)
connection.close()
