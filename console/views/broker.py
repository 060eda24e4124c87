"""Pages on the broker as a whole. Most are one live panel under a heading."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console import paging
from console.addresses import url
from console.middleware import Request
from console.views.dialogs import ask, done, get_or_post
from console.views.policies import declared
from messaging.operations.observe import broker, storage
from messaging.operations.wording import counted

_HEADINGS = {
    "subscriptions": ("Subscriptions", "Each keeps its own copy of what its topic carries."),
    "jobs": ("Jobs", "Operations on many messages. A long one goes on in the background."),
    "connections": ("Connections", "Every client on every node, and what it consumes."),
    "health": ("Health", "The nodes, and the Redis and spool that hold the messages."),
}


@require_safe
def live_page(request: Request, section: str) -> HttpResponse:
    title, lead = _HEADINGS[section]
    context = {"section": section, "title": title, "lead": lead, "text": request.GET.get("q", "")}
    more = declared(request) if section == "subscriptions" else {}
    return render(request, "console/broker/live.html", context | more)


@get_or_post
def close(request: Request, connection: str) -> HttpResponse:
    request.caller.require_operator()
    if request.method == "POST":
        broker.close_connection(request.caller, connection)
        return done(request, "The connection is closed.", url("connections"))
    entry = broker.connection(request.caller, connection)
    return ask(
        request,
        f"Close the connection of {entry.user} at {entry.peer}?",
        "Its consumers end, and what they hold is redelivered. The client may connect again.",
        url("connections"),
        verb="Close",
        section="connections",
    )


@get_or_post
def give_up(request: Request, segment: str) -> HttpResponse:
    if request.method == "POST":
        count = storage.give_up(request.caller, segment)
        return done(request, f"Deleted {counted(count)} for good.", url("health"))
    return ask(
        request,
        f"Give up {counted(storage.unreadable(request.caller, segment), 'unreadable message')}?",
        "This cannot be undone. If you have a backup, put the segment's file back instead: its "
        "messages then return to their places by themselves.",
        url("health"),
        verb="Give up",
        lead=segment,
        section="health",
    )


@require_safe
def transactions(request: Request) -> HttpResponse:
    context = {
        "section": "transactions",
        "title": "Transactions in doubt",
        "lead": "XA branches that are prepared, and wait for their transaction manager to decide.",
        "page": paging.page_of(broker.branches(request.caller), request),
    }
    return render(request, "console/broker/transactions.html", context)


@get_or_post
def settle(request: Request, xid: str, commit: bool) -> HttpResponse:
    request.caller.require_operator()
    if request.method == "POST":
        broker.settle_branch(request.caller, xid, commit=commit)
        outcome = "committed" if commit else "rolled back"
        return done(request, f"The branch is {outcome}.", url("transactions"))
    verb = "Commit" if commit else "Roll back"
    consequence = (
        "Do this only if the transaction manager is lost, and decide as the transaction's other "
        "resources did. If the manager returns, it is told of your decision."
    )
    back = url("transactions")
    return ask(
        request,
        f"{verb} this branch?",
        consequence,
        back,
        verb=verb,
        lead=xid,
        section="transactions",
    )
