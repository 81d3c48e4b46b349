"""Score tables for the terminal, Markdown, LaTeX and CSV. Names stay text in all of them."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.table import Table as RichTable
from rich.text import Text
from tabulate import LATEX_ESCAPE_RULES, tabulate

from marl.analysis.grouping import Panel
from marl.analysis.runs import split
from marl.analysis.scores import BASELINE, COLUMNS, AcrossTasks
from marl.analysis.statistics import STATISTICS, Estimate
from marl.analysis.text import X_TITLES, count, metric_title, printable, with_origin

Row = dict[str, Any]
MADE_BY = ["Preset", "Agent"]

_MORE_LATEX = str.maketrans(
    {character: "{" + character + "}" for character in "[]*"}  # \\ would take them as options
    | {"|": r"\textbar{}", "\u00b7": r"\textperiodcentered{}"}
)
"""What tabulate leaves unescaped, and does not use itself."""


@dataclass
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """The first so many columns are names. The others are figures, aligned right."""

    def __post_init__(self) -> None:
        self.caption = printable(self.caption)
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
    scores: list[tuple[Panel, list[Row]]], summaries: list[AcrossTasks]
) -> list[Table]:
    kinds = split(scores, lambda entry: (entry[0].measure, entry[0].unit))
    tables = [
        _score_table(measure, [rows for _, rows in some]) for (measure, _), some in kinds.items()
    ]
    rows = [row for _, some in scores for row in some]
    return tables + [table for summary in summaries for table in _summary_tables(summary, rows)]


def _with_interval(estimate: Estimate, decimals: int = 2) -> str:
    value, low, high = estimate
    if low is None or high is None:
        return f"{value:.{decimals}f}"
    return f"{value:.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]"


def _score_table(measure: str, tasks: list[list[Row]]) -> Table:
    scores = [row for rows in tasks for row in rows]
    first = scores[0]
    centre, interval = STATISTICS[first["statistic"]]
    unit = X_TITLES[first["x_unit"]].lower()
    caption = (
        f"{measure} at each seed's last evaluation: {centre} [{interval}] over seeds. "
        f"Budgets are in {unit}."
    )
    made_by = _made_by(scores)
    header = ["Task", "Method", *made_by, "Seeds", "Final", "Budget"]
    if first["threshold"] is not None:
        header.append(f"To {first['threshold']:g}")
        caption += (
            f" The last column is the median budget to first reach {first['threshold']:g}, "
            "and how many seeds did."
        )
    for row in (row for row in scores if row["note"]):
        caption += f" For {row['label']} on {row['env']}, {row['note']}."
    cells = []
    for rows in tasks:
        largest = max(abs(row["final"] or 0) for row in rows)
        digits = min(max(2 - math.floor(math.log10(largest or 1)), 1), 8)
        decimals = 2 if first["metric"].endswith("win_rate") else digits
        for row in rows:
            names = [row[title.lower()] or "-" for title in made_by]
            cells.append([row["env"], row["label"], *names, *_figures(row, decimals)])
    return Table(caption, header, cells, text_columns=2 + len(made_by))


def _made_by(rows: list[Row]) -> list[str]:
    """Other programs' files do not say."""
    return MADE_BY if any(row["agent"] for row in rows) else []


def _figures(row: Row, decimals: int) -> list[str]:
    seeds, final, budget, time = str(row["seeds"]), "-", "-", "-"
    if row["seeds_left_out"]:
        seeds += f" of {row['seeds'] + row['seeds_left_out']}"
    if row["final"] is not None:
        final = _with_interval(Estimate(row["final"], row["low"], row["high"]), decimals)
    if row["seeds"]:
        budget = count(row["shortest"])
        if row["shortest"] < 0.98 * row["longest"]:
            budget += f" to {count(row['longest'])}"
        time = "-" if row["to_threshold"] is None else count(row["to_threshold"])
        time += f" ({row['seeds_reaching']}/{row['seeds']})"
    figures = ["-" if row["statistic"] == BASELINE else seeds, final, budget]
    return figures if row["threshold"] is None else [*figures, time]


def _origin(label: str, summary: AcrossTasks, scores: list[Row]) -> Row:
    """What the rows of one method on the summary's tasks say of how it was made."""
    rows = [row for row in scores if row["label"] == label and row["env"] in summary.tasks]
    texts = {
        key: " / ".join(dict.fromkeys(row[key] for row in rows if row[key])) or None
        for key in ("preset", "agent", "note")
    }
    return texts | {"seeds_left_out": sum(row["seeds_left_out"] for row in rows)}


def _summary_tables(summary: AcrossTasks, scores: list[Row]) -> Iterator[Table]:
    tasks = with_origin(", ".join(summary.tasks), summary.suite)
    scale = ", scaled from each task's worst run (0) to its best (1)" if summary.normalised else ""
    interval = "[95% stratified bootstrap interval]"
    caption = (
        f"{metric_title(summary.metric)} across {tasks}{scale}: interquartile mean {interval}."
    )
    if summary.left_out:
        caption += f" Not run on all of these, and so left out: {', '.join(summary.left_out)}."
    origins = {label: _origin(label, summary, scores) for label in summary.iqm}
    if lost := sum(origin["seeds_left_out"] for origin in origins.values()):
        caption += f" Seeds that failed or did not finish are left out: {lost}."
    made_by = _made_by(list(origins.values()))
    rows = [
        [label, *(origins[label][title.lower()] or "-" for title in made_by), _with_interval(value)]
        for label, value in summary.iqm.items()
    ]
    yield Table(caption, ["Method", *made_by, "Interquartile mean"], rows, 1 + len(made_by))
    if summary.improvement:
        yield Table(
            f"Probability that a seed of A ends above a seed of B on those tasks {interval}.",
            ["A", "B", "Probability"],
            [[*pair, _with_interval(value)] for pair, value in summary.improvement.items()],
            text_columns=2,
        )


def for_terminal(table: Table, width: int) -> RichTable:
    """Where the presets and agents would not fit, they are left to a note under the tables."""
    if table.width > width:
        kept = [index for index, title in enumerate(table.header) if title not in MADE_BY]
        header, *rows = ([row[index] for index in kept] for row in (table.header, *table.rows))
        table = Table(
            table.caption, header, rows, table.text_columns - len(table.header) + len(kept)
        )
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
        rows = [list(map(escaped, row)) for row in table.rows]
        parts.append(f"{escaped(table.caption)}\n\n{_grid(table, rows, 'pipe')}\n")
    return "\n".join(parts)


def as_latex(tables: list[Table]) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        caption = table.caption.translate(str.maketrans(LATEX_ESCAPE_RULES))
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [_grid(table, table.rows, "latex_booktabs"), r"\end{table}", ""]
    return "\n".join(lines).translate(_MORE_LATEX)


def _grid(table: Table, rows: list[list[str]], style: str) -> str:
    return tabulate(rows, table.header, style, disable_numparse=True, colalign=table.alignment)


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
