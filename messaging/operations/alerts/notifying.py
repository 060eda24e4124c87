"""Sends what the notifiers are to be told: each its own events in order, until they arrive."""

import base64
import functools
import hmac
import json
import logging
import ssl
import threading
import time
from contextlib import closing, suppress
from datetime import timedelta

import httpx
from celery import current_app
from django.db import connection
from django.utils import timezone
from kombu.exceptions import KombuError

from messaging.models import Notification
from messaging.operations.callers import Caller
from registry import audit, notifiers
from registry.models import Notifier
from waypost.errors import IllegalState

logger = logging.getLogger("waypost.alerts")

TASK = "messaging.tasks.notify"

_TIMEOUT_SECONDS = 10
_CLAIM = timedelta(seconds=60)  # After this, a try whose worker has died is made again.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 900
_PATIENCE = timedelta(days=1)

_threads: dict[int, threading.Thread] = {}  # by notifier, so that a slow one holds up no other
_lock = threading.Lock()
_authorities = functools.cache(ssl.create_default_context)  # Reading them takes longer than a call.


def send_due() -> None:
    """Returns at once, and leaves the worker's own threads to the jobs."""
    due = Notification.objects.filter(due_at__lte=timezone.now()).order_by()
    for notifier_id in due.values_list("notifier", flat=True).distinct():
        with _lock:
            if not (notifier_id in _threads and _threads[notifier_id].is_alive()):
                _threads[notifier_id] = threading.Thread(
                    target=_work, args=(notifier_id,), daemon=True
                )
                _threads[notifier_id].start()


def _work(notifier_id: int) -> None:
    with closing(connection):
        while notification := _claim(notifier_id):
            _try(notification)


def _claim(notifier_id: int) -> Notification | None:
    """A test goes first. Else only the oldest may go, so that no end overtakes its beginning."""
    waiting = Notification.objects.filter(notifier=notifier_id, due_at__isnull=False)
    now = timezone.now()
    first = (
        waiting.filter(event="test", due_at__lte=now).first()
        or waiting.exclude(event="test").first()
    )
    if first and waiting.filter(pk=first.pk, due_at__lte=now).update(due_at=now + _CLAIM):
        return first
    return None


def _try(notification: Notification) -> None:
    notifier, now = notification.notifier, timezone.now()
    error = (_call_webhook if notifier.is_webhook else _call_apprise)(notifier, notification)
    due_at = None
    if error and notification.event != "test" and now - notification.created_at < _PATIENCE:
        pause = min(_FIRST_PAUSE_SECONDS * 2 ** min(notification.tries, 20), _LONGEST_PAUSE_SECONDS)
        due_at = timezone.now() + timedelta(seconds=pause)
    Notification.objects.filter(pk=notification.pk).update(
        tries=notification.tries + 1, error=error, due_at=due_at
    )
    if error:
        extra = {"action": "notifier.failed"}
        logger.warning("The notifier %s was not reached. %s", notifier.name, error, extra=extra)
    elif notification.event == "test":  # It works again, so what waits need not sit out its pause.
        failed = notifier.notifications.filter(due_at__gt=now + _CLAIM)
        failed.update(due_at=now)


def _call_webhook(notifier: Notifier, notification: Notification) -> str:
    """Signed as Standard Webhooks specifies. Gives the error, which never quotes the address."""
    body, now = json.dumps(notification.payload).encode(), str(int(time.time()))
    signature = hmac.digest(notifier.key, f"{notification.uid}.{now}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": notification.uid,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        # As a stream, so that the answer's body is never read.
        with httpx.stream(
            "POST", notifier.url, content=body, headers=headers,
            timeout=_TIMEOUT_SECONDS, verify=_authorities(),
        ) as answer:  # fmt: skip
            return "" if answer.is_success else f"It answered {answer.status_code}."
    except httpx.TimeoutException:
        return f"It gave no answer in {_TIMEOUT_SECONDS} s."
    except httpx.ConnectError as error:
        return f"No connection could be made: {error}"[:300]
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return f"The call failed with {type(error).__name__}."


def _call_apprise(notifier: Notifier, notification: Notification) -> str:
    if not notifier.url:
        return "It has no address."
    try:
        import apprise
    except ImportError:
        return 'This node lacks Apprise: pip install "waypost[apprise]"'
    data, event = notification.payload["data"], notification.event
    sender = apprise.Apprise(
        notifier.url, apprise.AppriseAsset(app_id="Waypost", app_desc="Waypost")
    )
    is_sent = sender.notify(
        title=f"Waypost: {event}"
        + (f", {data['kind'].replace('_', ' ')}" if "kind" in data else ""),
        body="\n".join(filter(None, (data["text"], data.get("url")))),
        # Declared as text, so that a name is escaped where the service takes markup.
        body_format=apprise.NotifyFormat.TEXT,
        notify_type={"firing": "warning", "resolved": "success"}.get(event, "info"),
    )
    return "" if is_sent else "The service could not be reached, or has refused."


def state_of(notifier: Notifier) -> tuple[Notification | None, int]:
    """The one that was tried last, or is failing now, and how many wait."""
    tried, waiting = (
        notifier.notifications.filter(tries__gt=0),
        notifier.notifications.filter(due_at__isnull=False),
    )
    return tried.filter(due_at__isnull=False).first() or tried.last(), waiting.count()


def test(caller: Caller, name: str) -> Notification:
    """Send a test the way that an alert goes, and wait for how it went."""
    notifier = notifiers.get(name, caller.principal)
    if not notifier.url:
        raise IllegalState(f"The notifier {name!r} has no address yet.")
    now = timezone.now()
    data = {"text": f"{caller.principal.name} is testing the notifier {name}."}
    payload = {"type": "test", "timestamp": f"{now:%Y-%m-%dT%H:%M:%S}Z", "data": data}
    sent = Notification.objects.create(notifier=notifier, event="test", payload=payload, due_at=now)
    audit.record(caller.principal, "test", kind="notifier", name=name, uid=audit.uid_of(notifier))
    with suppress(KombuError, OSError):  # The beat sends it too.
        current_app.send_task(TASK, retry=False)
    deadline = time.monotonic() + 2 * _TIMEOUT_SECONDS + 2
    while sent.due_at and time.monotonic() < deadline:
        time.sleep(0.05)
        sent = Notification.objects.filter(pk=sent.pk).first() or sent
    if sent.due_at:
        sent.error = "No Celery worker has sent it yet. Run `waypost doctor`."
    return sent
