"""The entry point: one module per command, and the exit codes."""

import sys
from importlib import import_module

import typer

from marl.common.errors import RunError, UserError

COMMANDS = ("train", "evaluate", "compare", "sweep", "watch", "export", "inspect", "check", "list")

app = typer.Typer(
    help="Cooperative multi-agent reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in COMMANDS:
    app.command(_name)(import_module(f"marl.cli.{_name}").command)


def main() -> None:
    """Exit with 2 for a user's mistake and 1 for a run that failed, without a traceback."""
    try:
        app(prog_name="marl")
    except (UserError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
