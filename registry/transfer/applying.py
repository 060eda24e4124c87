"""Makes the registry agree with a document, through the same services as any other change.

A dry run does the same and rolls back, so it meets the refusals that the real one would. Only
deleting a destination is left out of it, since that holds up the destination's senders.
"""

import copy
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction

from registry import (
    access,
    audit,
    changes,
    destinations,
    factories,
    hooks,
    impact,
    names,
    naming,
    quotas,
)
from registry.catalog import Catalog
from registry.definitions import COMPANIONS, Principal, Right
from registry.inheritance import EVERY_SETTING
from registry.loading import current_catalog
from registry.models import Binding, ConnectionFactory, Destination
from registry.models.bindings import read_entry
from registry.transfer import bulk, sharing
from registry.transfer.accounts import apply_accounts, hash_passwords
from registry.transfer.changes import Change, Outcome
from registry.transfer.document import MODELS, SETTINGS, Document, Item, Name, at_line
from registry.transfer.scope import Scope
from waypost.errors import IllegalState, NamingError


def apply_document(
    document: Document,
    by: Principal,
    *,
    dry_run: bool,
    prune: bool,
    force: bool,
    expect: str,
    team: str,
) -> Outcome:
    if not dry_run:
        hash_passwords(document, by)
    with changes.editing(by) as known:
        pruning = Scope.of_pruning(known, by, team) if prune else None
        application = _Application(document, known, by, pruning, force)
        # Who may do what is judged once all of the file is in.
        with access.administering(by) if known.is_operator(by) else nullcontext():
            made = [
                *apply_accounts(document, by, bool(pruning and pruning.is_whole)),
                *sharing.apply_teams(document, by, pruning),
                *sharing.apply_policies(document, by, pruning),
                *application.run(),
                *sharing.apply_subscriptions(document, by, pruning),
                *sharing.apply_notifiers(document, by, pruning),
                *sharing.apply_schedules(document, by, pruning),
                *sharing.apply_bridges(document, by, pruning),
            ]
        going = {row.uid for row, _ in application.condemned}
        quotas.require_room(known, going)
        if made:
            document.notes += impact.newly_broken(known, current_catalog(), going, by)
        outcome = Outcome(made, document.notes)
        if expect and expect != outcome.fingerprint:
            news = "".join(
                f" {_holds(row, depth)}." for row, depth in application.condemned if depth
            )
            raise IllegalState(f"The registry has changed since that diff. Look at it again.{news}")
        if dry_run:
            transaction.set_rollback(True)
        elif made:
            bulk.delete_destinations(application.condemned)
            audit.record(by, "apply", kind="file", changes=len(made), prune=prune, force=force)
    return outcome


