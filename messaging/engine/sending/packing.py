"""The last pass over plans, as a batch is built: merges them, and bundles their messages."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from messaging.engine.sending.plans import Pending, Plan, Run
from messaging.model import lanes, strips, tickets
from messaging.model.delivery import receipts
from messaging.model.send import BranchChange, Removal, SharedBody
from messaging.model.tickets import LARGE_BYTES
from messaging.model.timeline import Arrival, Note, Sending, encode_arrival
from messaging.store import bundles, entries, ops
from messaging.store.layout import Layout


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


class Share(NamedTuple):
    """One shard's part in sends that reach several."""

    layout: Layout
    shard: int
    decides: bool

    def has(self, lane: str) -> bool:
        return self.layout.shard_of(lane) == self.shard


class Packer:
    """Builds what one operation sends: all of the plans, or only one `share` of them."""

    def __init__(self, share: Share | None = None) -> None:
        self.packed: list[Packed] = []
        self.out = ops.Sends([], [], [], set(), set(), {})
        self._share = share
        self._sequences = 0

    def add(self, pending: Pending, sender_prefix: str) -> None:
        """Add a send that gets an outcome of its own."""
        send, plan, out, share = pending.send, pending.plan, self.out, self._share
        assert plan is not None
        call, decides = ops.Send([]), not share or share.decides
        if send.stamp and decides:
            call.senders, call.numbers = [sender_prefix + send.stamp[0]], [send.stamp[1]]
        out.weight += plan.work
        if pending.refusal:
            # The store has the last word: our view may be old, or an earlier try may have worked.
            call.refusal, out.uses_routes = pending.refusal.code, True
        else:
            out.uses_routes = out.uses_routes or plan.volatile
            self._add_runs(call, plan, send.shared_body)
            call.is_trial = send.is_trial
            if send.branch and decides:
                call.branch = self._branch(send.branch)
            if removal := Removal(receipts(send.receipts)) if send.receipts else send.removal:
                call.removal = self._removal(removal, plan.note)
            if plan.checks:
                call.checks = [self._check(*check) for check in plan.checks]
                call.transacted = send.transacted
            if plan.limits:
                every = (limit for limit, _ in plan.limits.values())
                call.limits = [limit for limit in every if not share or share.has(limit.lane)]
        out.sends.append(call)
        self._sequences += call.sequences

    def add_merged(self, turns: Sequence[tuple[Sequence[Pending], str]]) -> None:
        """Add plain sends to the same lanes as one. A turn is sends, and their sender prefix."""
        senders, numbers, merged = [], [], None
        sendings: list[Sending] = []
        for pendings, sender_prefix in turns:
            for pending in pendings:
                plan, stamp = pending.plan, pending.send.stamp
                assert plan is not None
                run = plan.runs[0]
                merged = merged or Run(run.placement, [], [], [], run.address, [])
                if (
                    sendings
                    and (last := sendings[-1]).note is plan.note
                    and last.address == run.address
                ):
                    last.messages += run.messages
                else:
                    sendings.append(Sending(plan.note, run.address, run.messages.copy()))
                merged.payloads += run.payloads
                merged.ranks += run.ranks
                merged.suffixes += run.suffixes
                merged.size += run.size
                if stamp:
                    senders.append(sender_prefix + stamp[0])
                    numbers.append(stamp[1])
                self.out.uses_routes = self.out.uses_routes or plan.volatile
            if run.placement.sources:
                self.out.sources.update(run.placement.sources)
        assert merged is not None
        call = ops.Send([], senders, numbers, merged=True)
        self._add_run(call, merged, None, is_anew=True).arrival = _arrival(merged, sendings)
        self.out.sends.append(call)
        self._sequences += call.sequences

    def _branch(self, change: BranchChange) -> ops.BranchChange:
        if change.sends is None:
            return ops.BranchChange(change.xid, change.record)
        self.out.arguments.append(change.sends)
        return ops.BranchChange(change.xid, change.record, len(self.out.arguments))

    def _removal(self, it: Removal, note: Note) -> ops.Removal:
        share = self._share
        holdings = ops.holdings(r for r in it.receipts if not share or share.has(r.lane))
        self.out.lanes.update(holding.lane for holding in holdings)
        text = note.text() if note.act or note.commit else ""  # Its consumer is known already.
        return ops.Removal(
            holdings, it.outcome, it.bin, it.spills, it.to_holder, it.is_prepared, text
        )

    def _check(self, uid: str, digest: str) -> ops.Check:
        share, checked = self._share, self.out.checked
        if share and share.layout.shard_of_uid(uid) != share.shard:
            return ops.Check(0, digest)
        return ops.Check(checked.setdefault(uid, len(checked) + 1), digest)

    def _add_runs(self, call: ops.Send, plan: Plan, shared_body: SharedBody | None) -> None:
        """Runs that share their bytes get the same entry ids too, by which the spool knows them.

        Only the topics' log can be reached twice, and then needs new ones.
        """
        has_topics = False
        for run in plan.runs:
            if self._share and run.placement.shard != self._share.shard:
                continue
            is_topics = bool(run.placement.lanes) and not lanes.is_queue(run.placement.lanes[0])
            is_anew = not run.follows or (is_topics and has_topics)
            has_topics = is_topics or (has_topics and not is_anew)
            write = self._add_run(
                call, run, self.packed[-1] if run.follows else None, is_anew=is_anew
            )
            write.arrival = _arrival(run, [Sending(plan.note, run.address, run.messages)])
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
        self.packed.append(
            Packed(len(self.out.sends), run, whole, write, self._sequences + skipped)
        )
        if placement.history:
            self.out.lanes.add(placement.history)
        if placement.lanes:
            self.out.lanes.update(placement.lanes)
            self.out.sources.update(placement.sources)
        return write

    def _add_bytes(self, entry: ops.Entry, stored: bytes, run: Run) -> None:
        """A few bytes are cheaper to pass through Lua, but only a blob can be shared or staged."""
        is_staged = self._share and not self._share.decides
        if len(stored) > LARGE_BYTES or run.patch == entries.SAME or is_staged:
            self.out.blobs.append(stored)
            entry.blob = len(self.out.blobs)
        else:
            self.out.arguments.append(stored)
            entry.argument = len(self.out.arguments)
        if run.body:
            self.out.blobs.append(run.body)
            entry.whole_blob = len(self.out.blobs)


def _arrival(run: Run, sendings: list[Sending]) -> str:
    """Empty for schedules, and for messages that go only directly: the timeline leaves them out."""
    to = run.placement
    if lanes.is_schedules(to.lanes[0]) if to.lanes else to.direct:
        return ""
    for sending in sendings:
        sending.shorten()
    arrival = Arrival(sendings, to.destination, to.history, to.queue, run.due_ms, bool(to.direct))
    return encode_arrival(arrival).decode()
