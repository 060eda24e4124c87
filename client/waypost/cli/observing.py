"""`waypost status`, `health`, `connection`, `subscription` and `transaction`."""

from typing import Annotated, Any

import typer

from waypost.cli import addressing, deleting, output, remote
from waypost.cli.output import Json, Yes
from waypost.errors import NameNotFound
from waypost.naming.rest import path_of

connection = typer.Typer(help="List and close connections.")
subscription = typer.Typer(help="List, declare and delete subscriptions.")
transaction = typer.Typer(help="List and settle XA branches in doubt.")

_FIGURES = ("ready", "held", "delayed", "consumers", "in_rate", "out_rate")

Id = Annotated[str, typer.Argument(metavar="ID", help="As `list` prints it.")]


def _rounded(row: dict[str, Any]) -> dict[str, Any]:
    return row | {rate: row[rate] and round(row[rate], 2) for rate in ("in_rate", "out_rate")}


def status(
    name: Annotated[str | None, typer.Argument(help="All destinations, if left out.")] = None,
    as_json: Json = False,
) -> None:
    """Depth, consumers and rates; for one destination, also why it is stuck."""
    if name is None:
        rows = [*map(_rounded, remote.call("GET", "status"))]
        output.table(rows, as_json, "name", "kind", *_FIGURES, "alert", empty="No destinations.")
        return
    found = _rounded(addressing.call("GET", "status", name))
    if not as_json:
        found["stuck"] = found["stuck"]["sentence"] if found["stuck"] else False
        found["readers"] = [f"{each['user']} at {each['peer']}" for each in found["readers"]]
    output.record(found, as_json)


def health(as_json: Json = False) -> None:
    """The nodes, and the state of storage."""
    found = remote.call("GET", "health")
    shards = [] if as_json else found["storage"].pop("shards", [])
    output.record(found if as_json else found["storage"], as_json)
    if shards:
        print()
        output.table(
            shards, False, "number", "primary", "replicas", "messages", "trouble", empty=""
        )
    if not as_json:
        print()
        output.table(found["nodes"], False, "name", "connections", "addresses", empty="No nodes.")
        if holders := found.get("holders"):
            print()
            output.table(
                holders, False, "name", "kind", "depth", "memory_bytes", "spooled_bytes", empty=""
            )


@connection.command("list")
def list_connections(as_json: Json = False) -> None:
    """The open connections on all nodes."""
    rows = remote.call("GET", "connections")
    for row in rows:
        row["reads"] = [each["of"]["name"] for each in row["consumers"] if each["of"]]
    columns = ("id", "user", "peer", "protocol", "client_id", "reads")
    output.table(rows, as_json, *columns, empty="No connections.")


@connection.command()
def close(connection_id: Id) -> None:
    """Close a connection. What it held is redelivered."""
    remote.call("DELETE", f"connections/{path_of(connection_id)}")
    print(f"Closed {connection_id}.")


@subscription.command("list")
def list_subscriptions(as_json: Json = False) -> None:
    """The subscriptions and their backlogs. Other commands take subscription://ID."""
    rows = [*map(_rounded, remote.call("GET", "subscriptions"))]
    columns = ("id", "name", "topic", "durable", *_FIGURES)
    output.table(rows, as_json, *columns, empty="No subscriptions.")


@subscription.command()
def delete(subscription_id: Id, yes: Yes = False) -> None:
    """Delete a subscription that has no consumer, and its backlog."""
    path = f"subscriptions/{path_of(subscription_id)}"
    deleting.delete_with_messages(f"subscription://{subscription_id}", path, yes)


@transaction.command("list")
def list_branches(as_json: Json = False) -> None:
    """The branches in doubt, and those that an operator has settled."""
    columns = ("xid", "state", "user", "sends", "receipts")
    output.table(remote.call("GET", "transactions"), as_json, *columns, empty="None is in doubt.")


def _settle(xid: str, verb: str, yes: bool) -> None:
    output.confirm(f"Decide {xid} in its transaction manager's place?", yes)
    remote.call("POST", f"transactions/{path_of(xid)}/{verb}")
    print(f"Settled {xid}.")


@transaction.command()
def commit(xid: Id, yes: Yes = False) -> None:
    """Commit a branch in doubt."""
    _settle(xid, "commit", yes)


@transaction.command()
def rollback(xid: Id, yes: Yes = False) -> None:
    """Roll a branch in doubt back."""
    _settle(xid, "rollback", yes)


@subscription.command("declare")
def declare_subscription(
    name: Annotated[str, typer.Argument(help="With a client id, as `client-id:name`.")],
    topic: Annotated[str, typer.Argument(help="Its physical name.")],
    selector: str = "",
    shared: Annotated[
        bool, typer.Option("--shared", help="One without a client id is anyway.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a durable subscription collect ahead of its consumers."""
    body = {"name": name, "topic": topic, "selector": selector, "shared": shared}
    try:
        row = remote.call("PATCH", f"declared-subscriptions/{path_of(name)}", body)
    except NameNotFound:
        row = remote.call("POST", "declared-subscriptions", body)
    output.report(row, as_json, f"Declared the subscription {name} on {row['topic']}.")


@subscription.command("declared")
def list_declared(as_json: Json = False) -> None:
    """List the declarations."""
    rows = remote.call("GET", "declared-subscriptions")
    output.table(rows, as_json, "name", "topic", "selector", empty="None is declared.")


@subscription.command("undeclare")
def undeclare_subscription(name: str) -> None:
    """Remove a declaration. The subscription and its messages stay."""
    remote.call("DELETE", f"declared-subscriptions/{path_of(name)}")
    print(f"The subscription {name} is no longer declared.")