@dataclass
class _Application:
    document: Document
    known: Catalog
    by: Principal
    pruning: Scope | None
    force: bool
    condemned: list[tuple[Destination, int]] = field(default_factory=list)  # with their depths

    def run(self) -> Iterator[Change]:
        rows = {kind: self._visible(kind) for kind in MODELS if kind in self.document.items}
        fresh, writing = [], bulk.Destinations(self.known, self.by)
        for kind, stored in rows.items():
            for item in self.document.items[kind].values():
                row = stored.get(item.name) or MODELS[kind](name=item.name)
                if row.pk is None and not item.lists_names:
                    fresh.append(row)
                with at_line(item.line, item.lines):
                    yield from self._save(kind, item, row, writing)
        writing.write()
        doomed = [
            (kind, row)
            for kind, stored in rows.items()
            for row in stored.values()
            if self._is_pruned(row.name) and not self._is_wanted(kind, row.name)
        ]
        if self.pruning:
            yield from self._prune_names([row for _, row in doomed])
        yield from self._bind_names(fresh)

        going = [row.definition() for _, row in doomed if isinstance(row, Destination)]
        depths = iter(hooks.depths(going))
        for kind, row in doomed:
            if kind == "connection_factory":
                factories.delete(row, self.by)
                yield Change("delete", kind, row.name)
            else:
                yield self._condemn(row, next(depths))

    def _bind_names(self, fresh: list[Any]) -> list[Change]:
        made: list[Change] = []
        new, taken = [], []
        # Parents first, so that a name below a link lands where the link leads.
        for path, wanted in sorted(self.document.names.items()):
            if wanted.type in ("queue", "topic") and path not in self.known.bindings:
                new.append((path, wanted))
            else:
                with at_line(wanted.line):
                    made += self._bind(path, wanted)
        binding = bulk.Names(self.known, self.by)
        targets = {(row.kind, row.name): row for row in Destination.objects.all()} if new else {}
        for path, wanted in new:
            target = targets.get((wanted.type, wanted.target))
            with at_line(wanted.line):
                if target and binding.add(path, target):
                    made.append(_name_change(path, "", _holding(wanted.type, wanted.target)))
                else:
                    taken.append((path, wanted))
        for row in fresh:
            if isinstance(row, Destination) and binding.add_own_name(row):
                made.append(_name_change(row.name, "", _holding(row.kind, row.name)))
        binding.write()
        for path, wanted in taken:
            with at_line(wanted.line):
                made += self._bind(path, wanted)
        for row in fresh:
            if isinstance(row, ConnectionFactory):
                naming.bind_if_free(row.name, row, self.by)
                for each in row.bindings.all():
                    made.append(_name_change(each.path, "", _holding(each.type, row.name)))
        return sorted(made, key=lambda change: change.name)

    def _condemn(self, row: Destination, depth: int) -> Change:
        """The count is part of the diff, so that no more go than were agreed to."""
        destinations.require_deletion(self.known, self.by, row.name, with_messages=self.force)
        if depth:
            holds = _holds(row, depth)
            if not self.force:
                raise IllegalState(f"{holds}. List it in the file, purge it, or force the pruning.")
            self.document.notes.append(f"{holds}, which will go with it.")
        self.condemned.append((row, depth))
        return Change("delete", row.kind, row.name, {"messages": (depth, 0)} if depth else {})

    def _visible(self, kind: str) -> dict[str, Any]:
        if kind == "connection_factory":
            return {row.name: row for row in factories.visible(self.by)}
        return {row.name: row for row in destinations.visible(kind, self.by)}

    def _is_pruned(self, name: str) -> bool:
        return bool(self.pruning and self.pruning.may_remove(name))

    def _is_wanted(self, kind: str, name: str) -> bool:
        """The broker's own queues stay for as long as the destination that they serve does."""
        prefix, dot, origin = name.partition(".")
        serves = kind == "queue" and prefix + dot in COMPANIONS.values()
        if name in self.document.items.get(kind, (name,)):
            return True
        return serves and (
            (origin in self.known.queues and self._is_wanted("queue", origin))
            or (origin in self.known.topics and self._is_wanted("topic", origin))
        )

    def _save(
        self, kind: str, item: Item, row: Any, writing: bulk.Destinations
    ) -> Iterator[Change]:
        is_new, before, values = row.pk is None, _stated(kind, row), item.values
        if self._is_pruned(row.name) and self.document.lossless:
            # Pausing is an operator's passing act, which a file does not undo by silence.
            left_out = _stated(kind, MODELS[kind]())
            values = {key: value for key, value in left_out.items() if key != "paused"} | values
        if not is_new and all(before[key] == value for key, value in values.items()):
            return
        stored = None if is_new else copy.copy(row)
        for key, value in values.items():
            if isinstance(row, Destination) and key in EVERY_SETTING:
                row.set_own(key, value)
            else:
                setattr(row, key, value)
        if not is_new:
            # Either spells the values as they are stored, so that they can be compared.
            (row.problems if isinstance(row, Destination) else row.clean)()
            if before == _stated(kind, row):
                return
        if isinstance(row, ConnectionFactory):
            factories.save(row, self.by, bind=())
        elif is_new and self.known.find(kind, row.name):
            destinations.save(row, self.by, bind=())  # which refuses, unless it is a former name
            self.document.notes.append(
                f"The name {row.name!r} leads to a {kind} that was renamed from it. It will lead "
                "to the new one instead."
            )
        else:
            writing.add(stored, row)
        after = _stated(kind, row)
        differing = {key: (old, after[key]) for key, old in before.items() if after[key] != old}
        yield Change("create" if is_new else "change", kind, row.name, differing)

    def _prune_names(self, doomed: list[Any]) -> list[Change]:
        going = {path for row in doomed for path in self.known.names_of(row)}
        going -= self.document.names.keys()  # these are rebound instead
        needed = {
            names.join(parts[:depth])
            for parts in map(names.split, self.document.names)
            for depth in range(1, len(parts) + 1)
        }
        entries = sorted(self.known.bindings.values(), key=lambda entry: entry.path, reverse=True)
        unbound = [
            entry
            for entry in entries
            if entry.type != "context"
            and (entry.path in going or (entry.path not in needed and self._is_left_out(entry)))
        ]
        # Those that go with their destination take no right of their own, as when it is deleted.
        bulk.unbind({entry.path for entry in unbound}, going, self.known, self.by)
        # Children first, so that a context is looked at once all that goes from it has gone.
        for entry in entries:
            if entry.type == "context" and entry.path not in needed and self._is_left_out(entry):
                naming.unbind(entry.path, self.by)
                unbound.append(entry)
        unbound.sort(key=lambda entry: entry.path, reverse=True)
        return [_name_change(entry.path, self._held(entry), "") for entry in unbound]

    def _is_left_out(self, entry: names.Entry) -> bool:
        items = self.document.items.get(entry.type)
        if items is None or not (self.pruning and self.pruning.may_unbind(entry.path)):
            return False
        if not self.known.permits(self.by, Right.LOOKUP, entry.path):
            return False
        if entry.type == "context":
            return not Binding.objects.filter(parent=entry.path).exists()
        item = items.get(self.known.target_name(entry))
        return entry.type == "link" or (item is not None and item.lists_names)

    def _bind(self, path: str, wanted: Name) -> Iterator[Change]:
        holding, held = _holding(wanted.type, wanted.target), ""
        if (entry := self.known.bindings.get(path)) and self._held(entry) == holding:
            self.known.require(self.by, Right.LOOKUP, path)  # the common case, without SQL
            return
        with suppress(NamingError):
            parts = names.split(path)
            held = self._held(names.walk(read_entry, parts, follow_last=False))
            # A flat format lists a link as what it leads to, and is content with the link.
            if not self.document.lossless and holding == self._held(names.walk(read_entry, parts)):
                held = holding
        if held != holding:
            naming.rebind(path, naming.find(wanted.type, wanted.target), self.by, parents=True)
            yield _name_change(path, held, holding)
        else:
            self.known.require(self.by, Right.LOOKUP, path)

    def _held(self, entry: names.Entry) -> str:
        if self.known.bindings.get(entry.path) == entry:
            return _holding(entry.type, self.known.target_name(entry))
        return _holding(entry.type, Binding.objects.get(path=entry.path).target_name)


def _stated(kind: str, row: Any) -> dict[str, Any]:
    """Each key that a file may give, with the row's value: None for a setting that it inherits."""
    values = {key: getattr(row, key) for key in SETTINGS[kind]}
    if isinstance(row, Destination):
        values |= dict.fromkeys(values.keys() & EVERY_SETTING) | row.own
    return values


def _holds(row: Destination, depth: int) -> str:
    return f"The {row.kind} {row.name!r} holds {depth:,} message{'s' * (depth > 1)}"


def _holding(type: str, target: str) -> str:
    return f"{type.replace('_', ' ')} {target}".strip()


def _name_change(path: str, old: str, new: str) -> Change:
    action: Any = "change" if old and new else "create" if new else "delete"
    return Change(action, "name", path, {"holds": (old, new)})
