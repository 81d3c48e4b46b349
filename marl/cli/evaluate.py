"""`marl evaluate`."""

import itertools
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from marl.cli.common import (
    AgentOption,
    JsonOption,
    parse_env_options,
    print_json,
    split_assignment,
    stdout_reserved,
)
from marl.cli.sweep import parse_axes
from marl.common.errors import UserError

if TYPE_CHECKING:
    from marl.tools.evaluate import Difference, Evaluation

MAX_ROWS = 1000


def command(
    policy: Annotated[
        str,
        Argument(
            help="A run folder or a folder of them, a policy file, a PyMARL agent.th, a rule "
            "py:FILE:FUNCTION, random or heuristic."
        ),
    ],
    against: Annotated[
        str | None, Argument(help="A second one, which plays the same episodes.")
    ] = None,
    env: Annotated[str | None, Option(help="Where to play. [default: where it trained]")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="env.KEY=V1,V2", help="An option, or a row for each. Repeatable."),
    ] = None,
    episodes: Annotated[int, Option(help="How many to play.")] = 100,
    seed: Annotated[int, Option(help="Determines the episodes.")] = 0,
    agent: AgentOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play a policy or a rule greedily on fresh episodes."""
    fixed, rows = _parse_rows(assignments or [])
    with stdout_reserved():
        from marl.common.credentials import masked_settings
        from marl.tools.evaluate import evaluate, runs_under

        def play(one: str) -> list["Evaluation"]:
            shared: dict[str, Any] = {"episodes": episodes, "seed": seed, "agent": agent}
            return [
                evaluate(one, env, against=against, settings={"env": fixed, **row}, **shared)
                for row in rows
            ]

        runs = runs_under(policy)
        results, skipped = _play_each(runs, play) if runs else (play(policy), {})
    shown = list(map(masked_settings, rows)) * (len(results) // len(rows))
    entries = [{"options": row} | asdict(each) for row, each in zip(shown, results, strict=True)]
    if runs and as_json:
        reasons = [{"path": path, "reason": reason} for path, reason in skipped.items()]
        print_json({"runs": entries, "skipped": reasons})
    elif runs:
        _show_runs(shown, results, skipped)
    elif as_json:
        print_json(asdict(results[0]) if len(rows) == 1 else {"rows": entries})
    elif len(rows) == 1:
        print(_report(results[0]))
    else:
        print("\n".join([*_heading(results[0], shown[0]), _table(shown, results)]))


def _play_each(
    runs: list[Path], play: Callable[[str], list["Evaluation"]]
) -> tuple[list["Evaluation"], dict[str, str]]:
    """Return the results, and why each of the other runs could not be played."""
    from marl.analysis.text import printable

    results, skipped = [], {}
    for run in map(str, runs):
        try:
            results += play(run)
        except UserError as error:
            skipped[run] = str(error)
    if not results:
        reasons = {reason: printable(f"  {run}: {reason}") for run, reason in skipped.items()}
        raise UserError("\n".join(["No run could be played.", *list(reasons.values())[:5]]))
    return results, skipped


def _show_runs(
    rows: list[dict[str, Any]], results: list["Evaluation"], skipped: dict[str, str]
) -> None:
    from marl.analysis.text import described, option_details, printable, with_origin

    named = []
    for row, result in zip(rows, results, strict=True):
        changed = {key: value for key, value in result.changed.items() if key not in row}
        task = described(result.env, option_details(changed))
        task = with_origin(task, result.env.partition(":")[0])
        names = {"run": result.policy, "task": task, "step": f"{result.steps:,}"}
        names["step"] += " updates" * (result.unit == "updates")
        named.append({key: printable(name) for key, name in names.items()} | row)
    first = results[0]
    sides = f" (A) and {first.against.policy} (B)" if first.against else ""
    print(f"Each run's best policy{sides}, {len(first.returns)} episodes, 95% intervals")
    print(_table(named, results))
    for run, reason in skipped.items():
        print(printable(f"Skipped {run}: {reason}"), file=sys.stderr)


def _parse_rows(assignments: list[str]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the options with one value, and each combination of the others' values."""
    parse_env_options([f"{split_assignment(each)[0]}=0" for each in assignments])
    # The commas in env.team join the names of one team.
    listed = [a for a in assignments if "," in a and split_assignment(a)[0] != "env.team"]
    axes = parse_axes(listed)
    if not 0 < (count := math.prod(map(len, axes.values()))) <= MAX_ROWS:
        raise UserError(f"These options make {count:,} rows, and there may be 1 to {MAX_ROWS:,}.")
    rows = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    return parse_env_options([each for each in assignments if each not in listed]), rows


