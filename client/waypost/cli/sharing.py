"""`waypost team` and `waypost policy`."""

from typing import Annotated

import typer

from waypost.cli import output
from waypost.cli.objects import Settings, Unset, body_of
from waypost.cli.output import Json, Yes
from waypost.cli.remote import call
from waypost.errors import IllegalArgument, NameNotFound
from waypost.naming.rest import path_of

Owns = Annotated[
    list[str] | None,
    typer.Option(metavar="PATTERN", help="Such as `billing.>` or `jms/billing/>`. Repeatable."),
]
User = Annotated[str | None, typer.Option(help="A person who is a user already.")]
Group = Annotated[str | None, typer.Option(help="Everyone in this group.")]
Application = Annotated[str | None, typer.Option(help="A program's user, which the team manages.")]
Pattern = Annotated[str, typer.Argument(help="Such as `billing.>`, in quotes.")]

team = typer.Typer(help="Manage teams: what they own, their quotas and their members.")
policy = typer.Typer(help="Give settings to every destination that matches a pattern.")


@team.command("list")
def list_teams(as_json: Json = False) -> None:
    """List the teams that you may see."""
    columns = ("name", "owns", "max_bytes", "max_destinations", "max_connections")
    output.table(call("GET", "teams"), as_json, *columns, empty="There are no teams.")


@team.command("create")
def create_team(
    name: str, owns: Owns = None, settings: Settings = None, as_json: Json = False
) -> None:
    """Create a team. Its quotas are max_bytes, max_destinations and max_connections."""
    row = call("POST", "teams", {"owns": owns or [], **body_of(settings), "name": name})
    output.report(row, as_json, f"Created team {row['name']}.")


@team.command("show")
def show_team(name: str, as_json: Json = False) -> None:
    """Show a team, its members, and how much of each quota it uses."""
    path = f"teams/{path_of(name)}"
    output.record(call("GET", path) | {"uses": call("GET", f"{path}/usage")}, as_json)


@team.command("update")
def update_team(
    name: str, owns: Owns = None, settings: Settings = None, as_json: Json = False
) -> None:
    """Change its quotas, or replace its patterns."""
    body = body_of(settings) | ({"owns": owns} if owns else {})
    output.report(call("PATCH", f"teams/{path_of(name)}", body), as_json, f"Updated team {name}.")


@team.command("delete")
def delete_team(name: str, yes: Yes = False) -> None:
    """Delete a team and its applications. Its destinations and their messages stay."""
    path = f"teams/{path_of(name)}"
    if applications := call("GET", path)["applications"]:
        output.confirm(f"Delete its applications too: {', '.join(applications)}?", yes)
    call("DELETE", path)
    print(f"Deleted team {name}.")


def _member(name: str, **given: str | None) -> tuple[str, str]:
    """Its path, and what to call it."""
    chosen = [(kind, member) for kind, member in given.items() if member]
    if len(chosen) != 1:
        raise IllegalArgument("Give one of --user, --group and --application.")
    [(kind, member)] = chosen
    return f"teams/{path_of(name)}/{kind}s/{path_of(member)}", f"{kind} {member}"


@team.command("add")
def add_member(
    name: str,
    user: User = None,
    group: Group = None,
    application: Application = None,
    role: Annotated[
        str, typer.Option(help="viewer, application, developer or operator.")
    ] = "application",
) -> None:
    """Add a member, or change its role. An application that is new is created."""
    path, member = _member(name, user=user, group=group, application=application)
    call("PUT", path, {"role": role})
    print(f"The {member} has the role {role} in team {name}.")


@team.command("remove")
def remove_member(
    name: str, user: User = None, group: Group = None, application: Application = None
) -> None:
    """Remove a member. An application's user is deleted, with its tokens."""
    path, member = _member(name, user=user, group=group, application=application)
    call("DELETE", path)
    print(f"Removed the {member} from team {name}.")


@policy.command("list")
def list_policies(as_json: Json = False) -> None:
    """List the policies that may reach your destinations."""
    output.table(
        call("GET", "policies"), as_json, "name", "settings", empty="There are no policies."
    )


@policy.command("set")
def set_policy(
    pattern: Pattern, settings: Settings = None, unset: Unset = None, as_json: Json = False
) -> None:
    """Create a policy, or change some of its settings."""
    body = {"settings": body_of(settings, unset=unset)}
    try:
        row = call("PATCH", f"policies/{path_of(pattern)}", body)
    except NameNotFound:
        row = call("POST", "policies", body | {"name": pattern})
    output.report(row, as_json, f"Policy {pattern}: {output.as_text(row['settings'])}")


@policy.command("delete")
def delete_policy(pattern: Pattern) -> None:
    """Delete a policy. Its destinations go back to other policies, or to the defaults."""
    call("DELETE", f"policies/{path_of(pattern)}")
    print(f"Deleted policy {pattern}.")
