"""A table of steps and values: one run, a column per seed, or rows that name their run."""

import os
import re
from itertools import zip_longest
from pathlib import Path

import numpy as np

from marl.analysis.readers.spreadsheet import Row, is_missing, is_number, parse_columns, read_rows
from marl.analysis.readers.values import names_a_run, seed_of
from marl.analysis.runs import UNKNOWN_UNIT, Request, Run, metric_name
from marl.common.errors import UserError

_X_NAMES = {
    "steps": r"(total_|global_|env_|environment_|num_)?(time_?)?steps?|step_count|t_env|frames",
    "iterations": r"(train_|training_)?(iterations?|iter|itr|updates?|epochs?)",
    "episodes": r"episodes?",
    UNKNOWN_UNIT: r"x|t|evaluate_itr|(.*_)?(time)?steps?_(in_)?(k|m|millions?|thousands?|x?1.*)",
}
_ROLES = {
    "env": ("env", "environment", "task", "map", "map_name", "scenario"),
    "alg": ("label", "alg", "algo", "algorithm", "method"),
    "seed": ("seed",),
    "run": ("run", "run_id", "trial"),
    "metric": ("metric", "tag"),
}
_CLOCKS = ("seconds", "elapsed_time", "wall_time", "wall_clock")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|max|min)\W*", re.IGNORECASE)
_SEED_SUFFIX = re.compile(r"(.+?)[-_ ]+((?:seed|run)[-_ =]?\d+)", re.IGNORECASE)


def read_csv(path: Path, request: Request, named: bool) -> list[Run]:
    """Return the table's runs.

    Unless the user `named` the file, it is passed over if no column has a name such as "steps".
    An empty file that is named like a seed is never passed over.
    """
    rows, delimiter = read_rows(path)
    header, body = _split(rows)
    keys = [_key(title) for title in header]
    x_name, unit = _x_column(keys)
    if x_name is None and not named and (rows or not _SEED_SUFFIX.fullmatch(path.stem)):
        return []
    if not body:
        raise UserError("It holds no rows of steps and values.")
    titles, cells = _columns(header, keys, body)
    roles = {role: next((n for n in names if n in cells), "") for role, names in _ROLES.items()}
    free = [key for key in cells if not any(key in names for names in _ROLES.values())]
    numeric = [
        key for key in free if key == x_name or names_a_run(key) or _mostly_numbers(cells[key])
    ]
    unused = [key for key in free if key not in numeric and all(cells[key])]
    if len(numeric) < 2 or (x_name and x_name not in numeric):
        raise UserError("It needs a column of steps and a column of values.")
    x_name = x_name or numeric[0]
    lines = [row.line for row in body]
    columns = parse_columns({key: cells[key] for key in numeric}, lines, delimiter)
    x = columns.pop(x_name)
    if np.isnan(x).any():
        raise UserError(f"Line {lines[int(np.isnan(x).argmax())]} has no value for {x_name!r}.")
    clock = next((columns.pop(key) for key in _CLOCKS if key in columns), None)
    if clock is not None and "wall_time" in cells:
        clock = clock - np.fmin.reduce(clock)  # TensorBoard's exports count from 1970
    unit = request.unit or unit if unit == UNKNOWN_UNIT else unit

    with_percent_signs = {key for key in columns if any(c.endswith("%") for c in cells[key])}
    runs: dict[tuple[str, ...], Run] = {}
    for identity, members in _rows_by_run(cells, roles, lines).items():
        members.sort(key=lambda index: x[index])
        for key, column in columns.items():
            env, alg, seed, name, metric = identity
            if names_a_run(key):
                seed, key = key, "value"
            if (env, alg, seed, name) not in runs:
                runs[env, alg, seed, name] = _new_run(path, env, alg, seed, name, unit)
            run = runs[env, alg, seed, name]
            keep = [index for index in members if not np.isnan(column[index])]
            _refuse_clashes(x[keep], column[keep], [lines[index] for index in keep])
            title = titles.get(key, key)
            metric = metric_name(_key(metric) if metric and key == "value" else key)
            if metric == "value" and request.metric:
                metric = request.metric
                run.notes.append(f"Its unnamed values were taken as {metric}.")
            values = column[keep]
            if metric.endswith("win_rate"):
                stated = "%" in title or "percent" in title.lower()
                if key not in with_percent_signs and (stated or _looks_like_percentages(column)):
                    values = values / 100
                    run.notes += [] if stated else [f"Its {metric} was read as a percentage."]
            run.notes += [
                f"Rows that differ in {titles[other]!r} were joined in one curve. If they are "
                "separate ones, call that column 'run' or 'label', or remove some rows."
                for other in unused
                if 1 < len({cells[other][index] for index in keep}) <= len(keep) / 2
            ]
            run.add(metric, x[keep], values, None if clock is None else clock[keep])
    return list(runs.values())


def _looks_like_percentages(rates: np.ndarray) -> bool:
    """Most must exceed 1, so that one mistyped rate does not shrink all the others."""
    positive = rates[np.isfinite(rates) & (rates > 0)]
    return bool(2 * (positive > 1).sum() > len(positive))


