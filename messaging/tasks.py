"""Celery's share of the work. Each task may be lost or run twice without harm."""

from celery import shared_task

from messaging.operations.observe import series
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
    series.record()


@shared_task  # type: ignore[untyped-decorator]
def tidy() -> None:
    series.forget_old()
    running.forget_old()
