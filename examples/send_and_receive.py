"""Look a queue up, send, browse, receive and acknowledge.

Prints:
    waiting: [{'id': 7}]
    {'id': 7} eu 1
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    orders = names.lookup("examples/orders", waypost.Queue)

with factory.connect() as connection:
    session = connection.session(ack="client")
    session.send(orders, {"id": 7}, properties={"region": "eu"}, priority=7, ttl=60)
    print("waiting:", [message.body for message in session.browse(orders)])
    with session.consumer(orders, selector="region = 'eu'") as consumer:
        message = consumer.receive(timeout=5)
        print(message.body, message.properties["region"], message.delivery_count)
        message.acknowledge()
