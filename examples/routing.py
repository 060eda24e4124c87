"""A composite queue, a virtual topic, a queue that subscribes, and duplicate detection.

Prints:
    examples.warehouse ['small', 'large']
    examples.fraud ['large']
    Consumer.mail.VirtualTopic.signups ['ada']
    examples.audit ['ada']
"""

import uuid

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    sales = names.lookup("examples/sales")
    signups = names.lookup("examples/signups")

with factory.connect() as connection:
    session = connection.session()
    session.send(sales, "small", properties={"total": 20})
    session.send(sales, "large", properties={"total": 5000})
    signup = str(uuid.uuid4())
    for _ in range(2):  # the repeat is dropped
        session.send(signups, "ada", duplicate_id=signup)

    mail = "Consumer.mail.VirtualTopic.signups"
    for name in ("examples.warehouse", "examples.fraud", mail, "examples.audit"):
        with session.consumer(waypost.Queue(name)) as consumer:
            ready = iter(lambda: consumer.receive(timeout=0), None)
            print(name, [message.body for message in ready])
