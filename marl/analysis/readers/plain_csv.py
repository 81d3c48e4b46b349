"""A free table of steps and values: one run, a column per run, or rows that name their run.

What the columns do not say comes from the path, as in TASK/ALG_seed3.csv or
TASK/ALG/seed_3/progress.csv. Files in one folder are seeds if their names differ only in a seed, a
date or an id. Win rates are percentages if they have a %, or if most exceed 1.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl.analysis.metrics import MAIN, UNNAMED, key_of, meaning, name_metrics
from marl.analysis.readers.columns import BY_COLUMNS, LOG_CALLS, SUMMARY, Columns
from marl.analysis.readers.places import ALGORITHM, has_algorithm, method_and_seed, place_of_file
from marl.analysis.readers.series import named, percent_divisor
from marl.analysis.readers.spreadsheet import Sheet
from marl.analysis.readers.values import names_a_run, seed_of
from marl.analysis.runs import UNKNOWN_UNIT, Request, Run, Skipped
from marl.common.errors import UserError


class _Values(NamedTuple):
    """A column of values, and what its title says."""

    title: str
    metric: str = UNNAMED
    alg: str = ""
    seed: str = ""


def read_table(path: Path, sheet: Sheet, request: Request) -> list[Run | Skipped]:
    table = _Table(path, Columns(sheet, request), request)
    reason = "It has only rows such as mean or std, which are no seeds."
    return [*table.read(), *(Skipped(f"{path}#{alg}", reason) for alg in table.columns.summaries)]


class _Table:
    def __init__(self, path: Path, columns: Columns, request: Request) -> None:
        self.path, self.columns, self.request = path, columns, request
        self.sheet, self.place = columns.sheet, place_of_file(path)
        self.x = self.sheet.numbers(columns.x)
        self.clock = self.sheet.numbers(columns.clock) if columns.clock else None
        if self.clock is not None and np.fmin.reduce(self.clock) > 1e9:  # counted from 1970
            self.clock = self.clock - np.fmin.reduce(self.clock)
        self.runs: dict[tuple[str, ...], Run] = {}
        self._divisors: dict[tuple[str, str], int] = {}

    def read(self) -> list[Run]:
        columns = self.columns
        values = list(_read_titles(columns.values, BY_COLUMNS in self.request.group_by))
        if not values:
            raise UserError("It needs a column of steps and a column of values.")
        tags = columns.roles.get("metric")
        tagged = name_metrics(columns.coded(tags)[0]) if tags else {}
        has_main = any(column.metric in (*MAIN, UNNAMED) for column in values)
        for column in values:
            try:
                for rows in columns.grouping.runs:
                    tag = columns.cell(tags, rows[0]) if column.metric == UNNAMED else ""
                    self._add(column._replace(metric=tagged.get(tag, column.metric)), tag, rows)
            except UserError:
                # A fault in a figure that nobody asked for must not cost the result.
                if columns.is_wanted(column.title) or column.alg or column.seed or not has_main:
                    raise
        return list(self.runs.values())

    def _add(self, column: _Values, tag: str, rows: np.ndarray) -> None:
        run, y = self._run(column, rows[0]), self.sheet.numbers(column.title)
        rows = self._in_order(rows[~np.isnan(y[rows])], y)
        metric, values = named(column.metric, run, self.request), y[rows]
        if metric.endswith("win_rate"):
            values = values / self._divisor(column.title, tag, run)
            if 1 + 1e-6 < values[np.isfinite(values)].max(initial=0) <= 100:
                raise UserError(
                    f"{column.title!r} lies outside 0 to 1. If it holds percentages, say so in "
                    f"its title: '{column.title} (%)'."
                )
        run.add(metric, self.x[rows], values, None if self.clock is None else self.clock[rows])

    def _divisor(self, title: str, tag: str, run: Run) -> int:
        """Decided for the whole column, since one seed may never win more than 1%."""
        if (title, tag) not in self._divisors:
            rates = self.sheet.numbers(title)
            if tag:
                names, codes = self.columns.coded(self.columns.roles["metric"])
                rates = rates[codes == names.index(tag)]
            signed = "%" in "".join(self.sheet.columns[title])  # and so divided already
            self._divisors[title, tag] = 1 if signed else percent_divisor(tag or title, rates, run)
        return self._divisors[title, tag]

    def _in_order(self, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Sort a curve's rows by x, unless they are those of several runs."""
        x, lines = self.x, self.sheet.lines
        if len(gaps := rows[np.isnan(x[rows])]):
            other = f" To draw against calls of log, give --x-column {LOG_CALLS}."
            raise UserError(
                f"Line {lines[gaps[0]]} has no value for {self.columns.x!r}."
                + other * (LOG_CALLS in self.sheet.columns)
            )
        advice = "If they are different runs, add a column 'seed' or name one with --group-by."
        ordered = rows[np.argsort(x[rows], kind="stable")]
        before, after = ordered[:-1], ordered[1:]
        for index in np.flatnonzero((x[before] == x[after]) & (y[before] != y[after]))[:1]:
            raise UserError(
                f"Lines {lines[before[index]]} and {lines[after[index]]} give different values at "
                f"{x[after[index]]:g}. {advice}"
            )
        starts = rows[1:][x[rows[1:]] < x[rows[:-1]]]
        if 0 < len(starts) < len(rows) / 3 and x[rows[0]] < x[rows[1]] > x[starts].max():
            raise UserError(f"{self.columns.x!r} starts again on line {lines[starts[0]]}. {advice}")
        return ordered

    def _run(self, column: _Values, row: int) -> Run:
        """The run that a cell belongs to. What the table does not say comes from its path."""
        columns, place = self.columns, self.place
        env, alg, seed, name = (
            columns.cell(columns.roles.get(role), row) for role in ("env", "alg", "seed", "run")
        )
        settings = {columns.keys[title]: columns.cell(title, row) for title in columns.settings}
        alg, seed = " ".join(filter(None, [alg, column.alg])), column.seed or seed
        identity = (env, alg, seed, name, *settings.values())
        if identity not in self.runs:
            within = "/".join(filter(None, identity[:4]))
            if any(len(columns.coded(title)[0]) > 1 for title in columns.settings):
                within = "/".join(filter(None, identity))
            method, number = method_and_seed(name)
            if not alg and (has_algorithm(method) or number is not None):
                alg = method
            elif not alg and not names_a_run(method):
                settings["run"] = method  # nothing says that these are seeds
            if not (env and alg):  # the folder that would have named the task still matters
                above = {"folder": place.settings["folder"] / place.env} if env else {}
                settings = place.settings | above | settings
            unit = columns.unit
            self.runs[identity] = Run(
                path=f"{self.path}#{within}" if within else str(self.path),
                format="CSV",
                env=env or place.env,
                alg=alg or place.alg,
                seed=seed_of(seed) if seed else place.seed if number is None else number,
                unit=(self.request.unit or unit) if unit == UNKNOWN_UNIT else unit,
                settings={key: value for key, value in settings.items() if value != ""},
            )
        return self.runs[identity]


