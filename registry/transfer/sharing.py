"""Applies a document's teams, policies, declarations, notifiers, schedules and bridges."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any

from registry import bridges, declarations, notifiers, policies, schedules, teams
from registry.definitions import Principal
from registry.loading import current_catalog
from registry.models import DeclaredSubscription, Policy, Team
from registry.transfer.changes import Change
from registry.transfer.document import Document, Item, at_line, mistake
from registry.transfer.scope import Scope
from registry.transfer.sections import COLUMNS, MEMBERS, SECRETS

# Each function takes the scope of the pruning, which is None where there is to be none.


def apply_teams(document: Document, by: Principal, pruning: Scope | None) -> Iterator[Change]:
    if (items := document.items.get("team")) is None:
        return
    rows, is_whole = _by_name(teams.visible(by)), bool(pruning and pruning.is_whole)
    yield from _prune("team", rows, items, lambda _: is_whole, partial(teams.delete, by=by))
    for item in items.values():
        team = rows.setdefault(item.name, Team(name=item.name))
        with at_line(item.line, item.lines):
            # Overlaps are looked for at the end, since a pattern may pass from one team to another.
            save = partial(teams.save, team, by, check_overlap=False)
            yield from _set("team", team, _columns("team", item, reset=is_whole), save)
        for key, kind in MEMBERS.items():
            # A team manages its applications, so the platform's silence removes none.
            is_teams_own = kind == "application" and key in item.values and pruning is not None
            is_pruned = is_whole if kind != "application" else is_teams_own
            if pruning and pruning.team and pruning.team.name != team.name:
                is_pruned = False
            with at_line(item.lines.get(key, item.line)):
                yield from _members(team, kind, item.values.get(key, {}), by, is_pruned)
    every = list(Team.objects.all())
    for item in items.values():
        with at_line(item.line, item.lines):
            rows[item.name].check_overlap(every)


def _members(
    team: Team, kind: str, wanted: dict[str, str], by: Principal, prune: bool
) -> Iterator[Change]:
    held = Team.objects.get(pk=team.pk).members(kind)
    for name, role in wanted.items():
        if held.get(name) != role:
            teams.set_member(Team(pk=team.pk, name=team.name), kind, name, role, by)
            action: Any = "change" if name in held else "create"
            what = f"{kind} {name} of {team.name}"
            yield Change(action, "member", what, {"role": (held.get(name), role)})
    for name in sorted(held.keys() - wanted.keys()) if prune else ():
        teams.remove_member(team, kind, name, by)
        yield Change("delete", "member", f"{kind} {name} of {team.name}")


def apply_policies(document: Document, by: Principal, pruning: Scope | None) -> Iterator[Change]:
    if (items := document.items.get("policy")) is None:
        return
    rows = _by_name(policies.visible(by))

    def may_go(policy: Policy) -> bool:
        return bool(pruning and pruning.may_remove(policy.pattern))

    yield from _prune("policy", rows, items, may_go, partial(policies.delete, by=by))
    for item in items.values():
        policy = rows.get(item.name) or Policy(name=item.name)
        before, is_new = policy.settings, policy.pk is None
        stated = ({} if may_go(policy) else before) | item.values
        policy.settings = {key: value for key, value in stated.items() if value is not None}
        with at_line(item.line, item.lines):
            policy.clean()
            if is_new or policy.settings != before:
                policies.save(policy, by)
                differing = _differences(before, policy.settings)
                yield Change("create" if is_new else "change", "policy", policy.name, differing)


def apply_subscriptions(
    document: Document, by: Principal, pruning: Scope | None
) -> Iterator[Change]:
    if (items := document.items.get("subscription")) is None:
        return
    rows, known = _by_name(declarations.visible(by)), current_catalog()

    def may_go(row: DeclaredSubscription) -> bool:
        return (
            pruning is not None
            and pruning.team in (None, declarations.team_of(known, row))
            and declarations.may_change(known, row, by)
        )

    yield from _prune("subscription", rows, items, may_go, partial(declarations.delete, by=by))
    for item in items.values():
        row: Any = rows.get(item.name) or DeclaredSubscription(name=item.name)
        row.topic = known.by_uid[row.topic_uid].name if row.pk else ""
        if not (topic := item.values.get("topic")):
            raise mistake(item.line, f"The subscription {item.name!r} needs a `topic`.")
        found = known.find("topic", topic)
        values = _columns("subscription", item, reset=pruning is not None)
        values["topic"] = found.name if found else topic
        with at_line(item.line, item.lines):
            save = partial(declarations.save, row, by, topic=topic)
            yield from _set("subscription", row, values, save)


def apply_notifiers(document: Document, by: Principal, pruning: Scope | None) -> Iterator[Change]:
    for item, row, values in (yield from _operated("notifier", notifiers, document, by, pruning)):
        with at_line(item.line, item.lines):
            yield from _set("notifier", row, values, partial(notifiers.save, row, by))
        if not row.url:
            document.notes.append(item.line.says(f"{row.name!r} sends nothing until it has a url."))


def apply_schedules(document: Document, by: Principal, pruning: Scope | None) -> Iterator[Change]:
    for item, row, values in (yield from _operated("schedule", schedules, document, by, pruning)):
        known = current_catalog()
        row.to, to = schedules.target_of(known, row), item.values.get("to", "")
        values["to"] = schedules.spell(schedules.find(known, to)) or to or row.to
        if "properties" in item.values or pruning:
            values["properties"] = item.values.get("properties", {})
        with at_line(item.line, item.lines):
            yield from _set("schedule", row, values, partial(schedules.save, row, by, to=to))


def apply_bridges(document: Document, by: Principal, pruning: Scope | None) -> Iterator[Change]:
    wanted = yield from _operated("bridge", bridges, document, by, pruning)
    # One may be paused to make way for its opposite.
    for item, row, values in sorted(wanted, key=lambda each: not each[2].get("paused")):
        with at_line(item.line, item.lines):
            yield from _set("bridge", row, values, partial(bridges.save, row, by))


def _operated(
    kind: str, service: Any, document: Document, by: Principal, pruning: Scope | None
) -> Generator[Change, None, list[tuple[Item, Any, dict[str, Any]]]]:
    """Prunes what only operators have. Returns each item with its row, and the values to set."""
    if (items := document.items.get(kind)) is None:
        return []
    rows, is_whole = _by_name(service.visible(by)), bool(pruning and pruning.is_whole)
    yield from _prune(kind, rows, items, lambda _: is_whole, partial(service.delete, by=by))
    wanted = []
    for item in items.values():
        values = {
            key: value
            for key, value in _columns(kind, item, reset=is_whole).items()
            if (value or key not in SECRETS.get(kind, ()))
            and (key != "paused" or key in item.values)
        }
        wanted.append((item, rows.get(item.name) or COLUMNS[kind][0](name=item.name), values))
    return wanted


def _by_name(rows: Iterable[Any]) -> dict[str, Any]:
    return {row.name: row for row in rows}


def _columns(kind: str, item: Item, *, reset: bool) -> dict[str, Any]:
    """With `reset`, those that the file leaves out are at their defaults."""
    model, columns = COLUMNS[kind]
    defaults = model()
    stated = (key for key in columns if reset or key in item.values)
    return {key: item.values.get(key, getattr(defaults, key)) for key in stated}


def _set(kind: str, row: Any, values: dict[str, Any], save: Callable[[], None]) -> Iterator[Change]:
    before, is_new = {key: getattr(row, key) for key in values}, row.pk is None
    if not is_new and before == values:
        return
    for key, value in values.items():
        setattr(row, key, value)
    save()
    differing = _differences(before, {key: getattr(row, key) for key in values})
    for key in differing.keys() & SECRETS.get(kind, ()):
        differing[key] = "(secret)" if before[key] else "", "(secret)"
    if is_new or differing:
        yield Change("create" if is_new else "change", kind, row.name, differing)


def _differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    pairs = {key: (before.get(key), after.get(key)) for key in before | after}
    return {key: (old, new) for key, (old, new) in pairs.items() if old != new}


def _prune(
    kind: str,
    rows: dict[str, Any],
    items: dict[str, Item],
    may_go: Callable[[Any], bool],
    delete: Callable[[Any], None],
) -> Iterator[Change]:
    for name, row in list(rows.items()):
        if name not in items and may_go(row):
            delete(rows.pop(name))
            yield Change("delete", kind, name)