def _key(title: str) -> str:
    """Turn "Win Rate (%)" or "winRate" into "win_rate"."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())
    return "_".join(word for word in words if word != "percent")


def _x_column(keys: list[str]) -> tuple[str | None, str]:
    for unit, pattern in _X_NAMES.items():
        for key in keys:
            if re.fullmatch(pattern, key):
                return key, unit
    return None, UNKNOWN_UNIT


def _split(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Separate the header and the data from titles above them and notes or totals below."""
    counts = [sum(map(is_number, row.cells)) for row in rows[:100]]
    first = next((index for index, count in enumerate(counts) if count >= 2), len(counts))
    above = [row.cells for row in rows[: first + 1]]
    # "steps,0,1" is a header despite its numbers, unless there is one as wide just above it.
    if 0 < first < len(above) and _heads(above[first - 1], above[first]):
        del above[first]
    headers = [i for i, cells in enumerate(above) if _x_column(list(map(_key, cells)))[0]]
    headers = [index for index in headers if sum(map(bool, above[index])) > 1]
    if headers:
        header, body = above[headers[-1]], rows[headers[-1] + 1 :]
    elif first == len(counts):
        return [], []
    elif first and sum(map(bool, above[first - 1])) > 1:
        header, body = above[first - 1], rows[first:]
    else:
        body = rows[first:]
        width = max(len(row.cells) for row in body)
        names = ["value"] if width == 2 else [f"column {n}" for n in range(2, width + 1)]
        header = ["column 1", *names]
    body = [row for row in body if row.cells != header]
    if body and not any(character.isdigit() for character in "".join(body[0].cells)):
        body = body[1:]  # a row of units
    while body and not any(map(is_number, body[-1].cells)):
        body.pop()
    return header, [
        row for row in body if not _SUMMARY.fullmatch(next(cell for cell in row.cells if cell))
    ]


def _heads(header: list[str], row: list[str]) -> bool:
    """Whether every cell of `row` has a title. The first may be pandas's unnamed index."""
    return all(title for title, cell in list(zip_longest(header, row))[1:] if cell)


def _columns(
    header: list[str], keys: list[str], body: list[Row]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return each named column's title and cells. An unnamed one is a row index, or empty."""
    for row in body:
        if any(row.cells[len(header) :]):
            raise UserError(
                f"Line {row.line} has more cells than the header. "
                "Put numbers that contain commas in quotes."
            )
    titles, cells = {}, {}
    for index, (title, key) in enumerate(zip(header, keys, strict=True)):
        if key in cells:
            raise UserError(f"Two columns are called {title!r}. Rename one.")
        if key and key not in ("index", "unnamed_0"):
            titles[key] = title
            cells[key] = [row.cells[index] if index < len(row.cells) else "" for row in body]
    return titles, cells


def _mostly_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)][:200]
    return 2 * sum(map(is_number, present)) >= len(present) > 0


def _rows_by_run(
    cells: dict[str, list[str]], roles: dict[str, str], lines: list[int]
) -> dict[tuple[str, ...], list[int]]:
    """Group row indices by (env, alg, seed, run, metric), each empty where no column gives it."""
    columns = []
    for role, name in roles.items():
        column = cells.get(name, [""] * len(lines))
        if any(column) and not all(column):
            raise UserError(f"Line {lines[column.index('')]} has no {name}. Fill in every row.")
        if role == "seed":
            column = [re.sub(r"^'?\+?0*(\d+)([.,]0*)?$", r"\1", cell) for cell in column]
        spellings: dict[str, str] = {}  # "QMIX" and "qmix." are slips for the first one seen
        columns.append([spellings.setdefault(c.casefold().rstrip("."), c) for c in column])
    members: dict[tuple[str, ...], list[int]] = {}
    for index, identity in enumerate(zip(*columns, strict=True)):
        members.setdefault(identity, []).append(index)
    return members


def _new_run(path: Path, env: str, alg: str, seed: str, name: str, unit: str) -> Run:
    """What the table does not say comes from `<task>/<algorithm>[_seed<N>].csv`."""
    place = Path(os.path.abspath(path))
    folder, stem, suffix = place.parent, place.stem, ""
    if match := _SEED_SUFFIX.fullmatch(stem):
        stem, suffix = match.groups()
    elif names_a_run(stem):
        folder, stem, suffix = folder.parent, folder.name, stem
    within = "/".join(part for part in (env, alg, seed, name) if part)
    return Run(
        path=f"{path}#{within}" if within else str(path),
        format="CSV",
        env=env or folder.name,
        alg=alg or stem,
        seed=seed_of(seed or (suffix if suffix.lower().startswith("seed") else "")),
        unit=unit,
        settings={} if env and alg else {"folder": folder if env else folder.parent},
    )


def _refuse_clashes(x: np.ndarray, y: np.ndarray, lines: list[int]) -> None:
    clashes = np.flatnonzero((x[1:] == x[:-1]) & (y[1:] != y[:-1]))
    if len(clashes):
        first = clashes[0]
        raise UserError(
            f"Lines {lines[first]} and {lines[first + 1]} give different values at {x[first]:g}. "
            "If they belong to different runs, add a column 'seed'."
        )
