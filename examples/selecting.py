"""Consumers take only what their selectors match.

Prints:
    large: ['piano']
    the rest: ['letter', 'book']
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    parcels = names.lookup("examples/parcels")

with factory.connect() as connection:
    session = connection.session()
    for parcel, kilos in [("letter", 0.02), ("piano", 250), ("book", 1)]:
        session.send(parcels, parcel, properties={"kilos": kilos})
    for label, selector in [("large", "kilos BETWEEN 30 AND 500"), ("the rest", None)]:
        with session.consumer(parcels, selector=selector) as consumer:
            ready = iter(lambda: consumer.receive(timeout=0), None)
            print(f"{label}:", [message.body for message in ready])