def _read_titles(titles: list[str], by_columns: bool) -> Iterator[_Values]:
    """Columns are metrics, unless their titles name seeds or algorithms."""
    split = [_split_title(title) for title in titles]
    plain = [column for column in split if not column.alg and not column.seed]
    methods = by_columns or (
        any(ALGORITHM.fullmatch(column.alg) or (column.alg and column.seed) for column in split)
        and not any(column.metric in MAIN for column in plain)
    )
    if not methods and not any(column.seed for column in split):
        yield from (_Values(title, name) for title, name in name_metrics(titles).items())
        return
    for column in split:
        if column.seed or (methods and not _is_spread(column.alg)):
            yield column._replace(alg=column.alg or column.title * (not column.seed))


def _split_title(title: str) -> _Values:
    """Take apart "seed_3", "win_rate_seed3", "QMIX" or "qmix_seed3" or "QMIX win rate"."""
    if names_a_run(key_of(title)):
        return _Values(title, seed=key_of(title))
    match = re.fullmatch(r"(.+?)[-_ ]+((?:seed|run)[-_ =]?\d+)", title[:200], re.IGNORECASE)
    name, seed = (match[1], key_of(match[2])) if match else (title, "")
    if metric := meaning(name):
        return _Values(title, metric, seed=seed)
    for gap in re.finditer(r"[-_/ ]+", name[:200]):
        before, after = name[: gap.start()], name[gap.end() :]
        if metric := meaning(after):
            return _Values(title, metric, before, seed)
        if metric := meaning(before):
            return _Values(title, metric, after, seed)
    return _Values(title, UNNAMED, re.sub(r"(?i)[-_ ](mean|median)$", "", name), seed)


def _is_spread(name: str) -> bool:
    """Whether a column such as "qmix_std" describes another."""
    last = key_of(name).rpartition("_")[2]
    return bool(SUMMARY.fullmatch(last)) and key_of(name) not in ("sum", "max", "min")
