"""Quantities as people read them."""

_TIME_UNITS = ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s"))


def duration(ms: float) -> str:
    """Such as "90 s" or "3 h": the largest unit that is reached twice, or exactly."""
    for size, unit in _TIME_UNITS:
        if ms >= 2 * size or (ms and ms % size == 0):
            return f"{int(ms // size)} {unit}"
    return f"{round(max(ms, 0) / 1000, 1):g} s"


def brief(ms: float) -> str:
    """Like `duration`, and also for less than a second."""
    if ms >= 1000:
        return duration(ms)
    return f"{ms:.0f} ms" if ms >= 10 else f"{round(ms, 1):g} ms"


def size(count: float) -> str:
    """Such as "512 B" or "1.5 MiB"."""
    for power, unit in ((3, "GiB"), (2, "MiB"), (1, "KiB")):
        if count >= 1024**power:
            return f"{round(count / 1024**power, 1):g} {unit}"
    return f"{count:g} B"


def counted(count: int, noun: str = "message") -> str:
    """Such as "1 message" or "2,500 messages"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
