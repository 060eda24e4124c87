"""What applying a file does, as a diff."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal

_SIGNS = {"create": "+", "change": "~", "delete": "-"}


@dataclass(frozen=True)
class Change:
    action: Literal["create", "change", "delete"]
    kind: str
    name: str
    values: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # before and after

    def __str__(self) -> str:
        lines = [f"{_SIGNS[self.action]} {self.kind.replace('_', ' ')} {self.name}"]
        for key, (old, new) in self.values.items():
            shown = {"create": [new], "change": [old, new], "delete": [old]}[self.action]
            texts = ("(not set)" if v is None else json.dumps(v, ensure_ascii=False) for v in shown)
            lines.append(f"    {key}: {' -> '.join(texts)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Outcome:
    changes: list[Change]
    notes: list[str]  # on lines that have no effect, and on messages that go

    @property
    def diff(self) -> str:
        return "\n".join(map(str, self.changes))

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.diff.encode()).hexdigest()[:16]
