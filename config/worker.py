"""The Celery worker and its beat, in one process. The supervisor runs this."""

import gc
import logging
import os
import signal
import threading
import warnings
from typing import Any

from celery import beat, signals
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning

from config.celery import app

logger = logging.getLogger("waypost.worker")

_THREADS = 4  # so that a long job does not hold up the periodic chores


class SharedScheduler(beat.Scheduler):  # type: ignore[misc]
    """Every node has a beat. The first to claim a chore's turn in Redis is the one to send it."""

    def apply_async(self, entry: Any, *args: Any, **kwargs: Any) -> Any:
        period_ms = int(entry.schedule.seconds * 1000)
        with self.app.connection_for_write() as connection:
            redis = connection.default_channel.client
            # A little short of the period, so that the claimant's own next turn finds it free.
            if not redis.set(f"turn:{entry.name}", 1, nx=True, px=period_ms * 9 // 10):
                return None
        return super().apply_async(entry, *args, **kwargs)


def main() -> None:
    gc.disable()  # while it imports, as in the node
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would import every view
    # The warning is about root unpickling tasks. This worker accepts only JSON.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # This one is about cancelling tasks with late acknowledgement, which threads cannot do.
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Django's logging
    signals.worker_ready.connect(_ready, weak=False)
    worker = app.Worker(
        pool_cls="threads",
        concurrency=_THREADS,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    gc.freeze()
    gc.enable()
    worker.start()


def _ready(**_: Any) -> None:
    # Jobs are resumable, so there is no reason to make Ctrl-C wait for one.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    logger.info("The worker is ready.", extra={"action": "worker.ready"})
    service = beat.Service(app, scheduler_cls=SharedScheduler)
    threading.Thread(target=service.start, name="beat", daemon=True).start()


if __name__ == "__main__":
    main()
