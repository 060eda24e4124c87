"""What is measured, and what each measurement should come to."""

from dataclasses import dataclass, field, replace
from typing import Literal

# A contender is a broker and, after the comma, what drives it. With none, that is its own client.
TCP, WEBSOCKET, JAVA = "Waypost, TCP", "Waypost, WebSocket", "Waypost, ActiveMQ's client"
QPID, STOMP = "Waypost, Qpid JMS", "Waypost, STOMP"
ACTIVEMQ, ACTIVEMQ_6, ARTEMIS = "ActiveMQ 5", "ActiveMQ 6", "Artemis"
CLASSIC, QUORUM = "RabbitMQ classic", "RabbitMQ quorum"
PEERS = (ACTIVEMQ, ACTIVEMQ_6, ARTEMIS, CLASSIC, QUORUM)
NATIVE = (TCP, WEBSOCKET)
# Whom each way into Waypost is compared with. But for the first two, one program runs on all.
RIVALS = {
    **dict.fromkeys(NATIVE, PEERS),
    JAVA: (ACTIVEMQ, ACTIVEMQ_6),
    QPID: (f"{ACTIVEMQ_6}, Qpid JMS", f"{ARTEMIS}, Qpid JMS"),
    STOMP: (f"{ACTIVEMQ_6}, STOMP", f"{ARTEMIS}, STOMP"),
}


@dataclass(frozen=True)
class Workload:
    """Each sender and consumer has a connection of its own.

    A sender waits for the broker's confirmation after every `batch` messages, and a consumer
    acknowledges as often. A run ends when a consumer has handled the last message.
    """

    key: str
    title: str
    count: int
    senders: int = 1
    consumers: int = 1
    batch: int = 1
    ahead: int = 0  # if set, a sender waits only while this many messages are unconfirmed
    size: int = 1024
    persistent: bool = True
    topic: bool = False  # then each consumer is a durable subscriber
    selective: bool = False  # then each consumer selects its own share by a property
    rate: int = 0  # messages a second; if set, the result is the latency
    only: Literal["", "send", "receive"] = ""  # to fill a backlog, or to drain it in order
    reconnects: bool = False  # then a sender makes a connection for each message
    # The ways into Waypost, each with how many times as good as its best rival it should be.
    targets: dict[str, float | None] = field(default_factory=dict, hash=False)
    without: tuple[str, ...] = ()  # rivals that have no such thing

    @property
    def contenders(self) -> list[str]:
        rivals = (rival for own in self.targets for rival in RIVALS[own])
        return [
            name for name in dict.fromkeys((*self.targets, *rivals)) if name not in self.without
        ]

    def scaled(self, factor: float) -> "Workload":
        unit = self.senders * self.consumers * self.batch
        return replace(self, count=max(1, round(self.count * factor / unit)) * unit)

    def line(self, destination: str) -> str:
        """The order to a driver."""
        fields = (self.count, self.senders, self.consumers, self.batch, self.size, self.rate)
        fields += (self.ahead,)
        flags = (self.persistent, self.topic, self.selective)
        flags += (self.only != "receive", self.only != "send", self.reconnects)
        return " ".join([destination, *map(str, fields), *(str(int(flag)) for flag in flags)])


_RABBITS = (CLASSIC, QUORUM)

WORKLOADS = (
    Workload(
        "batches", "1 sender, batches of 100", 100_000, batch=100,
        targets={TCP: 2.5, WEBSOCKET: 2.0, JAVA: 2.0, QPID: None},
    ),
    Workload(
        "pipelined", "1 sender, pipelined, up to 1,000 unconfirmed", 40_000, batch=100, ahead=1000,
        targets=dict.fromkeys(NATIVE),
    ),
    Workload(
        "many", "16 senders, each send confirmed, 4 consumers", 32_000, senders=16, consumers=4,
        targets={TCP: 1.5, WEBSOCKET: 1.0, JAVA: 1.5, QPID: 1.0, STOMP: 1.0},
    ),
    Workload(
        "single", "1 sender, each send confirmed", 8000,
        targets={TCP: 0.75, WEBSOCKET: None, JAVA: 0.7},
    ),
    Workload(
        "latency", "Send to listener at 1,000 a second, p99 in ms", 4000, rate=1000,
        targets={TCP: 0.8, WEBSOCKET: None},
    ),
    Workload(
        "large", "Batches of 10, 100 KiB bodies", 2000, batch=10, size=100 * 1024,
        targets={TCP: 1.2, WEBSOCKET: None, JAVA: 1.0},
    ),
    Workload(
        "connections", "A connection for each message", 1000, reconnects=True, targets={JAVA: 1.0}
    ),
    Workload(
        "topic", "One topic, 10 durable subscribers, batches of 100", 20_000, consumers=10,
        batch=100, topic=True, targets={TCP: None}, without=_RABBITS,
    ),
    Workload(
        "small", "Batches of 100, 100 B bodies", 60_000, batch=100, size=100, targets={TCP: None}
    ),
    Workload(
        "transient", "Batches of 100, non-persistent", 60_000, batch=100, persistent=False,
        targets={TCP: None}, without=(QUORUM,),
    ),
    Workload(
        "selectors", "Batches of 100, 4 consumers with selectors", 40_000, consumers=4, batch=100,
        selective=True, targets={TCP: None}, without=_RABBITS,
    ),
)  # fmt: skip
