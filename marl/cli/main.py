"""The entry point: one module per command, and the exit codes."""

import errno
import os
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from marl.common.credentials import errors_redacted
from marl.common.errors import DISK_FULL, RunError, UserError, write_failure

COMMANDS = (
    *("train", "evaluate", "compare", "sweep", "watch", "record"),
    *("export", "inspect", "check", "list"),
)


class _Commands(TyperGroup):
    """Words the machine's failures, wherever in a command they arise."""

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except OSError as error:
            if error.errno in DISK_FULL or error.errno == errno.EROFS:
                raise write_failure(error, error.filename or "the output") from None
            if isinstance(error, PermissionError) and error.filename:
                raise UserError(f"Cannot use {error.filename}: {error.strerror}.") from None
            raise
        except MemoryError as error:
            raise RunError(f"Out of memory. {error}".strip()) from None
        except EOFError as error:  # which typer would take for Ctrl-D, and print "Aborted!"
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise RunError(f"{error!r} in {place.filename}, line {place.lineno}.") from None
        return result


app = typer.Typer(
    cls=_Commands,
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
        with errors_redacted():
            app(prog_name="marl")
    except (UserError, RunError) as error:
        with suppress(OSError):
            print(f"Error: {error}", file=sys.stderr)
        for stream in sys.stdout, sys.stderr:
            try:
                stream.flush()
            except OSError:  # or Python would try again as it exits, and change the exit code
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(2 if isinstance(error, UserError) else 1)
