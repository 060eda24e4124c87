"""Forwarding a destination's messages to a Celery task."""

import functools
import logging
import time
from typing import Any, Unpack

from waypost.handlers.declaring import HandlerOptions, message_driven
from waypost.model.destinations import Destination
from waypost.model.message import Message
from waypost.model.tracing import current_trace

logger = logging.getLogger("waypost.worker")

_RETRY_SECONDS = 1.0


def forward_to_celery(
    destination: Destination | str,
    task: str,
    *,
    app: Any,
    queue: str | None = None,
    **options: Unpack[HandlerOptions],
) -> None:
    """Have `waypost worker` call the Celery task named `task` with each message's body.

    A message is acknowledged only once Celery's broker has the task, and waits while that broker
    is down. The task's id is the message's, so a task can recognise a repeat.
    """
    from kombu import pools
    from kombu.exceptions import OperationalError

    @functools.cache
    def broker() -> Any:
        # Without confirms, an AMQP publish returns before the broker has the task.
        return app.connection_for_write(transport_options={"confirm_publish": True})

    def forward(message: Message) -> None:
        headers = {"waypost_properties": dict(message.properties), **(current_trace.get() or {})}
        routing = {"queue": queue} if queue else {}
        while True:
            try:
                with pools.producers[broker()].acquire(block=True) as producer:
                    app.send_task(
                        task,
                        args=(message.body,),
                        task_id=message.id,
                        headers=headers,
                        producer=producer,
                        ignore_result=True,
                        **routing,
                    )
                return
            except OperationalError as error:
                if message.session.closing:
                    raise
                logger.warning("Celery's broker does not answer: %s", error)
                time.sleep(_RETRY_SECONDS)

    forward.__qualname__ = f"forward_to_celery({task})"
    message_driven(destination, **options)(forward)
