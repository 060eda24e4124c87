"""YAML as a tree of nodes, which know their lines and have not been given types."""

import io
import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.composer import Composer
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.reader import ReaderError
from yaml.resolver import Resolver

from registry.transfer.document import Line, mistake
from waypost.errors import IllegalArgument

_MOST_NODES = 500_000  # with aliases expanded
_AFTER_SCHEME = re.compile(r"(?<=://)\S+|(?<=secret: )\S+|(?<=password: ).+")


class _Loader(Composer, CParser, Resolver):
    """libyaml's parser under Python's composer: libyaml's own overflows the stack on deep input."""

    def __init__(self, stream: io.BytesIO) -> None:
        CParser.__init__(self, stream)
        Composer.__init__(self)
        Resolver.__init__(self)


def compose(content: bytes, file: str = "") -> list[Node]:
    """The root of each document in a file. Its nodes know `file` as its name."""
    stream = io.BytesIO(content)
    stream.name = file
    try:
        roots: list[Node] = list(yaml.compose_all(stream, _Loader))  # type: ignore[arg-type]
    except ReaderError as error:
        line = Line(content.count(b"\n", 0, error.position) + 1, file)
        raise mistake(line, f"Save the file as UTF-8 text ({error.reason}).") from error
    except yaml.MarkedYAMLError as error:
        raise _explained(error, content, file) from error
    except RecursionError:
        raise IllegalArgument(f"{file or 'The file'} is nested too deeply.") from None
    _check_size(roots)
    return roots


def _explained(error: Any, content: bytes, file: str) -> IllegalArgument:
    at = error.problem_mark.line
    begun = error.context_mark.line if error.context_mark else at
    lines = content.splitlines()
    source = b"".join(lines[at : at + 1]).decode(errors="replace")
    problem = f"{error.problem}" + (f", {error.context} from line {begun + 1}" * (begun != at))
    hint = ""
    if "\t" in source:
        hint = " YAML is indented with spaces, not tabs."
    elif "\N{NO-BREAK SPACE}".encode() in b"".join(lines[max(at - 1, 0) : at + 1]):
        hint = " This line, or the one above, has a no-break space where YAML needs a plain one."
    elif "${" in source:
        hint = " Between braces or brackets, put a value with a variable in quotes."
    shown = _AFTER_SCHEME.sub("…", source.strip())[:60]  # A notifier's address is a secret.
    return mistake(Line(at + 1, file), f"{shown!r} is not YAML: {problem}.{hint}")


def scalars(roots: list[Node]) -> Iterator[ScalarNode]:
    """Every key and value, once however many aliases it has."""
    ahead, seen = roots[::-1], set()
    while ahead:
        if id(node := ahead.pop()) not in seen:
            seen.add(id(node))
            if isinstance(node, ScalarNode):
                yield node
            elif isinstance(node, SequenceNode):
                ahead += node.value[::-1]
            else:
                ahead += (half for pair in node.value[::-1] for half in pair)


def _check_size(roots: list[Node]) -> None:
    ahead, seen = list(roots), 0
    while ahead:
        node = ahead.pop()
        if isinstance(node, SequenceNode | MappingNode):
            seen += len(node.value)
            ahead += node.value if isinstance(node, SequenceNode) else (v for _, v in node.value)
        if seen > _MOST_NODES:
            raise IllegalArgument(f"With its aliases, the file has over {_MOST_NODES} entries.")


def line_of(node: Node) -> Line:
    return Line(node.start_mark.line + 1, node.start_mark.name)


def is_empty(node: Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def text(node: Node, what: str) -> str:
    if not isinstance(node, ScalarNode):
        raise mistake(line_of(node), f"{what} takes one value, not a list or a mapping.")
    return str(node.value)


def each(node: Node) -> list[Node]:
    """A list's members. One value stands for a list of one."""
    if isinstance(node, SequenceNode):
        return list(node.value)
    return [] if is_empty(node) else [node]


def pairs(node: Node, what: str) -> Iterator[tuple[str, Line, Node]]:
    """A mapping's keys, their lines and their values, with `<<` merged in."""
    if is_empty(node):
        return
    if not isinstance(node, MappingNode):
        raise mistake(line_of(node), f"{what} takes indented `key: value` lines.")
    lines: dict[str, Line] = {}
    merged = []
    for key, value in node.value:
        name = text(key, "A key")
        if key.tag == "tag:yaml.org,2002:merge":
            merged += each(value)
        elif name in lines:
            raise mistake(line_of(key), f"{name!r} is on {lines[name]} already.")
        else:
            lines[name] = line_of(key)
            yield name, line_of(key), value
    for other in merged:
        for name, line, value in pairs(other, "<<"):
            if name not in lines:
                lines[name] = line
                yield name, line, value
