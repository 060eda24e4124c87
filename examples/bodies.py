"""Each kind of body, and typed reads.

Prints:
    TEXT 'hello'
    BYTES b'raw'
    MAP {'size': '42'}
    STREAM [1, 2.5]
    OBJECT {'id': 7, 'lines': ['tea']}
    NONE None
    42 Order(id=7, lines=['tea'])
"""

from dataclasses import dataclass

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    queue = names.lookup("examples/bodies")


@dataclass
class Order:
    id: int
    lines: list[str]


with factory.connect() as connection:
    session = connection.session()
    session.send_batch(queue, ["hello", b"raw", {"size": "42"}, [1, 2.5], Order(7, ["tea"]), None])
    consumer = session.consumer(queue)
    messages = [consumer.receive(timeout=5) for _ in range(6)]

for message in messages:
    print(message.body_type.name, repr(message.body))
print(messages[2].read("size", "int"), messages[4].body_as(Order))
