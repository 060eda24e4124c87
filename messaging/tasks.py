"""Celery's share of the work. Each task may be lost or run twice without harm."""

from celery import shared_task

from messaging.model.clock import now_ms
from messaging.operations.alerts import notifying, watching
from messaging.operations.observe import series, traffic
from messaging.operations.repair import running


@shared_task(name=running.TASK)  # type: ignore[untyped-decorator]
def run_job(job_id: int) -> None:
    running.run(job_id)


@shared_task  # type: ignore[untyped-decorator]
def resume_jobs() -> None:
    """Take up the jobs whose task was lost, or whose worker died."""
    for job_id in running.abandoned():
        run_job.delay(job_id)


@shared_task  # type: ignore[untyped-decorator]
def sample() -> None:
    measured, at_ms = series.measure_all(), now_ms()
    if series.is_due(at_ms):
        series.save(measured, at_ms, traffic.take())
    watching.look(measured, at_ms)
    notifying.send_due()


@shared_task(name=notifying.TASK)  # type: ignore[untyped-decorator]
def notify() -> None:
    notifying.send_due()


@shared_task  # type: ignore[untyped-decorator]
def tidy() -> None:
    series.forget_old()
    running.forget_old()
    watching.forget_old()