def _report(result: "Evaluation") -> str:
    """A line for each figure, and with two policies a column for each and for the difference."""
    sides = [result, result.against] if result.against else [result]
    columns = [_figures(side) for side in sides]
    columns += [_scores(result.difference, "+")] if result.difference else []
    names = dict.fromkeys(name for column in columns for name in column)
    lines = [[name, *(column.get(name, "") for column in columns)] for name in names]
    heads = ["", "A", "B", "A - B"] if result.against else []
    return "\n".join([*_heading(result, {}), _aligned(lines, heads)])


def _table(rows: list[dict[str, Any]], results: list["Evaluation"]) -> str:
    lines = []
    for row, result in zip(rows, results, strict=True):
        cells = {key: str(value) for key, value in row.items()}
        if result.against and result.difference:
            sides = {"A": _scores(result), "B": _scores(result.against)}
            sides["A - B"] = _scores(result.difference, "+")
            cells |= {f"{k}, {side}": each[k] for k in sides["A"] for side, each in sides.items()}
        else:
            cells |= _figures(result)
        lines.append(cells)
    heads = list(dict.fromkeys(name for line in lines for name in line))
    return _aligned([[line.get(name, "") for name in heads] for line in lines], heads)


def _heading(result: "Evaluation", varied: Mapping[str, Any]) -> list[str]:
    from marl.envs import describe_env

    def listed(options: Mapping[str, Any]) -> str:
        return ", ".join(f"{key}={value!s:.60}" for key, value in options.items()) or "the defaults"

    def named(side: "Evaluation") -> str:
        notes = [] if side.steps is None else [f"{side.unit[:-1]} {side.steps:,}"]
        if side.trained_with is not None and (varied or side.trained_with != side.changed):
            notes.append(f"trained with {listed(side.trained_with)}")
        return f"{side.policy} ({', '.join(notes)})" if notes else side.policy

    changed = {key: value for key, value in result.changed.items() if key not in varied}
    where = describe_env(result.env) + (f" with {listed(changed)}" if changed else "")
    where += f", {len(result.returns)} episodes, 95% intervals"
    if result.against:
        return [f"A: {named(result)}", f"B: {named(result.against)}", f"Both on {where}"]
    return [f"{named(result)} on {where}"]


def _scores(result: "Evaluation | Difference", sign: str = "") -> dict[str, str]:
    def shown(value: float, interval: tuple[float, float] | None, form: str) -> str:
        ends = f" [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else ""
        return f"{value:{form}}{ends}"

    scores = {}
    if result.win_rate is not None:
        scores["win rate"] = shown(result.win_rate, result.win_rate_interval, f"{sign}.1%")
    form = ".3g" if 0 < abs(result.mean_return) < 0.1 else ".3f"
    return scores | {"mean return": shown(result.mean_return, result.return_interval, sign + form)}


def _figures(result: "Evaluation") -> dict[str, str]:
    means = {"length": result.mean_length, **result.stats}
    lines = {f"mean {name.replace('_', ' ')}": f"{value:.3f}" for name, value in means.items()}
    crashes = {"crashed and replayed": str(result.discarded)} if result.discarded else {}
    return _scores(result) | lines | crashes


def _aligned(lines: list[list[str]], heads: list[str]) -> str:
    from tabulate import tabulate

    table = tabulate(lines, heads, tablefmt="plain", disable_numparse=True)
    return "\n".join(f"  {line}" for line in table.splitlines())
