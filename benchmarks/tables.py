"""A study's results as a Markdown table. A cell gives the median, and then every seed."""

import math
import statistics
from collections.abc import Callable
from itertools import groupby

from benchmarks.study import Case, Row, Study

TITLES = {
    "final": "Final policy",
    "best": "Best policy",
    "before": "Without retraining",
    "rise": "Last rise",
    "starcraft": "StarCraft II",
    "steps": "Steps",
    "cpu_seconds": "CPU seconds",
    "seconds": "Seconds",
    "steps_to_target": "Steps to target",
}
UNITS = {"steps": " steps", "cpu_seconds": " s", "seconds": " s"}


def table(request: str) -> str:
    """The table that the manual calls STUDY or STUDY.TABLE, with a row for each case.

    With " across methods" or " across tasks" after the name, each of those has a column.
    """
    name, _, across = request.partition(" across ")
    name, _, part = name.partition(".")
    study = Study(name)
    cases = [case for case in study.cases if case.table == part]
    columns = study.columns[part] if isinstance(study.columns, dict) else study.columns
    run = [case for case in cases if study.rows(case)]
    header, *lines = _across(study, run, columns, across) if across else _down(study, run, columns)
    if missing := [case for case in cases if case not in run]:
        lines.append(["Not run", _summary(missing), *[""] * (len(header) - 2)])
    lines = [header, ["---"] * len(header), *lines]
    return "".join("| " + " | ".join(line) + " |\n" for line in lines)


def _down(study: Study, cases: list[Case], columns: list[str]) -> list[list[str]]:
    notes = list(dict.fromkeys(title for case in cases for title in case.notes))
    lines = [["Task", "Method", *(TITLES.get(key, f"`{key}`") for key in columns), *notes]]
    for task, group in groupby(cases, _task):
        for place, case in enumerate(group):
            cells = [_cell(case, study.rows(case), key) for key in columns]
            texts = [str(case.notes.get(title, "")) for title in notes]
            lines.append(["" if place else task, _method(case), *cells, *texts])
    # A task or method that several rows all share is left to the text.
    shared = [i for i, name in enumerate((_task, _method)) if len(set(map(name, cases))) == 1]
    hidden = shared if len(shared) == 1 else []
    return [[cell for i, cell in enumerate(line) if i not in hidden] for line in lines]


def _across(study: Study, cases: list[Case], columns: list[str], across: str) -> list[list[str]]:
    """A cell has every seed for the first of `columns`, and the median alone for the others."""
    layouts = {"methods": ("Task", _task, _method), "tasks": ("Method", _method, _task)}
    corner, side, top = layouts[across]
    titles = list(dict.fromkeys(map(top, cases))) or [""]
    cells: dict[str, dict[str, str]] = {}
    for case in cases:
        first, *rest = (_cell(case, study.rows(case), key) for key in columns)
        medians = [
            text.partition(" (")[0] + UNITS.get(key, "")
            for key, text in zip(columns[1:], rest, strict=True)
            if text
        ]
        cells.setdefault(side(case), {})[top(case)] = "; ".join([first, *medians])
    lines = [[name, *(row.get(title, "") for title in titles)] for name, row in cells.items()]
    return [[corner, *titles], *lines]


def _summary(cases: list[Case]) -> str:
    """Name each case, joining the tasks that have the same methods."""
    methods: dict[str, list[str]] = {}
    for case in cases:
        methods.setdefault(_task(case), []).append(_method(case))
    tasks: dict[str, list[str]] = {}
    for task, names in methods.items():
        tasks.setdefault(" / ".join(names), []).append(task)
    return "; ".join(f"{names} on {', '.join(where)}" for names, where in tasks.items())


def _task(case: Case) -> str:
    return case.task or f"`{case.env}`"


def _method(case: Case) -> str:
    """With the preset and the agent that were asked for."""
    chosen = [f"`{case.settings[key]}`" for key in ("preset", "agent") if key in case.settings]
    return case.method or ", ".join([f"`{case.alg}`" if case.alg else str(case.play), *chosen])


def _cell(case: Case, rows: list[Row], key: str) -> str:
    if key == "starcraft":
        return ", ".join(f"{wins:.0%} at {_steps(x)}" for x, wins in case.starcraft.items())
    values = [row[key] for row in rows if key in row]
    if not values:
        return ""
    by_wins = rows[0]["final"]["win_rate"] is not None and "return" not in case.target
    if key in case.curves:
        return " → ".join(f"{statistics.median(x):.3g}" for x in zip(*values, strict=True))
    if key == "rise":
        rise = statistics.mean(values)
        return f"{round(100 * rise):+d}" if by_wins else f"{rise:+.2g}"
    form: Callable[[float], str] = _steps if key.startswith("steps") else _number
    if key in ("final", "best", "before"):
        values = [value["win_rate" if by_wins else "return"] for value in values]
        form = "{:.0%}".format if by_wins else _number
    values = [math.inf if value is None else value for value in values]
    texts = list(map(form, values))
    median = form(statistics.median(values))
    is_budget = key == "steps" and max(values) <= 1.03 * min(values)  # the last rollout overshoots
    if len(texts) == 1 or is_budget:
        return median
    each = ", ".join(texts) if len(set(texts)) > 1 else f"all {len(texts)}"
    return f"{median} ({each})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _steps(value: float) -> str:
    if math.isinf(value):
        return "never"
    if value < 1000:
        return f"{value:.0f}"
    return f"{value / 1e6:.1f}M" if value >= 999_500 else f"{value / 1e3:.3g}k"
