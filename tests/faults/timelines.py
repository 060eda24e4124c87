"""Checks the timelines of a drained fault run against what its clients saw."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field

from messaging.model.timeline import MOST_PAGES
from tests.faults.history import INBOUND

_A_LIFE = re.compile("routed( delivered (failed|returned))* delivered acknowledged")


@dataclass
class Seen:
    body: str = ""
    sent_ms: int = 0
    counts: dict = field(default_factory=lambda: defaultdict(set))  # JMSXDeliveryCounts, by lane

    @property
    def was_redelivered(self):
        return any(max(its) > 1 for its in self.counts.values())


def read(logs):
    """What the consumers saw of each message, by its JMSMessageID."""
    messages = defaultdict(Seen)
    for lines in logs:
        for verb, *words in map(str.split, lines):
            if verb == "got":
                count = int(words[1])
            elif verb == "named":
                lane, body, message_id, sent_ms = words
                seen = messages[message_id]
                seen.body, seen.sent_ms = body, int(sent_ms)
                seen.counts[lane].add(count)
    return messages


def choose(messages, since_ms, most, chance):
    """Half of them redelivered, if there are so many: those are the ones that met a fault."""
    late = sorted(each for each, seen in messages.items() if seen.sent_ms >= since_ms)
    chance.shuffle(late)
    troubled = [each for each in late if messages[each].was_redelivered][: most // 2]
    return list(dict.fromkeys(troubled + late))[:most]


def faults_of(message_id, messages, steps, since_ms=0, trouble=""):
    """The ways in which a message's steps differ from what was seen of it."""
    seen = messages[message_id]
    most_shown = MOST_PAGES // 2 if "earlier ones are left out" in trouble else math.inf
    own = [step for step in steps if step["id"] == message_id]
    if [step["event"] for step in own].count("sent") != 1:
        yield "not sent once"
        return
    legs = defaultdict(list)
    for step in own[1:]:
        legs[step["subscription"].partition(":")[0]].append(step["event"])
    if len(legs) != len(seen.counts):
        yield "routed elsewhere"
    for lane, counts in seen.counts.items():
        events = legs[lane.partition("/")[2]]
        # The operator deletes destinations, and always undoes that.
        acts = [each for each in events if each in ("deleted", "restored")]
        life = " ".join(each for each in events if each not in acts)
        if not _A_LIFE.fullmatch(life) or acts != ["deleted", "restored"] * (len(acts) // 2):
            yield "an impossible life"
        elif events.count("delivered") < min(max(*counts, len(counts)), most_shown):
            yield "a delivery is missing"
    if received := seen.body.partition("<")[2]:
        inputs = [
            e for e, its in messages.items() if its.body == received and INBOUND in its.counts
        ]
        if messages[inputs[0]].sent_ms >= since_ms and inputs[0] not in own[0]["caused_by"]:
            yield "not linked to its cause"
