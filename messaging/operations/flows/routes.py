"""The standing routes between destinations, worked out once for each revision of the catalog."""

import re
from collections import defaultdict
from functools import cached_property
from typing import Literal, NamedTuple

from registry import impact, patterns
from registry.catalog import Catalog

How = Literal["sends", "names", "forwards", "feeds", "collects", "buries", "consumes"]


class Route(NamedTuple):
    source: str  # the uids of its ends
    target: str
    how: How
    label: str  # a selector, or what is buried


class Routes:
    def __init__(self, known: Catalog) -> None:
        self.known = known
        self._matching: dict[str, list[str]] = {}

    def topics_matching(self, pattern: str) -> list[str]:
        """The uids of those that a name or a wildcard reaches."""
        if not patterns.is_wildcard(pattern):
            return [topic.uid] if (topic := self.known.find("topic", pattern)) else []
        if pattern not in self._matching:
            start = re.split(r"[.]?[*>]", pattern, maxsplit=1)[0]
            near = self._topics_by_first_word.get(start.partition(".")[0], ())
            found = (
                uid
                for name, uid in near
                if name.startswith(start) and patterns.matches(pattern, name)
            )
            self._matching[pattern] = list(dict.fromkeys(found))
        return self._matching[pattern]

    @cached_property
    def all(self) -> list[Route]:
        known, found = self.known, []
        for each in known.by_uid.values():
            for route in each.forward_to:
                if (target := known.find(route.kind, route.name)) and target is not each:
                    found.append(Route(each.uid, target.uid, "forwards", route.selector))
            selectors = {route.name: route.selector for route in each.subscribes_to}
            for pattern in impact.feeds_of(each):
                topics, selector = self.topics_matching(pattern), selectors.get(pattern, "")
                found += (Route(uid, each.uid, "feeds", selector) for uid in topics)
            for setting, what in (
                ("dead_letter_queue", "dead letters"),
                ("expiry_queue", "expired"),
            ):
                if queue := known.queues.get(each.companion(setting)):
                    found.append(Route(each.uid, queue.uid, "buries", what))
        return found

    @cached_property
    def _topics_by_first_word(self) -> dict[str, list[tuple[str, str]]]:
        """Each physical name with its topic's uid. All of them are under "" too."""
        by_word = defaultdict(list)
        for topic in self.known.topics.values():
            for name in self.known.physical_names(topic):
                for word in ("", name.partition(".")[0]):
                    by_word[word].append((name, topic.uid))
        return by_word


_latest = Routes(Catalog())


def of(known: Catalog) -> Routes:
    global _latest
    routes = _latest
    if (routes.known.registry_id, routes.known.revision) != (known.registry_id, known.revision):
        routes = _latest = Routes(known)
    return routes
