"""How to connect to a destination, or through a factory, from each kind of client."""

from typing import Any

from console.middleware import Request
from console.views import frames
from messaging.gateways.snippets import programs
from messaging.gateways.snippets.target import Target
from registry import addresses
from registry.models import ConnectionFactory, Destination
from waypost.model.destinations import Name, parse_destination

_USUAL_FACTORY = "ConnectionFactory"


def _factory_for(request: Request, kind: str) -> ConnectionFactory:
    """One that the caller can look up and that serves `kind`; the usual one if it will do."""
    rows = request.caller.catalog.factories
    usable = [
        row
        for key, row in rows.items()
        if row["domain"] in ("both", kind) and frames.names_of(request, key)
    ]
    best = min(usable, key=lambda row: (row["name"] != _USUAL_FACTORY, row["name"]), default={})
    return ConnectionFactory(**best)


def snippets(request: Request, row: Destination | ConnectionFactory) -> dict[str, Any]:
    destination = None
    if isinstance(row, ConnectionFactory):
        factory, kind = row, "topic" if row.domain == "topic" else "queue"
    else:
        factory, kind = _factory_for(request, row.kind), row.kind
        bound = frames.names_of(request, row.uid)
        destination = Name(bound[0]) if bound else parse_destination(str(row))
    target = Target(
        destination=destination,
        kind=kind,
        url=request.build_absolute_uri("/").removesuffix("/"),
        user=request.caller.principal.name,
        factory=addresses.describe(factory, addresses.Origin.of(request)),
        factory_name=(frames.names_of(request, str(factory.pk)) or [_USUAL_FACTORY])[0],
    )
    offered = programs.snippets(target)
    chosen = next((each for each in offered if each.label == request.GET.get("from")), offered[0])
    return {"snippets": offered, "snippet": chosen}
