"""A small shop's broker, with something to show on every page of the console."""

import json
import random
import time
from contextlib import closing

import waypost
from tests.console.driving import address_of, browse, connect, http_session
from tests.support.server import Login
from tests.support.waiting import wait_until
from tests.support.webhook import Webhook
from waypost.model.values import Long, Short

GOODS = ("kettle", "lamp", "notebook", "umbrella", "teapot")
FAILURES = (
    *["ConnectionError: the card processor timed out after 30 s"] * 5,
    *(f"KeyError: there is no customer {number}" for number in (4411, 902, 1377)),
    "ValueError: the currency XTS is not accepted",
)
SHARING = """
groups:
  finance: {provider_groups: [/staff/finance]}
teams:
  billing:
    description: Invoices and payments.
    owns: [invoices, payments, "payments.>", "jms/billing/>"]
    max_bytes: 5gb
    max_destinations: 50
    groups: {finance: operator}
    applications: {billing-api: application}
  logistics: {owns: "shipments.>", max_connections: 20}
policies:
  "payments.>": {max_deliveries: 3, alert_age_ms: 10min}
  orders: {max_depth: 100000}
subscriptions:
  "reports:archive": {topic: events.shipped}
schedules:
  stocktaking: {to: orders, cron: "30 6 29 2 *", time_zone: Europe/Paris, body: count}
  keep-alive: {to: "topic://events.shipped", every_ms: 5min, paused: true}
"""


