"""What is measured, and what each measurement should come to."""

from dataclasses import dataclass, replace
from typing import Literal

TCP, WEBSOCKET, JAVA = "Waypost, TCP", "Waypost, WebSocket", "Waypost, Java client"
ACTIVEMQ, CLASSIC, QUORUM = "ActiveMQ", "RabbitMQ classic", "RabbitMQ quorum"
QPID, ARTEMIS = "Waypost, Qpid JMS", "Artemis, Qpid JMS"
PEERS = (ACTIVEMQ, CLASSIC, QUORUM)
NATIVE = (TCP, WEBSOCKET)


@dataclass(frozen=True)
class Target:
    """`contender` should be `ratio` times as good as the best of `rivals`."""

    contender: str
    rivals: tuple[str, ...]
    ratio: float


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
    contenders: tuple[str, ...] = (*NATIVE, *PEERS)
    targets: tuple[Target, ...] = ()

    def scaled(self, factor: float) -> "Workload":
        unit = self.senders * self.consumers * self.batch
        return replace(self, count=max(1, round(self.count * factor / unit)) * unit)

    def line(self, destination: str) -> str:
        """The order to a driver."""
        fields = (self.count, self.senders, self.consumers, self.batch, self.size, self.rate)
        fields += (self.ahead,)
        flags = (self.persistent, self.topic, self.selective)
        flags += (self.only != "receive", self.only != "send")
        return " ".join([destination, *map(str, fields), *(str(int(flag)) for flag in flags)])


_JMS = (*NATIVE, ACTIVEMQ)

WORKLOADS = (
    Workload(
        "batches", "1 sender, batches of 100", 100_000, batch=100,
        targets=(Target(TCP, PEERS, 1.5), Target(WEBSOCKET, PEERS, 1.0)),
    ),
    Workload(
        "pipelined", "1 sender, pipelined, up to 1,000 unconfirmed", 80_000, batch=100, ahead=1000,
        targets=(Target(TCP, PEERS, 1.5), Target(WEBSOCKET, PEERS, 1.0)),
    ),
    Workload(
        "many", "16 senders, each send confirmed, 4 consumers", 32_000, senders=16, consumers=4,
        contenders=(*NATIVE, JAVA, *PEERS),
        targets=(Target(TCP, PEERS, 1.2), Target(JAVA, (ACTIVEMQ,), 1.0)),
    ),
    Workload("single", "1 sender, each send confirmed", 10_000, targets=(Target(TCP, PEERS, 0.6),)),
    Workload(
        "topic", "One topic, 10 durable subscribers, batches of 100", 20_000, consumers=10,
        batch=100, topic=True, contenders=_JMS, targets=(Target(TCP, (ACTIVEMQ,), 1.5),),
    ),
    Workload(
        "latency", "Send to listener at 1,000 a second, p99 in ms", 4000, rate=1000,
        targets=(Target(TCP, (ACTIVEMQ,), 1.0),),
    ),
    Workload("small", "Batches of 100, 100 B bodies", 60_000, batch=100, size=100),
    Workload("large", "Batches of 10, 100 KiB bodies", 2000, batch=10, size=100 * 1024),
    Workload(
        "transient", "Batches of 100, non-persistent", 60_000, batch=100, persistent=False,
        contenders=(*NATIVE, ACTIVEMQ, CLASSIC),
    ),
    Workload(
        "selectors", "Batches of 100, 4 consumers with selectors", 40_000, consumers=4, batch=100,
        selective=True, contenders=_JMS,
    ),
)  # fmt: skip

# One Qpid JMS program on both brokers.
WORKLOADS += tuple(
    replace(
        each.scaled(0.5),
        key=f"amqp-{each.key}",
        contenders=(QPID, ARTEMIS),
        targets=(Target(QPID, (ARTEMIS,), 1.0),) if each.key == "many" else (),
    )
    for each in WORKLOADS
    if each.key in ("batches", "pipelined", "many", "single", "large")
)
