"""When a message is due, repeats and expires, from the ways in which other clients say so.

One that repeats is kept as a job: a delayed message in its destination's lane of schedules.
"""

import secrets

import msgspec
from msgspec.structs import replace

from messaging.model import limits
from messaging.model.clock import now_ms
from registry import cron
from registry.definitions import Principal
from waypost.envelope import DUPLICATE_ID, Envelope
from waypost.errors import IllegalArgument, JMSError, MessageFormat
from waypost.model.conversions import convert
from waypost.model.values import Long

DELAY, PERIOD = "AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD"
REPEAT, CRON = "AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON"
JOB_ID = "scheduledJobId"  # the id of the message that was sent with the schedule
FOREVER = -1  # as a number of repeats

_SCHEDULING = frozenset({DELAY, PERIOD, REPEAT, CRON})
_STATE = "JMS_WaypostSchedule"
_NOT_FIRED = _SCHEDULING | {_STATE}
_CLEAR_SKEW_MS = 5000  # less may be the message's time on its way

_time_zone = "UTC"  # of the cron expressions in messages


def configure(time_zone: str) -> None:
    global _time_zone
    _time_zone = time_zone


class Repetition(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a repeating message goes on. It is stored as JSON: add fields with a default."""

    owner: Principal  # with whose rights it is sent
    due_ms: int
    delay_ms: int = 0
    period_ms: int = 0
    repeats: int = 0  # after the next firing; with `cron`, after each of its times
    cron: str = ""
    time_zone: str = ""
    life_ms: int = 0  # of each firing
    paused: str = ""  # why, in words


def by_our_clock(moment_ms: int, timestamp_ms: int) -> int:
    """A client adds a time to live or a delay to its clock. If that is far off, ours counts."""
    skew_ms = now_ms() - timestamp_ms
    is_skewed = abs(skew_ms) > _CLEAR_SKEW_MS and 0 < timestamp_ms < moment_ms
    return moment_ms + skew_ms if is_skewed else moment_ms


def apply_schedule(envelope: Envelope) -> None:
    """Turn ActiveMQ's delay into a delivery time. A message that repeats is only checked.

    As in ActiveMQ, the properties are used up, a period alone is a delay, and the time to live
    starts when the delay ends.
    """
    properties = envelope.properties
    if _SCHEDULING.isdisjoint(properties):
        return
    delay_ms, period_ms, times, expression = _read(envelope)
    if times or expression:
        return
    for name in _SCHEDULING:
        properties.pop(name, None)
    if delay_ms := delay_ms or period_ms:
        envelope.deliver_ms = _capped(now_ms() + delay_ms)
        if envelope.expires_ms:
            envelope.expires_ms = _capped(envelope.expires_ms + delay_ms)


def repeats(envelope: Envelope) -> bool:
    """For a message that has been through `apply_schedule`."""
    return REPEAT in envelope.properties or CRON in envelope.properties


def as_job(envelope: Envelope, owner: Principal, at_ms: int) -> Envelope:
    """A repeating message as it is kept until its first firing."""
    if _STATE in envelope.properties:
        return envelope
    delay_ms, period_ms, times, expression = _read(envelope)
    if owner.user_id is not None:  # It outlasts a password or a token.
        owner = Principal(owner.name, owner.user_id)
    life_ms = envelope.expires_ms and max(envelope.expires_ms - at_ms, 1)
    zone = _time_zone if expression else ""
    plan = Repetition(owner, 0, delay_ms, period_ms, times, expression, zone, life_ms)
    start_ms = max(at_ms, envelope.deliver_ms)
    due_ms = _next_tick(plan, start_ms) if expression else start_ms + (delay_ms or period_ms)
    return with_repetition(envelope, replace(plan, due_ms=_capped(due_ms)))


def repetition_of(job: Envelope) -> Repetition:
    return msgspec.json.decode(job.properties[_STATE], type=Repetition)


def with_repetition(job: Envelope, plan: Repetition) -> Envelope:
    properties = {name: value for name, value in job.properties.items() if name != DUPLICATE_ID}
    properties[_STATE] = msgspec.json.encode(plan).decode()
    due_ms = limits.LATEST_TIME_MS if plan.paused else plan.due_ms
    return replace(job, properties=properties, expires_ms=0, deliver_ms=due_ms)


def fire(job: Envelope, at_ms: int) -> list[Envelope]:
    """What takes the place of a job that is due: its message, and itself if it goes on.

    As in ActiveMQ, each time of a cron expression starts a series of its own if there are repeats,
    and a time that was missed is made up for once.
    """
    plan = repetition_of(job)
    message = replace(
        job,
        id=f"ID:{secrets.token_hex(16)}",
        timestamp_ms=at_ms,
        expires_ms=plan.life_ms and _capped(at_ms + plan.life_ms),
        deliver_ms=0,
        amqp=None,  # which has the id and the properties as they were sent
        properties={k: v for k, v in job.properties.items() if k not in _NOT_FIRED}
        | {JOB_ID: job.id},
    )
    if plan.cron:
        if plan.repeats:
            message = with_repetition(job, replace(plan, cron="", time_zone="", due_ms=at_ms))
        due_ms = _next_tick(plan, max(plan.due_ms, at_ms) - plan.delay_ms)
        return [message, with_repetition(job, replace(plan, due_ms=due_ms))]
    if not plan.repeats:
        return [message]
    is_behind = plan.due_ms + plan.period_ms <= at_ms
    due_ms = _capped((at_ms if is_behind else plan.due_ms) + plan.period_ms)
    left = plan.repeats - (plan.repeats != FOREVER)
    return [message, with_repetition(job, replace(plan, due_ms=due_ms, repeats=left))]


def as_listed(message: Envelope) -> Envelope:
    """A job or a delayed message, as ActiveMQ answers a request to browse them."""
    properties = {name: value for name, value in message.properties.items() if name != _STATE}
    properties.pop(DUPLICATE_ID, None)
    if not repeats(message):
        properties[DELAY] = Long(max(message.deliver_ms - message.timestamp_ms, 0))
    properties[JOB_ID] = message.id
    return replace(
        message, properties=properties, expires_ms=0, deliver_ms=0, persistent=False, amqp=None
    )


def _next_tick(plan: Repetition, after_ms: int) -> int:
    return _capped(cron.next_ms(plan.cron, plan.time_zone, after_ms) + plan.delay_ms)


def _capped(moment_ms: int) -> int:
    return min(moment_ms, limits.LATEST_TIME_MS)


def _read(envelope: Envelope) -> tuple[int, int, int, str]:
    """The delay, the period, the repeats and the cron expression."""

    def number(name: str, what: str) -> int:
        try:
            value = envelope.properties.get(name)
            return 0 if value in (None, "") else int(convert(value, "long"))
        except JMSError as error:
            raise MessageFormat(f"{name} must be {what}. {error}") from None

    delay_ms = max(number(DELAY, "whole milliseconds"), 0)  # Its time may just have passed.
    if (period_ms := number(PERIOD, "whole milliseconds")) < 0:
        raise MessageFormat(f"{PERIOD} cannot be negative.")
    times = max(number(REPEAT, "a whole number"), FOREVER)
    if expression := str(envelope.properties.get(CRON) or "").strip():
        try:
            cron.check(expression)
        except IllegalArgument as error:
            raise MessageFormat(f"{CRON}: {error}") from None
    if times == FOREVER and (expression or not period_ms):
        raise MessageFormat(f"{REPEAT} can be -1 only with a {PERIOD}, and without {CRON}.")
    return _capped(delay_ms), _capped(period_ms), times, expression
