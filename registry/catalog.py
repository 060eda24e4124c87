"""An immutable copy of the registry, so that no message waits for SQL."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from registry import names, patterns, rights
from registry.definitions import (
    COMPANIONS,
    TEMPORARY_DEAD_LETTERS,
    BridgeDefinition,
    Declaration,
    Definition,
    Principal,
    Right,
    ScheduleDefinition,
    TeamDefinition,
    served_by,
)
from registry.inheritance import Policies
from waypost.errors import InvalidDestination, JMSSecurity


class Bound(Protocol):
    """The row of a destination or a connection factory."""

    name: Any

    @property
    def catalog_key(self) -> str:
        """What a binding holds it by."""


@dataclass(frozen=True, slots=True)
class Account:
    """Whom a credential stands for, and what they may do."""

    principal: Principal
    allowance: rights.Allowance
    roles: Mapping[int, str] = field(default_factory=dict)  # the highest in each team, by its id
    provider: str = ""  # that vouches for the user, unless they are the registry's own
    expires_at: float = math.inf  # for a token


@dataclass(frozen=True)
class Catalog:
    registry_id: str = ""
    revision: int = 0
    by_uid: Mapping[str, Definition] = field(default_factory=dict)
    queues: Mapping[str, Definition] = field(default_factory=dict)
    topics: Mapping[str, Definition] = field(default_factory=dict)
    former_names: Mapping[tuple[str, str], str] = field(default_factory=dict)  # to a uid
    bindings: Mapping[str, names.Entry] = field(default_factory=dict)
    factories: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # rows, by id
    accounts: Mapping[str, Account] = field(default_factory=dict)  # by credential
    passwords: Mapping[str, str] = field(default_factory=dict, repr=False)  # hashes, by user name
    policies: Policies = field(default_factory=Policies)  # which each Definition has taken in
    teams: Mapping[int, TeamDefinition] = field(default_factory=dict)
    declarations: tuple[Declaration, ...] = ()
    schedules: tuple[ScheduleDefinition, ...] = ()
    bridges: tuple[BridgeDefinition, ...] = ()

    def find(self, kind: str, name: str) -> Definition | None:
        """The destination that a physical name leads to: its own, or a former one (EXT-24)."""
        found = (self.queues if kind == "queue" else self.topics).get(name)
        return found or self.by_uid.get(self.former_names.get((kind, name), ""))

    def physical_names(self, definition: Definition) -> list[str]:
        """The names that lead to a destination: its own, then its former ones."""
        return [definition.name, *self._formerly.get(definition.uid, ())]

    def matches(self, pattern: str, definition: Definition) -> bool:
        """Whether a wildcard or a name reaches a destination, by any of its physical names."""
        return any(patterns.matches(pattern, name) for name in self.physical_names(definition))

    def renamed_out_of(self, kind: str, pattern: str) -> list[Definition]:
        """The destinations that `pattern` reaches only by a former name.

        A right on the pattern does not cover these, since rights go by the present name.
        """
        renamed = (self.by_uid[uid] for uid in self._formerly if uid in self.by_uid)
        return [
            each
            for each in renamed
            if each.kind == kind
            and self.matches(pattern, each)
            and not patterns.matches(pattern, each.name)
        ]

    @cached_property
    def _formerly(self) -> Mapping[str, list[str]]:
        by_uid = defaultdict(list)
        for (_, name), uid in self.former_names.items():
            by_uid[uid].append(name)
        return dict(by_uid)

    def resolve(self, bound_name: str) -> Definition:
        """The destination that a name leads to. Raises the naming errors, or InvalidDestination."""
        entry = names.walk(self.bindings.get, names.split(bound_name))
        if entry.type not in ("queue", "topic"):
            raise InvalidDestination(
                f"{bound_name!r} is a {entry.type.replace('_', ' ')}, not a queue or topic."
            )
        return self.by_uid[entry.target]

    def binding_id(self, bound_name: str) -> int:
        """What a name's binding is known by through a rename; 0 if there is none."""
        entry = self.bindings.get(names.canonical(bound_name))
        return entry.id if entry else 0

    @cached_property
    def binding_paths(self) -> Mapping[int, str]:
        return {entry.id: path for path, entry in self.bindings.items()}

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self.bindings)

    @cached_property
    def children(self) -> Mapping[str, list[names.Entry]]:
        """Each context's entries, sorted, by its path."""
        children = defaultdict(list)
        for path in self.paths:
            children[self.bindings[path].parent].append(self.bindings[path])
        return dict(children)

    @cached_property
    def bound_names(self) -> Mapping[str, list[str]]:
        """The names that hold each destination or factory directly, by its uid or id."""
        paths = defaultdict(list)
        for path, entry in sorted(self.bindings.items()):
            if entry.type not in ("context", "link"):
                paths[entry.target].append(path)
        return dict(paths)

    def names_of(self, row: Bound) -> list[str]:
        return self.bound_names.get(row.catalog_key, [])

    def target_name(self, entry: names.Entry) -> str:
        """The own name of what an entry holds, or where its link leads. A context has none."""
        if entry.type == "connection_factory":
            return str(self.factories[entry.target]["name"])
        return self.by_uid[entry.target].name if entry.type in ("queue", "topic") else entry.target

    def allowance(self, principal: Principal) -> rights.Allowance:
        account = self.accounts.get(principal.credential)
        return account.allowance if account else rights.NOTHING

    def today(self, principal: Principal) -> Principal:
        """The same user under a credential that holds, for what outlives a password or a token."""
        return self._by_user.get(principal.user_id, principal)

    @cached_property
    def _by_user(self) -> Mapping[int | None, Principal]:
        principals = (account.principal for account in self.accounts.values())
        return {each.user_id: each for each in principals if each.user_id is not None}

    def is_valid(self, principal: Principal) -> bool:
        """False once the user is inactive, the password has changed or the token is revoked."""
        return principal.credential in self.accounts

    def permits(self, principal: Principal, right: Right, name: str, kind: str = "") -> bool:
        """LOOKUP takes a bound name. The others take a physical name, or a wildcard to cover.

        Without `kind`, a grant for only queues or only topics does not count.
        """
        if right == Right.LOOKUP:
            return self.permits_on_name(principal, right, names.canonical(name))
        return self.allows(self.allowance(principal), right, name, kind)

    def allows(self, allowance: rights.Allowance, right: Right, name: str, kind: str = "") -> bool:
        """A dead-letter or expiry queue also goes by the destinations whose messages it takes."""
        if allowance.on_destination(right, name, kind):
            return True
        if (own := served_by(name)) == name or not allowance.on_destination(right, own):
            return False
        return all(
            allowance.on_destination(right, served_by(other))
            for queue, others in self._lent_companions.items()
            if patterns.matches(name, queue)
            for other in others
        )

    @cached_property
    def burial_queues(self) -> frozenset[str]:
        """The names that settings give to dead-letter and expiry queues."""
        named = (getattr(d, setting) for d in self.by_uid.values() for setting in COMPANIONS)
        return frozenset(filter(None, named))

    @cached_property
    def _lent_companions(self) -> Mapping[str, list[str]]:
        """The queues with such a name that other destinations use too, each with those others."""
        lent = defaultdict(list, {TEMPORARY_DEAD_LETTERS: [patterns.EVERYTHING]})
        for definition in self.by_uid.values():
            for queue in filter(None, (getattr(definition, setting) for setting in COMPANIONS)):
                if (found := self.find("queue", queue)) and served_by(found.name) != found.name:
                    lent[found.name].append(definition.name)
                elif served_by(queue) != queue:
                    lent[queue].append(definition.name)
        return dict(lent)

    def permits_on_name(self, principal: Principal, right: Right, path: str) -> bool:
        """On a bound name. Such a queue's own name goes with the queue."""
        allowance = self.allowance(principal)
        if allowance.on_bound_name(right, path):
            return True
        if served_by(path) == path:
            return False
        entry, queue = self.bindings.get(path), self.queues.get(path)
        if entry and not (queue and entry.target == queue.uid):
            return False
        return any(
            self.allows(allowance, r, path) for r in (Right if right == Right.LOOKUP else [right])
        )

    def require(self, principal: Principal, right: Right, name: str, kind: str = "") -> None:
        if not self.permits(principal, right, name, kind):
            raise refusal(principal, right, name)

    def is_operator(self, principal: Principal) -> bool:
        """Every right on every name: what it takes to manage users, or to use Django admin."""
        return all(map(self.allowance(principal).everywhere, Right))

    @property
    def has_operator(self) -> bool:
        principals = (account.principal for account in self.accounts.values())
        return any(self.is_operator(principal) for principal in principals if principal.user_id)

    def require_operator(self, principal: Principal) -> None:
        if not self.is_operator(principal):
            raise JMSSecurity(f"Only an operator may do this, and {principal.name!r} is not one.")

    def sees(self, principal: Principal, definition: Definition) -> bool:
        """Whether a destination's name, settings and figures may be shown.

        It takes any right on the physical name, or the lookup right on a name bound to it.
        """
        return self._sees(principal, definition.name, definition.uid, definition.kind)

    def sees_everything(self, principal: Principal) -> bool:
        """Whether the names and figures of the whole broker may be shown."""
        return any(map(self.allowance(principal).everywhere, Right))

    def sees_connection(self, principal: Principal, user_id: int | None, team_id: int) -> bool:
        """Who cannot see the whole broker sees their own, and those of their teams."""
        is_near = user_id == principal.user_id or team_id in self.roles(principal)
        return is_near or self.sees_everything(principal)

    def may_use_temporaries(self, principal: Principal) -> bool:
        """No grant can name one, so they are open to whoever may exchange messages at all."""
        granted = self.allowance(principal).granted
        return bool(granted.get(Right.SEND) or granted.get(Right.CONSUME))

    def sees_factory(self, principal: Principal, factory: Bound) -> bool:
        return self._sees(principal, factory.name, factory.catalog_key)

    def _sees(self, principal: Principal, name: str, key: str, kind: str = "") -> bool:
        allowance = self.allowance(principal)
        return any(self.allows(allowance, right, name, kind) for right in Right) or any(
            allowance.on_bound_name(Right.LOOKUP, path) for path in self.bound_names.get(key, ())
        )

    def roles(self, principal: Principal) -> Mapping[int, str]:
        """In each of the user's teams, by its id."""
        account = self.accounts.get(principal.credential)
        return account.roles if account else {}

    def team_of(self, name: str) -> TeamDefinition | None:
        """The owner of a physical name, which its dead-letter and expiry queues share."""
        name = served_by(name)
        owned = self._owned.get(name.partition(".")[0], ())
        return next((team for pattern, team in owned if patterns.matches(pattern, name)), None)

    @cached_property
    def _owned(self) -> Mapping[str, list[tuple[str, TeamDefinition]]]:
        by_first_word = defaultdict(list)
        for team in self.teams.values():
            for pattern in team.owns:
                by_first_word[pattern.partition(".")[0]].append((pattern, team))
        return dict(by_first_word)

    def team_of_subscription(self, topic: str, owner: Principal) -> TeamDefinition | None:
        """Its topic's, unless its owner is in other teams only.

        It is then theirs for as long as the owner may read it, and so can empty it.
        """
        team, own = self.team_of(topic), self.roles(owner := self.today(owner))
        if not own or (team and team.id in own):
            return team
        may_read = self.permits(owner, Right.CONSUME, topic, "topic")
        return self.teams.get(min(own)) if may_read else None

    def declaration(self, client_id: str, name: str) -> Declaration | None:
        """That of a durable subscription, unless its topic is deleted."""
        return self._declared.get((client_id, name))

    @cached_property
    def _declared(self) -> Mapping[tuple[str, str], Declaration]:
        return {(d.client_id, d.name): d for d in self.declarations if d.topic_uid in self.by_uid}

    @cached_property
    def destinations_by_team(self) -> Mapping[int, list[Definition]]:
        owned = defaultdict(list)
        for definition in self.by_uid.values() if self.teams else ():
            if team := self.team_of(definition.name):
                owned[team.id].append(definition)
        return dict(owned)


def refusal(principal: Principal, right: Right, name: str) -> JMSSecurity:
    return JMSSecurity(f"User {principal.name!r} lacks the {right} right on {name!r}.")
