"""What is wrong at this moment. No text here holds anything of a message."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from messaging.hosting import runtime
from messaging.model.storage import StorageHealth
from messaging.models import Alert, Progress
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.observe import bridges, diagnosis, usage
from messaging.operations.observe.figures import Figures
from messaging.operations.wording import counted, duration
from registry.definitions import TEMPORARY_DEAD_LETTERS, served_by

Kind = Alert.Kind
Key = tuple[str, str]  # a kind, and an Alert's key

DEAD_LETTERS_MS = 15 * 60_000  # for which they count as new

# One that fires ends only well inside its threshold, so that a figure near that does not flap.
_ENDS_AT = 0.8
_QUOTA_SHARE = 0.9
_STORAGE_SECONDS = 3600
_MOST_DIAGNOSES = 50  # in one look. More that are stuck fire in the next.


@dataclass(frozen=True)
class Trouble:
    kind: str
    key: str
    text: str  # empty to leave that of a firing alert as it is
    backlog: Backlog | None = None
    team_id: int | None = None


def advanced(last: Progress, found: Figures, at_ms: int, *, is_first_look: bool) -> Progress:
    """Dead letters from before the very first look are not new."""
    has_moved = found.acknowledged != last.acknowledged
    stalled_ms = at_ms if has_moved else last.stalled_ms or at_ms
    return Progress(
        key=last.key,
        acknowledged=found.acknowledged,
        stalled_ms=stalled_ms if found.ready or found.held else 0,
        dead=found.dead,
        dead_ms=at_ms if found.dead > last.dead and not is_first_look else last.dead_ms,
    )


class Search:
    def __init__(self, caller: Caller, firing: Collection[Key], at_ms: int) -> None:
        self._caller, self._firing, self._at_ms = caller, firing, at_ms
        self._diagnoses = 0

    def in_backlogs(
        self, measured: list[Figures], progress: Mapping[str, Progress]
    ) -> Iterator[Trouble]:
        depths = {
            f.backlog.name: f.depth for f in measured if f.backlog.kind == "queue" and not f.is_away
        }
        # Those that fire already come last, so that each new one gets its diagnosis.
        for found in sorted(measured, key=lambda f: (Kind.STUCK, f.backlog.key) in self._firing):
            backlog = found.backlog
            if found.is_away:
                texts = {kind: "" for kind, key in self._firing if key == backlog.key}
            else:
                texts = dict(self._of_backlog(found, progress[backlog.key], depths))
            for kind, text in texts.items():
                team = backlog.team(self._caller.catalog)
                yield Trouble(kind, backlog.key, text, backlog, team.id if team else None)

    def _of_backlog(
        self, found: Figures, progress: Progress, depths: Mapping[str, int]
    ) -> Iterator[tuple[str, str]]:
        backlog, settings = found.backlog, found.backlog.definition
        subject = f"The {backlog.kind} {backlog.name}"
        if backlog.subscription:
            subject += f" of {settings.name}"
        if backlog.is_set_aside:
            if found.depth:
                yield (
                    Kind.SET_ASIDE,
                    f"{subject} holds {counted(found.depth)} that no subscriber will get.",
                )
            return
        if not backlog.subscription:  # A topic's figures are those of its subscriptions together.
            if self._is_past(Kind.DEPTH, backlog.key, found.depth, settings.alert_depth):
                holds = f"holds {counted(found.depth)}; the threshold is {settings.alert_depth:,}"
                yield Kind.DEPTH, f"{subject} {holds}."
            if self._is_past(Kind.AGE, backlog.key, found.age_ms, settings.alert_age_ms):
                waited, limit = map(duration, (found.age_ms, settings.alert_age_ms))
                yield (
                    Kind.AGE,
                    f"{subject} has a message that has waited {waited}; the threshold is {limit}.",
                )
        if backlog.kind == "topic":
            return
        queue = settings.companion("dead_letter_queue")
        if self._at_ms - progress.dead_ms < DEAD_LETTERS_MS and depths.get(queue, 1):
            # With no count, since whoever sees this may have no right on that queue.
            yield Kind.DEAD_LETTERS, f"{subject} has new dead letters in {queue}."
        stalled_ms = progress.stalled_ms and self._at_ms - progress.stalled_ms
        is_for_keeping = backlog.kind == "queue" and (
            served_by(backlog.name) != backlog.name
            or backlog.name in self._caller.catalog.burial_queues
            or backlog.name == TEMPORARY_DEAD_LETTERS
        )
        if 0 < settings.alert_stuck_ms <= stalled_ms and not is_for_keeping:
            stuck = f"{subject} is stuck: nothing has been acknowledged for {duration(stalled_ms)}."
            if self._diagnoses < _MOST_DIAGNOSES:
                self._diagnoses += 1
                cause = diagnosis.diagnose(self._caller, found)
                yield Kind.STUCK, f"{stuck} {cause.sentence}" if cause else stuck
            elif (Kind.STUCK, backlog.key) in self._firing:
                yield Kind.STUCK, ""

    def in_quotas(self) -> Iterator[Trouble]:
        known = self._caller.catalog
        limited = [
            t
            for t in known.teams.values()
            if t.max_bytes or t.max_destinations or t.max_connections
        ]
        for use in usage.of_teams(known, limited):
            key = f"{use.team.id} {use.resource}"
            if self._is_past(Kind.QUOTA, key, use.used, use.quota * _QUOTA_SHARE):
                text = f"Team {use.team.name} uses {use} in its quota of {use.label}."
                yield Trouble(Kind.QUOTA, key, text, team_id=use.team.id)

    def in_bridges(self) -> Iterator[Trouble]:
        """The error is left out, since those who get alerts may not be operators."""
        for each in bridges.states(self._caller):
            key, is_trying = each.bridge.uid, each.state == "connecting"
            if each.state == "failing" or (is_trying and (Kind.BRIDGE, key) in self._firing):
                text = f"The {each.bridge.title} is failing. The Bridges page says why."
                yield Trouble(Kind.BRIDGE, key, text)

    def in_storage(self) -> Iterator[Trouble]:
        storage = runtime.run(lambda admin: admin.inspector.storage(afresh=True))
        for key, text in self._of_storage(storage):
            yield Trouble(Kind.STORAGE, key, text)

    def _of_storage(self, storage: StorageHealth) -> Iterator[tuple[str, str]]:
        memory, left, spool = storage.memory, storage.seconds_left, storage.spool
        limit = memory.send_limit_bytes * _QUOTA_SHARE
        if storage.refusal:
            yield "room", storage.refusal
        elif self._is_past(Kind.STORAGE, "room", memory.used_bytes, limit):
            used = memory.used_bytes / memory.send_limit_bytes
            yield "room", f"Redis uses {used:.0%} of the memory at which sends stop."
        elif left is not None and self._is_past(Kind.STORAGE, "room", _STORAGE_SECONDS, left or 1):
            yield "room", f"At the present rate, storage is full in {duration(left * 1000)}."
        if spool and spool.trouble:
            yield "spool", "The spool cannot be used. The Health page says why."
        if spool and spool.damaged:
            yield "damage", f"The spool has {counted(len(spool.damaged), 'damaged segment')}."
        if away := sum(bool(shard.trouble) for shard in storage.shards):
            yield (
                "shards",
                f"Of the store's {len(storage.shards)} shards, {away} cannot be reached.",
            )

    def _is_past(self, kind: str, key: str, figure: float, threshold: float) -> bool:
        if (kind, key) in self._firing:
            return 0 < threshold * _ENDS_AT < figure
        return 0 < threshold <= figure
