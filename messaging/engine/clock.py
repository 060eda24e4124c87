"""The time by which messages expire and fall due."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
