"""`waypost user`, `group`, `grant`, `token`, `whoami` and `audit`."""

from typing import Annotated

import typer

from waypost.cli import output
from waypost.cli.output import Json
from waypost.cli.remote import call, rest
from waypost.naming.rest import path_of

Id = Annotated[int, typer.Argument(min=1, help="As `list` shows it.")]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--group", "--role", help="viewer, application, developer, operator or a group. Repeatable."
    ),
]

user = typer.Typer(help="Manage users.")
group = typer.Typer(help="Manage groups of users.")
grant = typer.Typer(help="Give and revoke rights on names.")
token = typer.Typer(help="Make and revoke API tokens.")


def _new_password() -> str:
    return output.ask_secret("New password", twice=True)


@user.command("list")
def list_users(as_json: Json = False) -> None:
    """List the users."""
    columns = ("username", "groups", "provider", "is_superuser", "is_active", "last_login")
    output.table(call("GET", "users"), as_json, *columns, empty="There are no users.")


@user.command("create")
def create_user(
    name: str,
    groups: Groups = None,
    password: Annotated[
        bool, typer.Option(help="Ask for a password. Without one, only tokens log in.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Create a user. The password is asked for, or read from standard input."""
    secret = {"password": _new_password()} if password else {}
    row = call("POST", "users", {"username": name, "groups": groups or [], **secret})
    output.report(row, as_json, f"Created user {row['username']}.")


@user.command("update")
def update_user(
    name: str,
    groups: Groups = None,
    no_groups: Annotated[bool, typer.Option("--no-groups", help="Leave every group.")] = False,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new one.")] = False,
    active: Annotated[bool | None, typer.Option("--active/--inactive")] = None,
    as_json: Json = False,
) -> None:
    """Replace a user's groups or password, or lock the user out."""
    body = {
        "groups": [] if no_groups else groups or None,
        "password": _new_password() if password else None,
        "is_active": active,
    }
    given = {key: value for key, value in body.items() if value is not None}
    output.report(call("PATCH", f"users/{path_of(name)}", given), as_json, f"Updated user {name}.")


@user.command("delete")
def delete_user(name: str) -> None:
    """Delete a user, with their grants and tokens."""
    call("DELETE", f"users/{path_of(name)}")
    print(f"Deleted user {name}.")


@group.command("list")
def list_groups(as_json: Json = False) -> None:
    """List the groups and their members."""
    output.table(
        call("GET", "groups"),
        as_json,
        "name",
        "members",
        "provider_groups",
        empty="There are no groups.",
    )


@group.command("create")
def create_group(name: str, as_json: Json = False) -> None:
    """Create a group with no rights."""
    output.report(call("POST", "groups", {"name": name}), as_json, f"Created group {name}.")


@group.command("map")
def map_group(
    name: str,
    provider_groups: Annotated[
        list[str] | None, typer.Argument(help="None removes them all.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say which groups of the identity provider have their members in this one."""
    row = call("PATCH", f"groups/{path_of(name)}", {"provider_groups": provider_groups or []})
    mapped = output.as_text(row["provider_groups"]) or "no group"
    output.report(row, as_json, f"Group {name} takes in {mapped} of the provider.")


@group.command("delete")
def delete_group(name: str) -> None:
    """Delete a group and its grants."""
    call("DELETE", f"groups/{path_of(name)}")
    print(f"Deleted group {name}.")


@grant.command("list")
def list_grants(as_json: Json = False) -> None:
    """List the grants."""
    columns = ("id", "user", "group", "pattern", "rights")
    output.table(call("GET", "grants"), as_json, *columns, empty="There are no grants.")


@grant.command("add")
def add_grant(
    pattern: Annotated[str, typer.Argument(help="Such as `orders.>` or `jms/*`, in quotes.")],
    user: Annotated[str | None, typer.Option(help="To this user.")] = None,
    group: Annotated[str | None, typer.Option(help="To this group.")] = None,
    right: Annotated[
        list[str] | None,
        typer.Option(
            help="lookup, send, consume, browse, repair, create or configure. Repeatable."
        ),
    ] = None,
    role: Annotated[str | None, typer.Option(help="All the rights of this role.")] = None,
    as_json: Json = False,
) -> None:
    """Give rights on the names that match a pattern."""
    rights = [word.strip() for words in right or () for word in words.split(",")]
    body = {"pattern": pattern, "user": user, "group": group, "rights": rights}
    row = call("POST", "grants", body | ({"role": role} if role else {}))
    what = f"{', '.join(row['rights'])} on {pattern} for {user or group}"
    output.report(row, as_json, f"Grant {row['id']}: {what}.")


@grant.command("revoke")
def revoke_grant(id: Id) -> None:
    """Revoke a grant. Open connections lose it too."""
    call("DELETE", f"grants/{id}")
    print(f"Revoked grant {id}.")


@token.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List your tokens, and those of the users whom you manage."""
    columns = ("id", "user", "label", "prefix", "created_at", "expires_at", "last_used_at")
    output.table(call("GET", "tokens"), as_json, *columns, empty="There are no tokens.")


@token.command("create")
def create_token(
    label: Annotated[str, typer.Argument(help="What it is for.")],
    user: Annotated[str | None, typer.Option(help="For this user instead of you.")] = None,
    expires: Annotated[str | None, typer.Option(metavar="SPAN", help="After such as 90d.")] = None,
    as_json: Json = False,
) -> None:
    """Make a token, and print it. It cannot be shown again."""
    given = {key: value for key, value in (("user", user), ("expires_in", expires)) if value}
    row = call("POST", "tokens", {"label": label, **given})
    output.report(row, as_json, row["token"])


@token.command("revoke")
def revoke_token(id: Id) -> None:
    """Revoke a token, and end the connections that use it."""
    call("DELETE", f"tokens/{id}")
    print(f"Revoked token {id}.")


def password() -> None:
    """Change your own password. The new one is asked for, or read from standard input."""
    old = rest().access.password or output.ask_secret("Present password")
    call("POST", "password", {"old_password": old, "password": _new_password()})
    print("Changed your password.")


def whoami(as_json: Json = False) -> None:
    """Show who you are logged in as, and your rights."""
    output.record(call("GET", "whoami"), as_json)


def audit(
    kind: Annotated[str | None, typer.Option(help="Such as queue, name or user.")] = None,
    name: Annotated[str | None, typer.Option(help="Only acts on this object.")] = None,
    actor: Annotated[str | None, typer.Option(help="Only this user's acts.")] = None,
    text: Annotated[
        str | None, typer.Option(help="Words from any of those, or the action.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="From this day, in UTC.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Through this day.")
    ] = None,
    limit: int = 100,
    before: Annotated[int | None, typer.Option(help="Only entries with a lower id.")] = None,
    as_json: Json = False,
) -> None:
    """Show administrative acts, newest first."""
    rows = call(
        "GET",
        "audit",
        kind=kind,
        name=name,
        actor=actor,
        text=text,
        since=since,
        until=until,
        limit=limit,
        before=before,
    )
    columns = ("id", "at", "actor", "action", "kind", "name", "detail")
    output.table(rows, as_json, *columns, empty="Nothing matches.")
