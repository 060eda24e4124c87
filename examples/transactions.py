"""Receive from one queue and send to another, all or nothing.

Prints:
    after rollback: 0 invoices
    after commit: invoice for order 7
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    unbilled = names.lookup("examples/unbilled")
    invoices = names.lookup("examples/invoices")

with factory.connect() as connection:
    plain = connection.session()
    plain.send(unbilled, "order 7")

    session = connection.session(ack="transacted")
    consumer = session.consumer(unbilled)

    session.send(invoices, f"invoice for {consumer.receive(timeout=5).body}")
    session.rollback()
    print("after rollback:", len(list(plain.browse(invoices))), "invoices")

    session.send(invoices, f"invoice for {consumer.receive(timeout=5).body}")
    session.commit()
    print("after commit:", plain.consumer(invoices).receive(timeout=5).body)
