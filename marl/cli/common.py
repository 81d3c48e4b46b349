"""Options and output that several commands share."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer

from marl.common.errors import UserError

SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, or env.KEY=VALUE. Repeatable."),
]
AgentOption = Annotated[
    str | None,
    typer.Option(metavar="py:FILE:CLASS", help="Your agent's class. [default: the one it names]"),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and no more.")]


def split_assignment(assignment: str) -> tuple[str, str]:
    """Split the text of one `--set` into its key and its unparsed value."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set {assignment!r} must have the form KEY=VALUE.")
    return key.strip(), text


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    """Return {dotted key: value} for `--set` options, whose values are YAML."""
    from marl.common.files import parse_yaml

    pairs = map(split_assignment, assignments or [])
    return {key: parse_yaml(text, f"--set {key}") for key, text in pairs}


def parse_env_options(assignments: list[str] | None) -> dict[str, Any]:
    """Return the options for a command that takes `--set env.KEY=VALUE` only."""
    from marl.common.settings import nested

    settings = parse_settings(assignments)
    for key in settings:
        if not key.startswith("env."):
            raise UserError(f"This command takes only environment options: --set env.{key}=...")
    return nested(settings).get("env", {})


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send whatever outside packages print to stderr, keeping stdout for the result."""
    with redirect_stdout(sys.stderr):
        yield


def print_json(content: Any) -> None:
    print(json.dumps(content, allow_nan=False))
