"""`waypost serve --demo`: sample destinations, and a small shop that uses them."""

import itertools
import os
import random
import ssl
import time
from contextlib import suppress
from typing import Any

import django

import waypost
from config.environment import Environment

_DEFINITIONS = b"""
queues:
  demo.orders:
    description: Orders for the warehouse. Some end as dead letters. Type 1001 in the box above.
    bind: demo/orders
    max_deliveries: 2
    trace_property: order
    keep_consumed_ms: 10min
  demo.invoices:
    description: Nobody consumes these, so there is always something to browse and purge.
    bind: demo/invoices
    max_depth: 500
    when_full: drop_oldest
    alert_depth: 100
  demo.shipments.eu:
    description: A queue that keeps the European part of what a topic carries.
    bind: demo/shipments/eu
    subscribes_to: [{name: demo.events.>, selector: "region = 'eu'"}]
    max_depth: 200
    when_full: drop_oldest
  DLQ.demo.orders:
    max_depth: 200
    when_full: drop_oldest
topics:
  demo.events.shipped:
    description: One event for each order that has left.
    bind: demo/events/shipped
    retain_count: 100
links:
  demo/inbox: ./orders
"""
_USER = b"""
users:
  waypost-demo:
    grants:
      - {pattern: demo.>, role: application}
      - {pattern: demo/>, rights: lookup}
      - {pattern: ConnectionFactory, rights: lookup}
"""
_GOODS = {"kettle": 34.5, "lamp": 59.0, "notebook": 4.2, "umbrella": 18.9}


def _furnish() -> str:
    """Add the samples, unless some are there to be kept as they are. Give a new token."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
    django.setup()
    from django.contrib.auth.models import User

    from registry import access, changes, transfer
    from registry.rights import SYSTEM

    with changes.editing(SYSTEM) as known:
        if not any(name.startswith("demo.") for name in (*known.queues, *known.topics)):
            transfer.apply(_DEFINITIONS, "yaml", SYSTEM)
        if not User.objects.filter(username="waypost-demo").exists():
            transfer.apply(_USER, "yaml", SYSTEM)
        user = User.objects.get(username="waypost-demo")
        user.tokens.all().delete()
        return access.create_token("demo traffic", SYSTEM, user=user)[1]


def _trade(names: waypost.InitialContext) -> None:
    orders, invoices, shipped = "demo/orders", "demo/invoices", "demo/events/shipped"
    with names.lookup("ConnectionFactory").connect() as connection:
        shop, warehouse = connection.session(), connection.session(ack="transacted")

        def ship(message: Any) -> None:
            order = message.body
            time.sleep(random.uniform(0.02, 0.08))
            if order["quantity"] > 9:
                warehouse.rollback("Not enough in stock.")
                return
            total = f"{_GOODS[order['item']] * order['quantity']:.2f}"
            warehouse.send(invoices, f'<invoice order="{order["id"]}" total="{total}"/>')
            warehouse.send(shipped, order, properties={"region": message.properties["region"]})
            warehouse.commit()

        warehouse.consumer(orders).listen(ship)
        courier = connection.session().consumer(
            shipped, subscription="courier", shared=True, durable=False
        )
        courier.listen(lambda event: None)
        for number in itertools.count(1001):
            order = {
                "id": number,
                "item": random.choice([*_GOODS]),
                "quantity": random.randint(1, 10),
            }
            region = random.choice(["eu", "us", "asia"])
            shop.send(orders, order, properties={"region": region, "order": number})
            time.sleep(random.uniform(0.1, 0.9))


def main() -> None:
    env = Environment.read()
    token = _furnish()
    context = None
    if env.tls_cert:
        # Trusts this server's own certificate alone, whichever host that names.
        context = ssl.create_default_context(cafile=env.tls_cert)
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    while True:
        # The newcomer may well delete a sample, and the node may restart.
        with (
            suppress(waypost.WaypostError),
            waypost.InitialContext(env.local_url, token=token, ssl_context=context) as names,
        ):
            _trade(names)
        time.sleep(5)


if __name__ == "__main__":
    main()
