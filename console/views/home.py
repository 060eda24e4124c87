"""The list of destinations, and the choice of one team's view."""

from typing import get_args

from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from console import addresses
from console.middleware import TEAM_IN_VIEW, Request
from messaging.operations.observe.figures import Order
from registry import teams
from registry.definitions import Right


@require_safe
def home(request: Request) -> HttpResponse:
    order = request.GET.get("order")
    context = {
        "section": "home",
        "title": "Destinations",
        "text": request.GET.get("q", "").strip(),
        "kind": request.GET.get("kind", ""),
        "order": order if order in get_args(Order) else "name",
        "may_create": request.caller.may_somewhere(Right.CREATE),
    }
    return render(request, "console/home.html", context)


@require_POST
def view_team(request: Request) -> HttpResponse:
    """From now on, this session's lists show only what one team owns; with none named, all."""
    name, caller = request.POST.get("team", ""), request.caller
    request.session[TEAM_IN_VIEW] = (
        teams.find(caller.catalog, name, caller.principal).id if name else None
    )
    back = request.POST.get("back", "")
    return HttpResponseRedirect(back if addresses.is_own(back) else addresses.url("home"))
