"""Teams: what each owns, how much of its quotas it uses, and its members."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views.dialogs import ask, done, form_page, get_or_post
from messaging.operations.observe import usage
from messaging.operations.wording import counted
from registry import audit, teams
from registry.forms.sharing import MemberForm, TeamForm
from registry.models import Team
from waypost.errors import JMSSecurity


def _frame(team: Team | None = None) -> dict[str, Any]:
    crumbs = [("Teams", url("teams")), *([(team.name, url("team", team.pk))] if team else [])]
    return {"section": "teams", "crumbs": crumbs, "back": crumbs[-1][1]}


def _team(request: Request, key: int) -> Team:
    if not (seen := request.caller.focused_on(key).team):
        raise Http404("There is no such team that you may see.")
    return teams.get(seen.name, request.caller.principal)


def _managed(request: Request, key: int, kind: str) -> Team:
    team, caller = _team(request, key), request.caller
    if kind != "application":
        caller.require_operator()
    elif not teams.may_operate(caller.catalog, caller.principal, key):
        raise JMSSecurity("Only the team's operators manage its applications.")
    return team


@require_safe
def index(request: Request) -> HttpResponse:
    caller = request.caller
    page = paging.page_of(teams.seen_by(caller.catalog, caller.principal), request)
    uses, roles = usage.of_teams(caller.catalog, page.rows), caller.catalog.roles(caller.principal)
    context = {
        "section": "teams",
        "title": "Teams",
        "lead": "A team owns the names that match its patterns, and runs them within its quotas.",
        "page": page,
        "rows": [
            (t, roles.get(t.id, ""), [use for use in uses if use.team == t]) for t in page.rows
        ],
    }
    return render(request, "console/teams/index.html", context)


@require_safe
def team(request: Request, key: int) -> HttpResponse:
    found, caller = _team(request, key), request.caller
    members = list(found.memberships.select_related("user", "group"))
    context = _frame() | {
        "title": found.name,
        "team": found,
        "people": [each for each in members if not each.is_application],
        "applications": [each for each in members if each.is_application],
        "may_operate": teams.may_operate(caller.catalog, caller.principal, key),
        "audit": paging.page_of(audit.of(audit.uid_of(found)), request),
    }
    return render(request, "console/teams/team.html", context)


@get_or_post
def edit(request: Request, key: int | None = None) -> HttpResponse:
    request.caller.require_operator()
    found = _team(request, key) if key else None
    page = _frame(found) | {
        "title": f"Edit {found}" if found else "New team",
        "verb": "Save" if found else "Create",
    }
    return form_page(
        request,
        TeamForm,
        lambda saved: done(request, f"The team {saved} is saved.", url("team", saved.pk)),
        page,
        instance=found,
    )


@get_or_post
def delete(request: Request, key: int) -> HttpResponse:
    request.caller.require_operator()
    found = _team(request, key)
    if request.method == "POST":
        teams.delete(found, request.caller.principal)
        return done(request, f"The team {found} is deleted.", url("teams"))
    owned = counted(len(request.caller.catalog.destinations_by_team.get(key, ())), "destination")
    consequence = f"Its members lose their roles in it. Its {owned} and their messages stay."
    if applications := ", ".join(found.members("application")):
        consequence += f" Its applications are deleted, with their tokens: {applications}."
    return ask(request, f"Delete the team {found}?", consequence, **_frame(found))


@get_or_post
def member(request: Request, key: int, kind: str) -> HttpResponse:
    found = _managed(request, key, kind)
    is_application, name = kind == "application", request.GET.get("name", "")
    page = _frame(found) | {
        "title": f"The role of {name}"
        if name
        else f"Add {'an' if is_application else 'a'} {kind} to {found}",
        "lead": "An application is a program's user. Make its tokens on its page." * is_application,
        "verb": "Save" if name else "Add",
    }
    role = found.members(kind).get(name, "application" if is_application else "developer")
    return form_page(
        request,
        MemberForm,
        lambda saved: done(request, f"{saved.name} has the role {saved.role}.", page["back"]),
        page,
        suggest={} if is_application else {"name": kind},
        team=found,
        kind=kind,
        initial={"name": name or f"{found}-" * is_application, "role": role},
    )


@get_or_post
def remove_member(request: Request, key: int, kind: str) -> HttpResponse:
    found, name = _managed(request, key, kind), request.GET.get("name", "")
    if request.method == "POST":
        teams.remove_member(found, kind, name, request.caller.principal)
        return done(request, f"{name} is removed.", url("team", key))
    consequence = (
        "Its user and its tokens are deleted, and its connections are closed."
        if kind == "application"
        else "The rights that the team gave end at once, on open connections too."
    )
    return ask(request, f"Remove {name} from {found}?", consequence, verb="Remove", **_frame(found))
