"""Roles, and what one account's grants allow."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from registry import patterns
from registry.definitions import Principal, Right

SYSTEM = Principal("waypost", credential="system")
RESERVED_NAMES = (SYSTEM.name, "anonymous")  # as users', they would be mistaken in the audit log

_APPLICATION = (Right.LOOKUP, Right.SEND, Right.CONSUME)
# Each is also a group, made at first start, that holds these rights on every name.
ROLES: Mapping[str, tuple[Right, ...]] = {
    "viewer": (Right.LOOKUP,),
    "application": _APPLICATION,
    "developer": (*_APPLICATION, Right.BROWSE, Right.REPAIR),
    "operator": tuple(Right),
}
# What a grant for only queues, or only topics, can give: the rights that programs use.
FOR_ONE_KIND = (Right.SEND, Right.CONSUME, Right.BROWSE, Right.CREATE)
# Made at first start, by the domain of each. Any team's member may look them up.
USUAL_FACTORIES = {
    "ConnectionFactory": "both",
    "QueueConnectionFactory": "queue",
    "TopicConnectionFactory": "topic",
}


@dataclass(frozen=True, slots=True)
class Allowance:
    """The patterns on which each right is held."""

    granted: Mapping[Right, tuple[str, ...]]

    def on_destination(self, right: Right, name: str, kind: str = "") -> bool:
        held = self.granted.get(right, ())
        return patterns.EVERYTHING in held or any(patterns.covers(p, kind, name) for p in held)

    def on_bound_name(self, right: Right, path: str) -> bool:
        return any(patterns.matches_bound_name(p, path) for p in self.granted.get(right, ()))

    def overlaps(self, pattern: str) -> bool:
        """Whether any right is held on some name that `pattern` matches."""
        held = {each for its in self.granted.values() for each in its} - USUAL_FACTORIES.keys()
        return any(patterns.overlap(pattern, patterns.split_kind(each)[1]) for each in held)

    def everywhere(self, right: Right) -> bool:
        return patterns.EVERYTHING in self.granted.get(right, ())


NOTHING = Allowance({})
ALL = Allowance(dict.fromkeys(Right, (patterns.EVERYTHING,)))


def password_credential(user: str, password_hash: str) -> str:
    """Names one password without holding it. It changes whenever the password is set."""
    return f"password:{user}:{hashlib.sha256(password_hash.encode()).hexdigest()[:32]}"


def token_credential(digest: str) -> str:
    return f"token:{digest}"


def role_credential(role: str) -> str:
    return f"role:{role}"
