"""Score tables with a row for each task and method, and their forms as text."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.table import Table as RichTable
from rich.text import Text
from tabulate import tabulate

from marl.analysis.grouping import Panel
from marl.analysis.options import Options
from marl.analysis.runs import split
from marl.analysis.scores import BASELINE, COLUMNS, AcrossTasks
from marl.analysis.statistics import STATISTICS, Estimate
from marl.analysis.text import X_TITLES, count, metric_title, printable

Row = dict[str, Any]
MADE_BY = ["Preset", "Agent"]


@dataclass
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """The first so many columns are names. The others are figures, aligned right."""
    notes: list[str] = field(default_factory=list)
    bold: set[tuple[int, int]] = field(default_factory=set)
    """The rows and columns of the cells whose first figure is."""
    highlighted: list[int] = field(default_factory=list)
    """Columns."""
    has_total: bool = False
    """Whether the last row sums up the others."""

    def __post_init__(self) -> None:
        self.caption = printable(self.caption)
        self.notes = list(map(printable, self.notes))
        self.header = list(map(printable, self.header))
        self.rows = [list(map(printable, row)) for row in self.rows]

    @property
    def width(self) -> int:
        """In a terminal."""
        columns = zip(self.header, *self.rows, strict=True)
        return sum(max(map(len, cells)) + 2 for cells in columns)

    @property
    def alignment(self) -> list[str]:
        return ["left"] * self.text_columns + ["right"] * (len(self.header) - self.text_columns)


def build_tables(
    scores: list[tuple[Panel, list[Row]]], summaries: list[AcrossTasks], options: Options
) -> list[Table]:
    kinds = split(scores, lambda entry: (entry[0].measure, entry[0].unit))
    tables = [
        _score_table(measure, [rows for _, rows in some], options)
        for (measure, _), some in kinds.items()
    ]
    rows = [row for _, some in scores for row in some]
    return tables + [
        table for summary in summaries for table in _summary_tables(summary, rows, options)
    ]


def with_interval(estimate: Estimate, decimals: int = 2) -> str:
    value, low, high = estimate
    if low is None or high is None:
        return f"{value:.{decimals}f}"
    return f"{value:.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]"


def _score_table(measure: str, tasks: list[list[Row]], options: Options) -> Table:
    scores = [row for rows in tasks for row in rows]
    first = scores[0]
    centre, interval = STATISTICS[first["statistic"]]
    unit = X_TITLES[first["x_unit"]].lower()
    caption = (
        f"{measure} {options.final.title}: {centre} [{interval}] over seeds. Budgets are in {unit}."
    )
    made_by = _made_by(scores)
    header = ["Task", "Method", *made_by, "Seeds", "Final", "Budget"]
    if first["threshold"] is not None:
        header.append(f"To {first['threshold']:g}")
        caption += (
            f" The last column is the median budget to first reach {first['threshold']:g}, "
            "and how many seeds did."
        )
    notes = [
        f"For {', '.join(_named(row) for row in some)}: {note}."
        for note, some in split(scores, lambda row: row["note"]).items()
        if note
    ]
    cells = []
    for rows in tasks:
        decimals = decimals_for(rows)
        for row in rows:
            names = [row[title.lower()] or "-" for title in made_by]
            cells.append([row["env"], row["label"], *names, *_figures(row, decimals)])
    return Table(caption, header, cells, 2 + len(made_by), notes)


def _named(row: Row) -> str:
    return f"{row['label']} on {row['env']}"


def decimals_for(rows: list[Row]) -> int:
    """Enough for three figures of one task's largest score."""
    largest = max(abs(row["final"] or 0) for row in rows)
    digits = min(max(2 - math.floor(math.log10(largest or 1)), 1), 8)
    return 2 if rows[0]["metric"].endswith("win_rate") else digits


def budget_of(rows: list[Row]) -> str:
    """How far the seeds of these rows trained."""
    ends = [row[key] for row in rows if row["seeds"] for key in ("shortest", "longest")]
    if not ends:
        return "-"
    return count(min(ends)) + (f" to {count(max(ends))}" if min(ends) < 0.98 * max(ends) else "")


def _made_by(rows: list[Row]) -> list[str]:
    """Other programs' files do not say."""
    return MADE_BY if any(row["agent"] for row in rows) else []


