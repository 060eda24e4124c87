"""Making backlogs that do not compress, and looking at where they lie."""

import random

from messaging.store.keys import HOME
from tests.console.driving import status
from tests.support import stored
from tests.support.waiting import wait_until

_NOISE = random.Random(1).randbytes(4 << 20)


def body(number, size=1024):
    at = number * 1021 % (len(_NOISE) - size)
    return number.to_bytes(4, "big") + _NOISE[at : at + size - 4]


def send(session, destination, numbers, size=1024, **options):
    step = max(200 * 1024 // size, 1)
    for start in range(0, len(numbers), step):
        session.send_batch(
            destination, [body(n, size) for n in numbers[start : start + step]], **options
        )


def receive(consumer, count, size=1024):
    """The numbers of the next messages, whose bodies must be whole."""
    numbers = []
    for _ in range(count):
        message = consumer.receive(timeout=30)
        assert message is not None, f"Only {len(numbers)} of {count} came."
        numbers.append(int.from_bytes(message.body[:4], "big"))
        assert message.body == body(numbers[-1], size)
    return numbers


def lend(server, consumer):
    """Take messages until some are lent, and keep those loans from falling due."""
    redis = stored.client_of(server)

    def is_lent():
        loans = redis.zrange(HOME.loans, 0, -1)
        return loans and redis.zadd(HOME.loans, dict.fromkeys(loans, 2**50), xx=True, ch=True)

    while not is_lent():
        assert consumer.receive(timeout=30)


def segments(folder):
    return sorted(folder.glob("*.segment"))


def wait_until_spooled(server, name, share=0.5):
    def is_spooled():
        found = status(server, name)
        return found["spooled_bytes"] > share * found["bytes"]

    wait_until(is_spooled)
