"""Cron expressions, as Debian's cron reads them, in a time zone."""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from waypost.errors import IllegalArgument

_LONGEST = 200


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise IllegalArgument(f"{name[:60]!r} is not a time zone, such as Europe/Paris.") from None


def check(expression: str) -> None:
    if len(expression) > _LONGEST or len(expression.split()) != 5:
        raise IllegalArgument(
            f"{expression[:60]!r} is not a cron expression. That has five fields: minute, hour, "
            "day, month and weekday, as in 30 9 * * mon-fri."
        )
    try:
        next(_ticks(expression, datetime(2000, 1, 1)))
    except (CronSimError, StopIteration) as error:
        problem = str(error) or "It names no day that exists"
        raise IllegalArgument(f"{expression!r} is not a cron expression. {problem}.") from None


def next_ms(expression: str, zone_name: str, after_ms: int) -> int:
    """The first time that it names after `after_ms`."""
    start = datetime.fromtimestamp(after_ms // 1000, zone(zone_name))
    return int(next(_ticks(expression, start)).timestamp()) * 1000


def latest_ms(expression: str, zone_name: str, by_ms: int) -> int:
    """The last time that it names up to `by_ms`."""
    start = datetime.fromtimestamp(by_ms // 1000 + 1, zone(zone_name))
    return int(next(_ticks(expression, start, reverse=True)).timestamp()) * 1000


def _ticks(expression: str, start: datetime, *, reverse: bool = False) -> CronSim:
    return CronSim(expression.replace("?", "*"), start, reverse)  # ActiveMQ takes either
