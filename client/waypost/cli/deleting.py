"""Deleting a queue, topic or subscription together with its messages."""

from typing import Any

from waypost.cli import addressing, output, remote
from waypost.errors import IllegalState


def delete_with_messages(where: str, path: str, yes: bool, **options: Any) -> None:
    """Ask with the count, and ask again if more messages have come by the time of the answer."""
    status = addressing.call("GET", "status", where)
    kind, name = status["kind"], output.as_text(status["name"])
    while True:
        count = status["deletion_takes"]
        output.confirm(f"Delete {kind} {name} and its {count:,} message{'s' * (count != 1)}?", yes)
        try:
            remote.call("DELETE", path, messages=None if yes else count, **options)
        except IllegalState:
            status = addressing.call("GET", "status", where)
            if yes or status["deletion_takes"] <= count:
                raise
        else:
            report(kind, name)
            return


def report(kind: str, name: str) -> None:
    print(f"Deleted {kind} {name}.")
    for job in remote.call("GET", "jobs"):
        is_its = job["action"].startswith("delete_") and name.startswith(job["subject"])
        if is_its and job["undo_until"]:
            print(undo_hint(job, "it"))
            return


def undo_hint(job: dict[str, Any], what: str) -> str:
    return (
        f"Until {output.as_text(job['undo_until'])}, `waypost job undo {job['id']}` brings {what} "
        f"back, and `waypost job erase {job['id']}` frees the memory."
    )
