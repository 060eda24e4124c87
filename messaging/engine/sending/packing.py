"""The last pass over plans, as a batch is built: merges them, and bundles their messages."""

from collections.abc import Sequence

import msgspec

from messaging.engine.sending.plans import Pending, Plan, Run
from messaging.model.delivery import receipts
from messaging.model.send import Removal
from messaging.model.tickets import ALONE
from messaging.store import bundles, ops


class Packed(msgspec.Struct):
    """A run as it lies in an operation."""

    send: int  # the position of its send
    run: Run
    bundles: list[list[bytes]]  # of whole messages
    sequences_before: int  # that the operation uses

    def messages(self, before: int) -> list[tuple[str, bytes]]:
        """Each message's ticket and payload. add_entries() in send.lua makes the same tickets."""
        entry, places = before + self.sequences_before + 1, []
        for bundle in self.bundles:
            indexes = [f"{n:02}" for n in range(1, len(bundle) + 1)] if bundle[1:] else [ALONE]
            places += [
                (f"{entry}{index}", each) for index, each in zip(indexes, bundle, strict=True)
            ]
            entry += len(bundle) + 1
        parts = zip(self.run.ranks, places, self.run.suffixes, strict=True)
        return [(rank + place + suffix, payload) for rank, (place, payload), suffix in parts]


class Packer:
    """Builds one `send` operation."""

    def __init__(self) -> None:
        self.lanes: set[str] = set()
        self.packed: list[Packed] = []
        self._sends: list[ops.Send] = []
        self._arguments: list[bytes] = []
        self._bodies: dict[int, int] = {}  # the argument with each, by its identity
        self._sources: set[ops.Source] = set()
        self._checked: dict[str, int] = {}  # the number of each destination's key, by its uid
        self._sequences = self._work = 0
        self._volatile = False

    def operation(self) -> ops.Op[ops.SendResult]:
        return ops.send(
            self._sends, self._arguments, self.lanes, self._volatile, self._sources, self._checked,
            self._work,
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
            entry = str(send.shared_body.entry) if send.shared_body else ""
            call.writes = [self._write(run, entry) for run in plan.runs]
            call.removal = Removal(receipts(send.receipts)) if send.receipts else send.removal
            call.branch, call.is_trial = send.branch, send.is_trial
            if call.removal:
                self.lanes.update(receipt.lane for receipt in call.removal.receipts)
            if plan.checks:
                call.checks, call.transacted = self._checks(plan), send.transacted
            if plan.limits:
                call.limits = [limit for limit, _ in plan.limits.values()]
        self._sends.append(call)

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
        self._sends.append(ops.Send([self._write(merged, "")], senders, numbers, merged=True))

    def _checks(self, plan: Plan) -> list[ops.Check]:
        checked = self._checked
        return [
            ops.Check(checked.setdefault(uid, len(checked) + 1), digest)
            for uid, digest in plan.checks or ()
        ]

    def _write(self, run: Run, body_entry: str) -> ops.Write:
        placement, arguments = run.placement, self._arguments
        # Where messages are dropped or replaced one by one, a survivor would keep its bundle.
        if placement.limited or placement.value_property:
            bundled = [[payload] for payload in run.payloads]
        else:
            bundled = bundles.split(run.payloads, run.size)
        write = ops.Write(
            placement.lanes, run.ranks, run.suffixes, run.size, list(map(len, bundled)),
            len(arguments), placement.history, run.due_ms, run.check, 0, body_entry,
            run.shares_body,
        )  # fmt: skip
        whole = [[run.body]] if run.body else bundled
        self.packed.append(Packed(len(self._sends), run, whole, self._sequences))
        self._sequences += len(run.ranks) + len(bundled)
        if placement.history:
            self.lanes.add(placement.history)
        if placement.lanes:
            self.lanes.update(placement.lanes)
            self._sources.update(placement.sources)
            arguments += map(bundles.pack, bundled)
            if run.body:
                if id(run.body) not in self._bodies:
                    arguments.append(run.body)
                    self._bodies[id(run.body)] = len(arguments)
                write.body = self._bodies[id(run.body)]
        return write