class Shop:
    def __init__(self, server):
        self.server, self.random, self.number = server, random.Random(7), 48_200
        server.queue("orders", bind=["jms/orders"], description="Orders from the web shop.")
        server.queue(
            "checkout",
            bind=["jms/checkout"],
            trace_property="order",
            max_deliveries=2,
            keep_consumed_ms="1d",
        )
        server.queue("invoices", bind=["jms/invoices"], alert_depth=100)
        server.queue("payments", bind=["jms/payments"])
        server.queue("payments.v2", bind=[])
        server.queue("shipments.eu", bind=["jms/shipments/eu"])
        server.queue("emails", bind=["jms/emails"])
        server.topic("events.shipped", bind=["jms/events/shipped"], retain_count=100)
        server.bind("jms/payments", "queue", "payments.v2")
        server.bind("inbox", "link", "jms/orders")
        server.http.post("/api/v1/apply", content=SHARING).raise_for_status()
        self.webhook = Webhook()
        server.api("POST", "notifiers", {"name": "on-call", "url": self.webhook.url})
        server.api("POST", "silences", {"pattern": "shipments.>", "span": "2h", "reason": "Moving"})
        bridge = {"url": f"tcp://127.0.0.1:{server.openwire_port}", "from": "queue://returns.>"}
        server.api("POST", "bridges", bridge | {"name": "old-broker", "paused": True})
        self.connections = [connect(server), *map(self._service, ("warehouse", "billing"))]
        self.session = self.connections[0].session()
        self._fill()
        self._follow_one()

    def _service(self, name):
        login = Login(name, f"the {name} password")
        account = {"username": name, "password": login.password, "groups": ["application"]}
        self.server.api("POST", "users", account)
        with waypost.InitialContext(self.server.url, user=name, password=login.password) as names:
            names.lookup("jms/payments")
        return connect(self.server, login, client_id=name)

    def order(self):
        self.number += 1
        lines = [{"item": self.random.choice(GOODS), "quantity": self.random.randint(1, 4)}]
        return {"order": self.number, "lines": lines, "total": self.random.randint(400, 9000) / 100}

    def send(self, destination, body=None, **options):
        properties = {"region": self.random.choice(["eu", "us", "asia"]), "attempt": Short(1)}
        body = body or self.order()
        self.session.send(
            destination, body, properties=properties | {"order": Long(self.number)}, **options
        )

    def _fill(self):
        _, warehouse, billing = self.connections
        shipped = waypost.Topic("events.shipped")
        billing.session().consumer(shipped, subscription="ledger", selector="region = 'eu'").close()
        warehouse.session().consumer(shipped, subscription="stock").listen(lambda event: None)
        warehouse.session().consumer(waypost.Queue("emails")).listen(lambda email: None)
        for _ in range(60):
            self.send(waypost.Queue("orders"), correlation_id=f"cart-{self.number}")
            self.send(shipped)
        for _ in range(3):
            self.send(waypost.Queue("orders"), delay=7200)
        weekly = {"AMQ_SCHEDULED_PERIOD": 604_800_000, "AMQ_SCHEDULED_REPEAT": 11}
        self.reminder = self.session.send(
            "jms/invoices", "Remind customer 902", properties=weekly
        ).id
        for number in range(130):
            self.send(
                waypost.Queue("invoices"), f'<invoice no="{number}"><total>19.90</total></invoice>'
            )
        self.send(waypost.Queue("shipments.eu"), bytes(range(256)) * 1000)
        self.stuck = warehouse.session(ack="client").consumer(waypost.Queue("orders"), prefetch=5)
        with billing.session(ack="individual").consumer(waypost.Queue("payments")) as payments:
            for reason in FAILURES:
                self.send(waypost.Queue("payments"))
                payments.receive(timeout=20).reject(reason)
        branch, xid = billing.session(ack="xa"), waypost.Xid(1, b"order-48113", b"billing")
        branch.xa.start(xid)
        branch.send(waypost.Queue("emails"), json.dumps(self.order()))
        branch.xa.end(xid)
        branch.xa.prepare(xid)

    def _follow_one(self):
        """Order 4711 fails twice, is retried from the dead-letter queue, and is then announced."""
        billing = self.connections[2].session(ack="transacted")
        self.session.send("jms/checkout", self.order(), properties={"order": 4711})
        with billing.consumer("jms/checkout") as checkout:
            for reason in FAILURES[:2]:
                checkout.receive(timeout=20)
                time.sleep(0.12)  # the work, which the picture is to show
                billing.rollback(reason)
            wait_until(
                lambda: self.server.http.get("/api/v1/status/DLQ.checkout").json().get("ready")
            )
            self.server.api("POST", "repair/DLQ.checkout", {"action": "retry"})
            order = checkout.receive(timeout=20).body
            time.sleep(0.04)
            billing.send("jms/events/shipped", order, properties={"region": "eu"})
            billing.commit()

    def delete_some(self):
        self.server.api("POST", "purge/jms/invoices", text='no="7')

    def pages(self):
        """The path of each page of the console, by a short name."""
        with closing(http_session(self.server)) as session:
            at = {
                name: address_of(session, name)
                for name in (
                    "orders",
                    "checkout",
                    "invoices",
                    "payments",
                    "DLQ.payments",
                    "events.shipped",
                    "shipments.eu",
                )
            }

        def first(name):
            ticket = browse(self.server, name, kind="queue")[0]["ticket"]
            return f"{at[name]}messages/{ticket}/"

        orders, topic = at["orders"], at["events.shipped"]
        ledger = self.server.api("GET", "subscriptions")[0]["id"]
        tabs = (
            "consumers",
            "charts",
            "settings",
            "connect",
            "audit",
            "edit",
            "delete",
            "send",
            "import",
        )
        plain = (
            "subscriptions", "jobs", "names", "factories", "definitions", "connections",
            "transactions", "health", "access", "audit", "teams", "policies", "alerts",
            "notifiers", "password", "schedules", "bridges",
        )  # fmt: skip
        return {
            "home": "/",
            "login": "/login/",
            **{name: f"/{name}/" for name in plain},
            "new-queue": "/queues/new/",
            "queue": orders,
            "in-flight": f"{orders}?state=held",
            "delayed": f"{orders}?state=delayed",
            "search": f"{orders}?by=selector&q=region+%3D+'eu'+AND+order+>+48240",
            "purge": f"{orders}act/",
            "move": f"{orders}act/?action=move&text=lamp",
            **{f"queue-{name}": f"{orders}{name}/" for name in tabs},
            "undo": at["invoices"],
            "empty": at["payments"],
            "dead": f"{at['payments']}dead/",
            "dead-letter": first("DLQ.payments"),
            "message": first("orders"),
            "xml": first("invoices"),
            "large": first("shipments.eu"),
            "hex": first("shipments.eu") + "?view=hex",
            "resend": first("orders") + "resend/",
            "topic": topic,
            "tail": f"{topic}tail/",
            "subscription": f"/destinations/{ledger}/",
            "job": f"/jobs/{self.server.api('GET', 'jobs')[0]['id']}/",
            "not-found": "/go/?q=ID:nothing",
            "timeline": "/timeline/?q=4711",
            "latest": "/timeline/",
            "no-timeline": "/timeline/?q=nothing",
            "map": "/map/",
            "consumed": at["checkout"].replace("/destinations/", "/destinations/k"),
            "name": "/names/?name=jms/payments",
            "bind": "/names/bind/",
            "factory": "/factories/1/",
            "edit-factory": "/factories/1/edit/",
            "user": "/users/2/",
            "edit-user": "/users/2/edit/",
            "grant": "/users/2/grant/",
            "group": "/groups/2/",
            "new-user": "/users/new/",
            "edit-group": "/groups/2/edit/",
            "new-token": "/users/2/token/",
            "found": "/go/?q=ment",
            "rename": "/names/rename/?name=jms",
            "unbind": "/names/unbind/?name=jms/orders",
            "rebind": "/names/bind/?name=jms/payments&replace=on",
            "revert": f"/names/revert/{self.server.api('GET', 'history/jms/payments')[0]['id']}/",
            "team": "/teams/1/",
            "edit-team": "/teams/1/edit/",
            "delete-team": "/teams/1/delete/",
            "member": "/teams/1/users/set/",
            "application": "/teams/1/applications/set/",
            "edit-policy": "/policies/1/edit/",
            "delete-policy": "/policies/1/delete/",
            "declare": "/subscriptions/declare/",
            "undeclare": "/subscriptions/declared/1/remove/",
            "silence": "/alerts/silence/",
            "new-schedule": "/schedules/new/",
            "new-bridge": "/bridges/new/",
            "stop-repeating": f"/repeating/cancel/?id={self.reminder}",
            "edit-notifier": "/notifiers/1/edit/",
            "delete-notifier": "/notifiers/1/delete/",
        }

    def close(self):
        for connection in self.connections:
            connection.close()
        self.webhook.close()
