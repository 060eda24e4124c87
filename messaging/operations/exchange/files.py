"""Export and import as JSON Lines: one message to a line, with nothing lost."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import IO

import msgspec

from messaging.engine.admin import pack_import
from messaging.model import limits, tickets
from messaging.model.errors import SpoolFailed
from messaging.model.stored import STEP, State
from messaging.models import Job, JobChunk
from messaging.operations import backlogs, documents, wording
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.observe import search, storage
from messaging.operations.observe.search import EVERYTHING
from messaging.operations.repair import actions, jobs, running
from messaging.operations.repair.selections import Selection
from registry import audit
from registry.definitions import Principal, Right
from waypost.errors import IllegalArgument, IllegalState, WaypostError
from waypost.model.files import read_lines

# A text body may be spelled out twice: as text with every character escaped, and in base 64.
_LONGEST_LINE = 8 * limits.MESSAGE_BYTES
_WALK: tuple[State, ...] = ("delayed", "held", "ready", "held")


def export(caller: Caller, backlog: Backlog, selection: Selection) -> Generator[bytes, None, None]:
    """The file's content, in pieces. The rights are checked before the first is asked for."""
    backlog.require(caller, Right.BROWSE)
    if search.counts(backlog).spooled and (trouble := storage.spool_trouble()):
        raise SpoolFailed(trouble)
    _require_readable(backlog, selection)
    audit.record(caller.principal, "export", backlog.definition, of=backlog.name)
    return _pieces(caller.principal, backlog, selection.frozen(backlog.lane))


def _pieces(by: Principal, backlog: Backlog, selection: Selection) -> Generator[bytes, None, None]:
    """Messages go on changing state meanwhile. Each is written once, where it is first met."""
    written = _Written()
    # Held ones come again at the end: a consumer may take a message just ahead of the walk.
    for state in [state for state in _WALK if state in selection.states]:
        cursor: str | None = ""
        part = msgspec.structs.replace(selection, states=(state,))
        while cursor is not None:
            chosen, _, cursor = part.step(backlog.lane, cursor)
            for portion in search.in_portions(written.only_new(chosen, state == "ready")):
                caller = Caller.now(by)  # A download lasts for as long as its reader likes.
                backlogs.by_key(caller, backlog.key).require(caller, Right.BROWSE)
                found = search.matching(backlog.lane, portion, EVERYTHING, whole=True)
                yield msgspec.json.Encoder().encode_lines(
                    [documents.dump(m.envelope) for m in found]
                )
    _require_readable(backlog, selection)  # Damage found on the way breaks the download off.


def _require_readable(backlog: Backlog, selection: Selection) -> None:
    is_whole = selection.tickets is None and set(selection.states) == set(search.STATES)
    if is_whole and (count := search.counts(backlog).unreadable):
        raise IllegalState(
            f"The export would lack {wording.counted(count)} in a damaged segment of the spool. "
            "Put that back or give it up, or export the rest by naming a state."
        )


class _Written:
    """The tickets of an export so far. Ready ones come in order, and so take eight bytes each."""

    def __init__(self) -> None:
        self._in_order: dict[str, array[int]] = defaultdict(lambda: array("q"))  # by rank
        self._others: set[str] = set()

    def only_new(self, wanted: list[str], in_order: bool) -> list[str]:
        new = [ticket for ticket in wanted if ticket not in self._others]
        if in_order:
            for ticket in new:
                self._in_order[ticket[0]].append(tickets.sequence(ticket))
            return new
        new = [ticket for ticket in new if not self._was_ready(ticket)]
        self._others.update(new)
        return new

    def _was_ready(self, ticket: str) -> bool:
        sequences, sequence = self._in_order[ticket[0]], tickets.sequence(ticket)
        at = bisect_left(sequences, sequence)
        return at < len(sequences) and sequences[at] == sequence


def check(caller: Caller, backlog: Backlog, file: IO[bytes], first_line: int = 1) -> int:
    """Raise as `start_import` would. Returns how many messages the file holds."""
    _authorise(caller, backlog)
    return sum(1 for _ in _read(file, backlog, first_line))


def start_import(caller: Caller, backlog: Backlog, file: IO[bytes], first_line: int = 1) -> Job:
    """Read the whole file first: a mistake is reported with its line, and then nothing is sent."""
    _authorise(caller, backlog)
    job = jobs.create(caller, backlog, "import", status=Job.Status.PREPARING)
    most = (
        min(STEP, backlog.definition.max_depth // 2 + 1) if backlog.definition.max_depth else STEP
    )
    try:
        for step, chunk in enumerate(_chunks(_read(file, backlog, first_line), most)):
            JobChunk.objects.create(job=job, step=step, envelopes=msgspec.msgpack.encode(chunk))
            job.total += len(chunk)
    except BaseException:
        job.delete()
        raise
    job.status = Job.Status.RUNNING
    job.save()
    running.note(job, caller.principal, "start import", messages=job.total)
    return running.begin(job)


def _authorise(caller: Caller, backlog: Backlog) -> None:
    backlog.require(caller, *actions.IMPORT_RIGHTS)
    if backlog.subscription:
        raise IllegalArgument("Import into a queue or a topic.")


def _read(file: IO[bytes], backlog: Backlog, first_line: int) -> Iterator[bytes]:
    for number, line in read_lines(file, first_line, _LONGEST_LINE):
        if not line.strip():
            continue
        try:
            envelope = documents.load(documents.parse(line.encode()), backlog.destination)
            envelope.destination = backlog.destination
            packed = pack_import(envelope)
        except WaypostError as error:
            raise type(error)(f"Line {number}: {error}") from None
        yield packed


def _chunks(packed: Iterator[bytes], most: int) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    size = 0
    for each in packed:
        chunk.append(each)
        size += len(each)
        if len(chunk) >= most or size >= search.STEP_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
