"""The last pass over plans, as a batch is built: merges them, and bundles their messages."""

from collections.abc import Sequence

import msgspec

from messaging.engine.sending.plans import Pending, Plan, Run
from messaging.model import lanes, strips, tickets
from messaging.model.delivery import receipts
from messaging.model.send import Removal, SharedBody
from messaging.model.tickets import LARGE_BYTES
from messaging.store import bundles, entries, ops


class Packed(msgspec.Struct):
    """A run as it lies in an operation."""

    send: int  # the position of its send
    run: Run
    bundles: list[list[bytes]]  # of whole messages
    write: ops.Write
    sequences_before: int  # that the operation uses

    def entries(self, before: int) -> list[int]:
        """The id of each bundle's entry. add_entries() in send.lua gives the same ones."""
        entry, found = before + self.sequences_before + 1, []
        for bundle in self.bundles:
            found.append(entry)
            entry += len(bundle) + 1
        return found

    def messages(self, before: int) -> list[tuple[str, bytes]]:
        """Each message's ticket and payload."""
        its = strips.tickets_of(
            f"{strip[0]}{entry_id}{strip[1:]}"
            for entry_id, entry in zip(self.entries(before), self.write.entries, strict=True)
            for strip in entry.strips
        )
        return list(zip(its, (each for bundle in self.bundles for each in bundle), strict=True))


class Packer:
    """Builds one `send` operation."""

    def __init__(self) -> None:
        self.lanes: set[str] = set()
        self.packed: list[Packed] = []
        self._sends: list[ops.Send] = []
        self._arguments: list[bytes] = []
        self._blobs: list[bytes] = []
        self._sources: set[ops.Source] = set()
        self._checked: dict[str, int] = {}  # the number of each destination's key, by its uid
        self._sequences = self._work = 0
        self._volatile = False

    def operation(self) -> ops.Op[ops.SendResult]:
        return ops.send(
            self._sends, self._arguments, self._blobs, self.lanes, self._volatile, self._sources,
            self._checked, self._work,
        )  # fmt: skip

    def add(self, pending: Pending, sender_prefix: str) -> None:
        """Add a send that gets an outcome of its own."""
        send, plan = pending.send, pending.plan
        assert plan is not None
        call = ops.Send([])
        if send.stamp:
            call.senders, call.numbers = [sender_prefix + send.stamp[0]], [send.stamp[1]]
        self._work += plan.work
        if pending.refusal:
            # The store has the last word: our view may be old, or an earlier try may have worked.
            call.refusal, self._volatile = pending.refusal.code, True
        else:
            self._volatile = self._volatile or plan.volatile
            self._add_runs(call, plan, send.shared_body)
            call.branch, call.is_trial = send.branch, send.is_trial
            if removal := Removal(receipts(send.receipts)) if send.receipts else send.removal:
                holdings = ops.holdings(removal.receipts)
                call.removal = ops.Removal(holdings, removal.outcome, removal.bin, removal.spills)
                self.lanes.update(holding.lane for holding in holdings)
            if plan.checks:
                call.checks, call.transacted = self._checks(plan), send.transacted
            if plan.limits:
                call.limits = [limit for limit, _ in plan.limits.values()]
        self._sends.append(call)
        self._sequences += call.sequences

    def add_merged(self, turns: Sequence[tuple[Sequence[Pending], str]]) -> None:
        """Add plain sends to the same lanes as one. A turn is sends, and their sender prefix."""
        senders, numbers, merged = [], [], None
        for pendings, sender_prefix in turns:
            for pending in pendings:
                plan, stamp = pending.plan, pending.send.stamp
                assert plan is not None
                run = plan.runs[0]
                merged = merged or Run(run.placement, [], [], [])
                merged.payloads += run.payloads
                merged.ranks += run.ranks
                merged.suffixes += run.suffixes
                merged.size += run.size
                if stamp:
                    senders.append(sender_prefix + stamp[0])
                    numbers.append(stamp[1])
                self._volatile = self._volatile or plan.volatile
            if run.placement.sources:
                self._sources.update(run.placement.sources)
        assert merged is not None
        call = ops.Send([], senders, numbers, merged=True)
        self._add_run(call, merged, None, is_anew=True)
        self._sends.append(call)
        self._sequences += call.sequences

    def _checks(self, plan: Plan) -> list[ops.Check]:
        checked = self._checked
        return [
            ops.Check(checked.setdefault(uid, len(checked) + 1), digest)
            for uid, digest in plan.checks or ()
        ]

    def _add_runs(self, call: ops.Send, plan: Plan, shared_body: SharedBody | None) -> None:
        """Runs that share their bytes get the same entry ids too, by which the spool knows them.

        Only the topics' log can be reached twice, and then needs new ones.
        """
        has_topics = False
        for run in plan.runs:
            is_topics = bool(run.placement.lanes) and not lanes.is_queue(run.placement.lanes[0])
            is_anew = not run.follows or (is_topics and has_topics)
            has_topics = is_topics or (has_topics and not is_anew)
            write = self._add_run(
                call, run, self.packed[-1] if run.follows else None, is_anew=is_anew
            )
            if shared_body:
                write.body_of = shared_body.lane, str(tickets.entry(shared_body.ticket))
            for target in run.placement.limited:
                if plan.limits and target.lane in plan.limits:
                    plan.limits[target.lane][0].newest = call.sequences - 1

    def _add_run(
        self, call: ops.Send, run: Run, sharer: Packed | None, *, is_anew: bool
    ) -> ops.Write:
        placement = run.placement
        if sharer:
            bundled = sharer.bundles
        elif run.is_bundled:
            bundled = bundles.split(run.payloads, run.size)
        else:
            bundled = [[payload] for payload in run.payloads]
        skipped = call.sequences if is_anew or not sharer else sharer.write.skipped
        call.sequences = skipped + len(run.ranks) + len(bundled)
        write = ops.Write(
            placement.lanes, [], len(run.ranks), run.size, skipped, placement.history, run.due_ms,
            run.check, run.patch,
        )  # fmt: skip
        at = 0
        for number, bundle in enumerate(bundled):
            end = at + len(bundle)
            its = strips.of_entry(run.ranks[at:end], run.suffixes[at:end], joined=not run.due_ms)
            entry, at = ops.Entry(len(bundle), 0, 0, 0, its), end
            if sharer:
                shared = sharer.write.entries[number]
                entry.blob, entry.whole_blob = shared.blob, shared.whole_blob
            elif placement.lanes:
                self._add_bytes(entry, bundles.pack(bundle), run)
            write.entries.append(entry)
        call.writes.append(write)
        whole = [[run.body]] if run.body else bundled
        self.packed.append(Packed(len(self._sends), run, whole, write, self._sequences + skipped))
        if placement.history:
            self.lanes.add(placement.history)
        if placement.lanes:
            self.lanes.update(placement.lanes)
            self._sources.update(placement.sources)
        return write

    def _add_bytes(self, entry: ops.Entry, stored: bytes, run: Run) -> None:
        """A few bytes are cheaper to pass through Lua, but only a blob can be shared."""
        if len(stored) > LARGE_BYTES or run.patch == entries.SAME:
            self._blobs.append(stored)
            entry.blob = len(self._blobs)
        else:
            self._arguments.append(stored)
            entry.argument = len(self._arguments)
        if run.body:
            self._blobs.append(run.body)
            entry.whole_blob = len(self._blobs)