def _figures(row: Row, decimals: int) -> list[str]:
    seeds, final, budget, time = str(row["seeds"]), "-", budget_of([row]), "-"
    if row["seeds_left_out"]:
        seeds += f" of {row['seeds'] + row['seeds_left_out']}"
    if row["final"] is not None:
        final = with_interval(Estimate(row["final"], row["low"], row["high"]), decimals)
    if row["seeds"]:
        time = "-" if row["to_threshold"] is None else count(row["to_threshold"])
        time += f" ({row['seeds_reaching']}/{row['seeds']})"
    figures = ["-" if row["statistic"] == BASELINE else seeds, final, budget]
    return figures if row["threshold"] is None else [*figures, time]


def _origin(label: str, summary: AcrossTasks, scores: list[Row]) -> Row:
    """What the rows of one method on the summary's tasks say of how it was made."""
    rows = [row for row in scores if row["label"] == label and row["env"] in summary.tasks]
    texts = {
        key: " / ".join(dict.fromkeys(row[key] for row in rows if row[key])) or None
        for key in ("preset", "agent", "note", "final_from")
    }
    return texts | {"seeds_left_out": sum(row["seeds_left_out"] for row in rows)}


def _summary_tables(summary: AcrossTasks, scores: list[Row], options: Options) -> Iterator[Table]:
    interval = "[95% stratified bootstrap interval]"
    caption = f"{metric_title(summary.metric)} across tasks: interquartile mean {interval}."
    notes = [f"Tasks: {summary.scope}.", *summary.omissions(options.aggregate)]
    origins = {label: _origin(label, summary, scores) for label in summary.iqm}
    if lost := sum(origin["seeds_left_out"] for origin in origins.values()):
        notes.append(f"Seeds that failed or did not finish are left out: {lost}.")
    made_by = _made_by(list(origins.values()))
    rows = [
        [label, *(origins[label][title.lower()] or "-" for title in made_by), with_interval(value)]
        for label, value in summary.iqm.items()
    ]
    header = ["Method", *made_by, "Interquartile mean"]
    yield Table(caption, header, rows, 1 + len(made_by), notes)
    if summary.improvement:
        yield Table(
            f"Probability that a seed of A ends above a seed of B on those tasks {interval}.",
            ["A", "B", "Probability"],
            [[*pair, with_interval(value)] for pair, value in summary.improvement.items()],
            text_columns=2,
        )


def narrowed(table: Table) -> Table:
    """Without the presets and agents, which are then left to a note under the tables."""
    kept = [index for index, title in enumerate(table.header) if title not in MADE_BY]
    header, *rows = ([row[index] for index in kept] for row in (table.header, *table.rows))
    names = table.text_columns - len(table.header) + len(kept)
    return Table(table.caption, header, rows, names, table.notes)


def for_terminal(table: Table, width: int) -> RichTable:
    table = narrowed(table) if table.width > width else table
    shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title, side in zip(table.header, table.alignment, strict=True):
        if side == "left":
            shown.add_column(Text(title), overflow="fold")
        else:
            shown.add_column(Text(title), justify="right", no_wrap=True)
    for row in table.rows:
        shown.add_row(*map(Text, row))
    return shown


def as_markdown(tables: list[Table]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_$|<>&~#]|\](?=[(\[]))", r"\\\1", text)

    parts = []
    for table in tables:
        header, *rows = (list(map(escaped, row)) for row in (table.header, *table.rows))
        for row, column in table.bold:
            rows[row][column] = re.sub(r"\S+", r"**\g<0>**", rows[row][column], count=1)
        for column in table.highlighted:
            header[column] = f"***{header[column].strip()}***"
        grid = tabulate(rows, header, "pipe", disable_numparse=True, colalign=table.alignment)
        parts += [escaped(table.caption), grid, escaped(" ".join(table.notes))]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_csv(scores: list[Row], summaries: list[AcrossTasks]) -> str:
    """Unrounded figures. Rows across tasks follow those of single tasks."""
    rows = list(scores)
    for summary in summaries:
        shared = {
            "env": " + ".join(summary.tasks),
            "metric": "normalised " * summary.normalised + summary.metric,
            "interval": "95% stratified bootstrap interval",
        }
        entries = [(label, "iqm", value) for label, value in summary.iqm.items()]
        entries += [(a, f"P(above {b})", value) for (a, b), value in summary.improvement.items()]
        for label, statistic, (final, low, high) in entries:
            figures = {"final": final, "low": low, "high": high}
            origin = _origin(label, summary, scores)
            rows.append(shared | {"label": label, "statistic": statistic} | figures | origin)
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return buffer.getvalue()


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
