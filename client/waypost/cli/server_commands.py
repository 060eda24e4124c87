"""The commands that the server's package adds, and what to say where they cannot be had."""

import pkgutil
from importlib.metadata import entry_points

import typer

from waypost.errors import UnsupportedOperation

_NAMES = ("serve", "backup", "restore", "doctor", "validate", "move-store", "manage")
_NOT_INSTALLED = (
    "Only Waypost's client is installed here. Install the server's package, `waypost`, in place "
    "of `waypost-client`: in a checkout of Waypost, `pip uninstall waypost-client; pip install .`"
)


def add(app: typer.Typer, asked: str) -> bool:
    """Add only the command that is `asked` for and give True, or else add them all."""
    installed = {point.name: point.value for point in entry_points(group="waypost.commands")}
    names = dict.fromkeys([*installed, *_NAMES])
    for name in [asked] if asked in names else names:
        if name not in installed:
            _add_unavailable(app, name, _NOT_INSTALLED)
            continue
        try:
            command = pkgutil.resolve_name(installed[name])
        except (ImportError, AttributeError) as error:  # the client's commands must still work
            package = installed[name].partition(".")[0]
            reason = (
                f"Cannot load the server: {error}. If your application has a package named "
                f"`{package}`, take it off PYTHONPATH, or give the server its own environment."
            )
            _add_unavailable(app, name, reason)
        else:
            app.command(name)(command)
    return asked in names


def _add_unavailable(app: typer.Typer, name: str, reason: str) -> None:
    @app.command(name, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
    def command() -> None:
        """Needs the server. Run it to see what is missing."""
        raise UnsupportedOperation(reason)
