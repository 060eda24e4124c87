"""A message that keeps failing is redelivered, then dead-lettered with its reason.

Prints:
    attempt 1
    attempt 2
    attempt 3
    dead: broken - the printer is on fire
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    printing = names.lookup("examples/printing")

with factory.connect() as connection:
    session = connection.session(ack="individual")
    session.send(printing, "broken")
    consumer = session.consumer(printing)
    for _ in range(3):  # the queue's max_deliveries
        message = consumer.receive(timeout=10)
        print("attempt", message.delivery_count)
        message.nack("the printer is on fire")

    dead = session.consumer(waypost.Queue(f"DLQ.{printing.name}")).receive(timeout=5)
    print("dead:", dead.body, "-", dead.properties["JMS_WaypostReason"])
    dead.acknowledge()
