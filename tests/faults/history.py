"""What the clients of a fault run did and saw, and the check of it against Waypost's promise.

Each client process appends lines to a file of its own:

    try OPERATION DESTINATION,... ID...   before a send or commit; every id goes to each destination
    ok OPERATION / failed OPERATION       its outcome; with neither, the outcome is unknown
    got LANE COUNT ID                     a delivery, with its JMSXDeliveryCount
    named LANE ID JMS_ID TIMESTAMP        that message's JMSMessageID and JMSTimestamp
    acked LANE ID...                      an acknowledgement that the broker confirmed

An id is "<process>:<number>". One that a transaction forwards is followed by "<" and the id that
it received from the lane INBOUND.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

INBOUND = "inbound"
# Python's senders reach the lane "shared" through a name, which leads to that queue or a spare one.
SHARED_NAME, SPARE = "to-shared", "spare"
LANES = {
    "shared": ["shared"],
    "ordered": ["ordered"],
    INBOUND: [INBOUND],
    "events": ["events/python", "events/java"],
}
# Where one consumer at a time takes the messages, so that their order shows.
IN_ORDER = {"ordered", *LANES["events"]}


@dataclass
class Verdict:
    violations: dict[str, list] = field(default_factory=lambda: defaultdict(list))
    totals: Counter = field(default_factory=Counter)


def check(logs):
    """Judge a drained run. `logs` has each process's lines."""
    verdict = Verdict()
    flag = lambda kind, *what: verdict.violations[kind].append(what)  # noqa: E731
    operations, outcomes = {}, {}
    delivered, unflagged, acknowledged = defaultdict(set), defaultdict(set), defaultdict(set)

    for lines in logs:
        latest = {}
        for verb, *words in map(str.split, lines):
            if verb == "try":
                lanes = [lane for name in words[1].split(",") for lane in LANES[name]]
                operations[words[0]] = lanes, words[2:]
            elif verb in ("ok", "failed"):
                outcomes[words[0]] = verb
            elif verb == "acked":
                for id in words[1:]:
                    if id in acknowledged[words[0]]:
                        flag("returned after acknowledgement", words[0], id)
                    acknowledged[words[0]].add(id)
            elif verb == "got":
                lane, count, id = words
                delivered[lane].add(id)
                verdict.totals["deliveries" if count == "1" else "flagged deliveries"] += 1
                if count == "1":
                    if id in unflagged[lane]:
                        flag("unflagged duplicate", lane, id)
                    unflagged[lane].add(id)
                    sender, _, number = id.partition("<")[0].partition(":")
                    if lane in IN_ORDER and int(number) < latest.get((lane, sender), -1):
                        flag("reordered", lane, id)
                    latest[lane, sender] = int(number)

    tried, forwarded = defaultdict(set), Counter()
    for operation, (lanes, ids) in operations.items():
        outcome = outcomes.get(operation, "unknown")
        verdict.totals[f"messages {outcome}"] += len(ids)
        arrived = [id in delivered[lane] for lane in lanes for id in ids]
        for lane in lanes:
            tried[lane].update(ids)
        if outcome == "ok" and not all(arrived):
            flag("lost", operation)
        if outcome == "failed" and any(arrived):
            flag("failed yet delivered", operation)
        if any(arrived) and not all(arrived):
            flag("half committed", operation)
        if any(arrived):
            forwarded.update(id.partition("<")[2] for id in ids if "<" in id)
    for lane, ids in delivered.items():
        for id in ids - tried[lane]:
            flag("invented", lane, id)
    # A forwarder's receipt and its sends are one transaction, so each input comes out once.
    for id in delivered[INBOUND]:
        if forwarded[id] != 1:
            flag("half committed", id, f"forwarded {forwarded[id]} times")
    return verdict
