"""A durable subscription, a wildcard, and replay from history.

Prints:
    wildcard: rain
    durable: rain
    replayed: rain
"""

import waypost

with waypost.InitialContext() as names:
    factory = names.lookup("ConnectionFactory")
    oslo = names.lookup("examples/weather/oslo")

with factory.connect(client_id="forecaster") as connection:
    session = connection.session()
    session.consumer(oslo, subscription="archive").close()  # it collects from now on
    everywhere = session.consumer(waypost.Topic("examples.weather.>"))

    session.send(oslo, "rain")

    print("wildcard:", everywhere.receive(timeout=5).body)
    with session.consumer(oslo, subscription="archive") as archive:
        print("durable:", archive.receive(timeout=5).body)
    session.unsubscribe("archive")
    print("replayed:", session.consumer(oslo, replay=True).receive(timeout=5).body)
