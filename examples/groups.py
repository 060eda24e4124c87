"""Message groups, an exclusive queue and a last-value queue.

Prints:
    groups: [['a1', 'a2'], ['b1', 'b2']]
    standby: [] then ['entry']
    prices: ['tea 4']
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    accounts = names.lookup("examples/accounts")
    ledger = names.lookup("examples/ledger")
    prices = names.lookup("examples/prices")


def ready(consumer: waypost.Consumer) -> list[str]:
    return [message.body for message in iter(lambda: consumer.receive(timeout=0), None)]


with factory.connect() as connection:
    session = connection.session()

    consumers = [session.consumer(accounts) for _ in range(2)]
    for body in ["a1", "b1", "b2", "a2"]:
        session.send(accounts, body, group=body[0])
    print("groups:", sorted(map(ready, consumers)))

    active, standby = session.consumer(ledger), session.consumer(ledger)
    session.send(ledger, "entry")
    before = ready(standby)
    active.close()
    print("standby:", before, "then", [standby.receive(timeout=5).body])

    for price in (3, 4):
        session.send(prices, f"tea {price}", properties={"product": "tea"})
    print("prices:", ready(session.consumer(prices)))
