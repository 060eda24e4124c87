"""`${NAME}` in a file's keys and values. A value is put in as text, and never read as YAML.

It happens only where the files have a `variables` section or the caller gives some, so that a
file which merely holds such characters keeps its meaning.
"""

import re
from collections.abc import Mapping

from yaml import Node

from registry.transfer import yaml_nodes as nodes
from registry.transfer.document import mistake
from waypost.errors import IllegalArgument

SECTION = "variables"

_USE = re.compile(r"\$(\$?)\{([^{}]*)\}")
_NAME = re.compile(r"([A-Za-z_]\w*)(?::-(.*))?", re.ASCII | re.DOTALL)
_MOST_CHARACTERS = 8 * 1024 * 1024  # that all uses may add


def substitute(roots: list[Node], given: Mapping[str, str] | None) -> list[str]:
    """Change the nodes in place. Returns notes."""
    sections = [
        n for root in roots for key, _, n in nodes.pairs(root, "The file") if key == SECTION
    ]
    used = [scalar for scalar in nodes.scalars(roots) if "${" in scalar.value]
    if given is None and not sections:
        advice = "${…} is taken as it stands, since no variables are given or declared."
        return [nodes.line_of(scalar).says(advice) for scalar in used[:1]]
    values: dict[str, str] = {}
    for section in sections:
        for name, line, default in nodes.pairs(section, SECTION):
            text = nodes.text(default, name)
            if not nodes.is_empty(default) and values.setdefault(name, text) != text:
                raise mistake(line, f"Another file gives the variable {name} another default.")
    values |= given or {}
    added = 0
    for scalar in used:

        def value_of(use: re.Match[str], at: Node = scalar) -> str:
            nonlocal added
            if use[1]:
                return use[0][1:]
            if not (named := _NAME.fullmatch(use[2])):
                problem = f"{use[0][:60]} is no variable. For those very characters, write $${{."
                raise mistake(nodes.line_of(at), problem)
            value = values.get(named[1]) if named[2] is None else values.get(named[1]) or named[2]
            if value is None:
                problem = f"The variable {named[1]} has no value. Give it one with --var or --env."
                raise mistake(nodes.line_of(at), problem)
            if (added := added + len(value)) > _MOST_CHARACTERS:
                raise IllegalArgument("With its variables, the file is too large.")
            return value

        scalar.value = _USE.sub(value_of, scalar.value)
    return []
