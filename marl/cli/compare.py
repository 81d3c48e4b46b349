"""`marl compare`."""

import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli.common import JsonOption, print_json, stdout_reserved
from marl.common.errors import UserError

if TYPE_CHECKING:
    from marl.analysis.comparison import Comparison

DEFAULT_FIGURE = Path("comparison.png")


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Folders or files.")],
    metric: Annotated[
        str | None,
        typer.Option(help="win_rate, return or anything logged. [default: win_rate, else return]"),
    ] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            help="A figure (.png, .pdf, .svg), table (.csv, .md, .tex), report (.html) or "
            f"marl-eval .json. Repeatable. [default: {DEFAULT_FIGURE}, unless --json]"
        ),
    ] = None,
    x: Annotated[str, typer.Option("--x", help="steps, or seconds of wall-clock time.")] = "steps",
    statistic: Annotated[
        str, typer.Option(help="median with quartiles; mean or iqm with a bootstrap interval.")
    ] = "median",
    final: Annotated[
        str,
        typer.Option(
            metavar="last:K|fresh:N",
            help="A seed's score: its last K evaluations, or its final policy on N new episodes.",
        ),
    ] = "last:1",
    reference: Annotated[
        bool, typer.Option("--reference", help="Add the installed baselines of the same tasks.")
    ] = False,
    reference_algs: Annotated[
        str, typer.Option(metavar="A,B", help="Add the baselines of these algorithms, or all.")
    ] = "",
    aggregate: Annotated[
        str, typer.Option(help="Where a method lacks a task, keep all-methods or all-tasks.")
    ] = "all-methods",
    table: Annotated[
        str, typer.Option(help="In .tex and .md: paper (tasks by methods), or details as printed.")
    ] = "paper",
    plot: Annotated[
        str, typer.Option(help="The figure's panels: any of curves,aggregate,profile.")
    ] = "curves",
    columns: Annotated[
        int | None, typer.Option(help="Fit figures and .tex to 1 or 2 columns of a paper.")
    ] = None,
    highlight: Annotated[
        list[str] | None, typer.Option(metavar="METHOD", help="Set a method off. Repeatable.")
    ] = None,
    colour: Annotated[
        list[str] | None,
        typer.Option("--colour", "--color", metavar="METHOD=COLOUR", help="Repeatable."),
    ] = None,
    smooth: Annotated[
        str, typer.Option(metavar="N", help="Evaluations to average in the figure.")
    ] = "1",
    smooth_span: Annotated[
        str | None, typer.Option(metavar="STEPS", help="Or a span to average over, such as 200k.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Report how soon this is reached. [win rates: 0.9]")
    ] = None,
    until: Annotated[float | None, typer.Option(help="Ignore what lies beyond this x.")] = None,
    show_seeds: Annotated[
        bool, typer.Option("--show-seeds/--hide-seeds", help="Draw single seeds as thin lines.")
    ] = True,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Rename a task, algorithm or label. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Pool runs that differ in this setting. Repeatable."),
    ] = None,
    x_unit: Annotated[
        str | None, typer.Option(help="steps, iterations or episodes, for files that do not say.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(help="Distance between evaluations, for files without an x.")
    ] = None,
    x_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of CSV files that is x.")
    ] = None,
    group_by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A CSV column that tells methods apart, or 'columns' if each is one. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[LABEL=]VALUE",
            help="A horizontal line: a number, a file of `marl evaluate --json`, or a rule to "
            "play: py:FILE:FUNCTION, random or heuristic. Repeatable.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Draw and tabulate the runs under any folders, other libraries' included."""
    from marl.tools.compare import compare

    outputs = out or ([] if as_json else [DEFAULT_FIGURE])
    with stdout_reserved():
        comparison = compare(
            paths,
            metric=metric,
            out=outputs,
            x=x,
            statistic=statistic,
            final=final,
            reference=reference,
            reference_algs=reference_algs.replace(",", " ").split(),
            aggregate=aggregate,
            table=table,
            plot=plot.replace(",", " ").split(),
            columns=columns,
            highlight=highlight or (),
            colour=dict(_split(each, "--colour", "METHOD=COLOUR") for each in colour or []),
            smooth=smooth,
            smooth_span=smooth_span,
            threshold=threshold,
            until=until,
            show_seeds=show_seeds,
            rename=dict(_split(each, "--rename", "OLD=NEW") for each in rename or []),
            ignore=ignore or (),
            x_unit=x_unit,
            interval=interval,
            x_column=x_column,
            group_by=group_by or (),
            baseline=list(map(_playable, baseline or [])),
        )
    if as_json:
        print_json(comparison.to_dict())
    else:
        show(comparison, outputs)


def show(comparison: "Comparison", written: list[Path]) -> None:
    """Print the tables, then what was left out or may mislead, then the files written."""
    from rich.console import Console

    from marl.analysis.text import printable

    Console(width=None if sys.stdout.isatty() else 160).print(comparison)
    for path, reason in comparison.skipped:
        print(printable(f"Skipped {path}: {reason}"), file=sys.stderr)
    for warning in comparison.warnings:
        print(printable(f"Warning: {warning}"), file=sys.stderr)
    if written:
        print(printable(f"Wrote {', '.join(map(str, written))}"))


def _playable(text: str) -> Any:
    """Turn `[LABEL=]RULE` into a baseline that plays on each task. Leave anything else as it is."""
    if not (found := re.fullmatch(r"(?:(?!py:)(.+?)\s*=\s*)?(py:.+|random|heuristic)", text)):
        return text
    from marl.analysis.baselines import Baseline
    from marl.analysis.text import plugin_title
    from marl.tools.evaluate import evaluate_beside

    return Baseline(found[1] or plugin_title(found[2]), play=partial(evaluate_beside, found[2]))


def _split(text: str, option: str, form: str) -> tuple[str, str]:
    """Split at the first equals sign outside brackets, as labels hold some: "qmix (her=4)=HER"."""
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if character == "=" and depth == 0 and 0 < index < len(text) - 1:
            return text[:index], text[index + 1 :]
    raise UserError(f"{option} {text!r} must have the form {form}.")
