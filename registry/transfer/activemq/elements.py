"""An XML file as a tree that knows which of its parts have been read."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from django.core.exceptions import ValidationError

from registry.transfer.document import Line, mistake
from waypost.errors import IllegalArgument, WaypostError

_MOST_ELEMENTS, _DEEPEST = 100_000, 100
_MOST_CHARACTERS = 100_000  # of an attribute, with its placeholders' values
_PLACEHOLDER = re.compile(r"\$\{([^{}:]{1,200})(?::[^{}]{0,200})?\}")
_UNRESOLVED = re.compile(r"[$#]\{[^{}:]{0,60}")

_STORE = "Waypost has its own store, and a bridge brings the messages."
_LIMITS = "backlogs go to disk. To limit one, set max_depth or max_bytes."
_WHY_NOT = {
    "import": "no import is followed. Apply that file by itself.",
    "bean": "Waypost runs no Java.",
    **dict.fromkeys(("persistenceAdapter", "persistenceFactory", "jobSchedulerStore"), _STORE),
    "transportConnectors": "the WAYPOST_*_PORT variables set the ports.",
    "networkConnectors": "define a bridge for what is to cross.",
    "jmsBridgeConnectors": "define a bridge for what is to cross.",
    "managementContext": "there is no JMX. Use the REST API, or /metrics.",
    "systemUsage": "WAYPOST_REDIS_MAXMEMORY and the spool's disk set the room.",
    "sslContext": "set WAYPOST_TLS_CERT and WAYPOST_TLS_KEY.",
    "statisticsBrokerPlugin": "statistics are always answered.",
    "mirroredQueue": "set a queue's forward_to to itself and a topic.",
    "discarding": "dead letters are always kept.",
    "discardingDLQBrokerPlugin": "dead letters are always kept.",
    "pendingMessageLimitStrategy": "a slow subscriber loses nothing, and " + _LIMITS,
    "tempDestinationAuthorizationEntry": "whoever may send or consume may use temporaries.",
    "memoryLimit": _LIMITS,
    "producerFlowControl": _LIMITS,
    "prioritizedMessages": "priority always counts.",
    "schedulerSupport": "schedules always work.",
    "selectorAware": "a queue stores every message. Give its subscribes_to a selector.",
}


@dataclass
class Element:
    tag: str
    line: Line
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element"] = field(default_factory=list)
    is_read: bool = False
    taken: set[str] = field(default_factory=set)  # the attributes that have been read
    problem: str = ""  # why none of it is kept
    remarks: list[str] = field(default_factory=list)

    def peek(self, *path: str) -> list["Element"]:
        found = [self]
        for tag in path:
            found = [child for each in found for child in each.children if child.tag == tag]
        return found

    def all(self, *path: str) -> list["Element"]:
        """Those at the end of a path of tags. They count as read, and so does the way there."""
        for depth in range(1, len(path) + 1):
            for each in self.peek(*path[:depth]):
                each.is_read = True
        return self.peek(*path)

    def take(self, name: str, default: str = "") -> str:
        text = self.attributes.get(name, default)
        if found := _UNRESOLVED.search(text):
            raise IllegalArgument(f"{name} needs a value for {found[0]}}}. Give it with --var.")
        self.taken.add(name)
        return text

    def flag(self, name: str, *, default: bool) -> bool:
        text = self.take(name, str(default)).strip().lower()
        if text not in ("true", "false"):
            raise IllegalArgument(f"{name} is neither true nor false.")
        return text == "true"

    def number(self, name: str, default: int) -> int:
        text = self.take(name, str(default)).strip()
        if not re.fullmatch(r"-?[0-9]{1,14}", text):
            self.taken.discard(name)
            raise IllegalArgument(f"{name} is not a whole number of at most 14 digits.")
        return int(text)

    def take_if(self, name: str, text: str) -> bool:
        """For an attribute that needs no note if it has this value."""
        if is_so := self.attributes.get(name, "").strip().lower() == text:
            self.taken.add(name)
        return is_so

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """An error is only noted. So put nothing in the document until none can follow."""
        try:
            yield
        except WaypostError as error:
            self.problem = str(error)
        except ValidationError as error:
            self.problem = " ".join(error.messages)

    def notes(self) -> Iterator[str]:
        """On all that is not read. No note holds a value, since that may be a password."""
        if self.problem or not self.is_read:
            why = self.problem or _WHY_NOT.get(self.tag, "Waypost has nothing like it.")
            yield self.line.says(f"<{self.tag[:60]}> is not kept: {why}")
            return
        yield from map(self.line.says, dict.fromkeys(self.remarks))
        by_reason: dict[str, list[str]] = {}
        for name in filter(lambda name: name not in self.taken, self.attributes):
            by_reason.setdefault(_WHY_NOT.get(name, ""), []).append(name[:60])
        for why, names in by_reason.items():
            what = f"{', '.join(names)} of <{self.tag}> {'are' if names[1:] else 'is'} not kept"
            yield self.line.says(f"{what}: {why}" if why else f"{what}.")
        for child in self.children:
            yield from child.notes()


def parse(content: bytes, values: Mapping[str, str]) -> Element:
    """The root, which holds the file's own. Prefixes of tags are dropped, as in <amq:broker>."""
    parser, count = expat.ParserCreate(), 0
    path = [root := Element("", Line(1), is_read=True)]

    def here() -> Line:
        return Line(parser.CurrentLineNumber)

    def refuse(text: str) -> NoReturn:
        raise mistake(here(), text)

    def filled(text: str) -> str:
        size = len(text) + sum(len(values.get(name, "")) for name in _PLACEHOLDER.findall(text))
        if size > _MOST_CHARACTERS:
            refuse(f"An attribute may have {_MOST_CHARACTERS:,} characters.")
        # A placeholder's default is not taken, since a file that we do not read may override it.
        return _PLACEHOLDER.sub(lambda use: values.get(use[1], use[0]), text)

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        if (count := count + 1) > _MOST_ELEMENTS or len(path) > _DEEPEST:
            refuse(f"The file may have {_MOST_ELEMENTS:,} elements, {_DEEPEST} deep.")
        own = {k: filled(v) for k, v in attributes.items() if not k.startswith(("xmlns", "xsi:"))}
        own.pop("id", None)
        path[-1].children.append(element := Element(tag.rpartition(":")[2], here(), own))
        path.append(element)

    def declared(name: str, _is_parameter: bool, text: str | None, *_: object) -> None:
        if text is not None:  # The parser would put it into attributes, unasked.
            refuse(f"No entity is followed. Write out what &{name[:60]}; stands for.")

    def referred(*_: object) -> int:
        path[-1].children.append(Element("entity", here(), problem="no entity is followed."))
        return 1

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: path.pop()
    parser.EntityDeclHandler, parser.ExternalEntityRefHandler = declared, referred
    # It would drop each unknown entity in silence, and so could widen a pattern.
    parser.NotStandaloneHandler = lambda: refuse("No outside DTD is read. Remove the DOCTYPE.")
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        problem = f"This is not well-formed XML: {expat.ErrorString(error.code)}."
        raise mistake(Line(error.lineno), problem) from None
    except IllegalArgument:
        raise
    except (LookupError, ValueError):
        raise mistake(Line(1), "Its encoding cannot be read. Save it as UTF-8.") from None
    return root
