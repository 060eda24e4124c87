"""Handing work to Celery."""

import celery
from kombu.exceptions import OperationalError
from redis import RedisError


def enqueue(task: str, *arguments: object) -> bool:
    """Returns False if Celery's broker did not take it."""
    try:
        celery.current_app.send_task(task, arguments, retry=False)
    except (OperationalError, RedisError):
        return False
    return True
