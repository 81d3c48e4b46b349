"""What each column of a free table is: x, a name of the run, a setting or a value."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marl.analysis.metrics import MAIN, UNNAMED, key_of, meaning, spellings
from marl.analysis.readers.spreadsheet import Sheet
from marl.analysis.readers.values import names_a_run
from marl.analysis.runs import UNKNOWN_UNIT, Request
from marl.analysis.text import as_text
from marl.common.errors import UserError, unknown

MAX_RUNS = 20_000
BY_COLUMNS = "columns"
"""For `--group-by`: each column of values is a method."""
LOG_CALLS = "_step"
"""W&B's own counter, which counts calls of `log` unless the program sets it."""

_X_NAMES = {
    "steps": r"((total|global|env|environment|num)_)*((time_?)?steps?|frames|interacts)"
    r"(_count|_total|_sampled|_sampled_lifetime)?|t_env",
    "iterations": r"(train_|training_)?(iterations?|iter|itr|updates?|epochs?)",
    "episodes": r"episodes?(_total)?",
    UNKNOWN_UNIT: r"x|t|evaluate_itr|(.*_)?(time)?steps?_(in_)?(k|m|millions?|thousands?|x?1.*)",
}
_ROLES = {
    "env": ("env", "environment", "task", "map", "map_name", "scenario", "env_id", "env_name"),
    "alg": ("label", "alg", "algo", "algorithm", "method"),
    "seed": ("seed", "random_seed"),
    "run": ("run", "run_name", "name", "run_id", "trial"),
    "metric": ("metric", "tag"),
}
_CLOCKS = ("seconds", "elapsed_time", "runtime", "wall_time", "wall_clock")
_INCIDENTAL = re.compile(
    r"(.*_)?(id|path|file|dir|date|time|timestamp|host|hostname|device|gpu|status|state)"
    r"|notes?|comments?|remarks?"
)
_TUNED = re.compile(r"lr|learning_rate|gamma|(td_)?lambda|tau|hidden|(batch|buffer|hidden)_size")
SUMMARY = re.compile(
    r"^(?:(?:grand |sub)?totals?|sum|mean|average|avg|median|iqm|max|min|std|stde?v|sd|sem?|stderr)"
    r"[^\w\n]*$",
    re.IGNORECASE | re.MULTILINE,
)


def x_unit(title: str) -> str | None:
    """What a column counts, if it is named as an x is."""
    if title == LOG_CALLS:
        return UNKNOWN_UNIT
    key = key_of(title[:100].rpartition("/")[2] if " /" not in title else "")
    return next((unit for unit, names in _X_NAMES.items() if re.fullmatch(names, key)), None)


def factorised(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the distinct cells, and each row's index [rows] among them."""
    index = {cell: code for code, cell in enumerate(dict.fromkeys(cells.tolist()))}
    return list(index), np.fromiter(map(index.__getitem__, cells.tolist()), int, len(cells))


def _tidy(cell: str) -> str:
    if re.fullmatch(r"\d(\.\d*)?[eE][-+]\d\d?", cell):
        return as_text(float(cell))
    return re.sub(r"^\+?0*(\d+)([.,]0*)?$", r"\1", " ".join(cell.split()))


@dataclass
class Grouping:
    """Rows sorted into runs."""

    ids: np.ndarray
    """Each row's run [rows], numbered from 0."""

    def divided(self, codes: np.ndarray) -> "Grouping":
        return Grouping(np.unique(self.ids * (codes.max() + 1) + codes, return_inverse=True)[1])

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.ids, kind="stable")

    @cached_property
    def runs(self) -> list[np.ndarray]:
        if self.ids.max() >= MAX_RUNS:
            raise UserError(f"Its rows name more than the limit of {MAX_RUNS:,} runs.")
        return np.split(self._order, np.flatnonzero(np.diff(self.ids[self._order])) + 1)

    def moves(self, values: np.ndarray) -> np.ndarray:
        """The sign of every change from one value of a run to its next."""
        rows = self._order[np.isfinite(values[self._order])]
        before, after = values[rows[:-1]], values[rows[1:]]
        return ((after > before).astype(int) - (after < before))[np.diff(self.ids[rows]) == 0]

    def counts_up(self, values: np.ndarray) -> bool:
        moves = self.moves(values)
        return bool((moves >= 0).all() and (moves.any() or not len(moves)))


class Columns:
    """A table's columns by their parts, and its rows by their runs."""

    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.sheet, self.request = sheet, request
        self.keys = {title: key_of(title) for title in sheet.columns}
        self._codes: dict[str, tuple[list[str], np.ndarray]] = {}
        self._asked = self._titled(*map(key_of, request.group_by))
        self.roles = {
            role: max(titles, key=lambda title: len(self.coded(title)[0]))
            for role, names in _ROLES.items()
            if (titles := [t for t in self._titled(*names) if sheet.columns[t].any()])
        }
        self._counters = [title for title in sheet.columns if x_unit(title)]
        self.summaries = self._drop_summaries()
        if not len(self.sheet.lines):
            raise UserError("It holds no rows of steps and values.")
        self.grouping = Grouping(np.zeros(len(self.sheet.lines), int))
        for title in [*self.roles.values(), *self._asked]:
            self._divide_by(title, complete=title not in self._asked)
        self.clock = next((t for t in self._titled(*_CLOCKS) if t in self.sheet.numeric), None)
        self.x = self._choose_x()
        self.unit = x_unit(self.x) or UNKNOWN_UNIT
        taken = {self.x, self.clock, *self.roles.values(), *self._asked, *self._counters}
        free = [title for title in sheet.columns if title not in taken]
        self.settings = self._asked + self._find_settings(free)
        self.values = [
            title
            for title in free
            if (title in self.sheet.numeric or self.is_wanted(title)) and title not in self.settings
        ]

    def coded(self, title: str) -> tuple[list[str], np.ndarray]:
        """A column's distinct names, and each row's. "QMIX", "qmix." and "1.0", "1" are slips."""
        if title not in self._codes:
            cells, codes = factorised(self.sheet.columns[title])
            cells, usual = list(map(_tidy, cells)), dict[str, str]()
            for index in np.argsort(-np.bincount(codes), kind="stable"):
                usual.setdefault(cells[index].casefold().rstrip("."), cells[index])
            tidy = [usual[cell.casefold().rstrip(".")] for cell in cells]
            names, merged = factorised(np.array(tidy, object))
            self._codes[title] = names, merged[codes]
        return self._codes[title]

    def cell(self, title: str | None, row: int) -> str:
        if title is None:
            return ""
        names, codes = self.coded(title)
        return names[codes[row]]

    def is_wanted(self, title: str) -> bool:
        """Whether the column is a result for certain."""
        key, asked = self.keys[title], self.request.metric
        known = meaning(title) in MAIN or key == UNNAMED or names_a_run(key)
        return known or (asked is not None and key in spellings(asked))

    def _titled(self, *keys: str) -> list[str]:
        return [title for key in keys for title in self.keys if self.keys[title] == key]

    def _divide_by(self, title: str, complete: bool = False) -> None:
        names, codes = self.coded(title)
        if complete and "" in names:
            line = self.sheet.lines[(codes == names.index("")).argmax()]
            raise UserError(f"Line {line} has no {self.keys[title]}. Fill in every row.")
        self.grouping = self.grouping.divided(codes)

    def _drop_summaries(self) -> set[str]:
        """Drop rows whose seed or x is "mean", "std" or the like. Return methods without others."""
        dropped = np.zeros(len(self.sheet.lines), bool)
        for title in filter(None, [self.roles.get("seed"), self.roles.get("run"), *self._counters]):
            cells = self.sheet.columns[title]
            for word in set(SUMMARY.findall("\n".join(cells))):
                dropped |= cells == word
        if not dropped.any():
            return set()
        methods = self.sheet.columns.get(self.roles.get("alg", ""), np.full(len(dropped), ""))
        self.sheet, self._codes = self.sheet.select(~dropped), {}
        return set(methods[dropped]) - set(methods[~dropped]) - {""}

    def _choose_x(self) -> str:
        sheet, asked = self.sheet, self.request.x_column
        if asked is not None:
            for title in [asked] if asked in sheet.columns else self._titled(key_of(asked)):
                return title
            raise unknown("column", asked, sheet.columns)
        if len(self._counters) == 1:
            return self._counters[0]
        named = [title for title in self._counters if title in sheet.numeric]
        numeric = [t for t in sheet.numeric if t not in (*self.roles.values(), *self._asked)]
        if len(numeric) < 2:
            raise UserError("It needs a column of steps and a column of values.")
        if not named and not sheet.has_header:
            return numeric[0]
        # "steps" beside "episode" may be each episode's length, which does not count up.
        rising = [t for t in named or numeric if self.grouping.counts_up(sheet.numbers(t))]
        if not named and rising[:1] == numeric[:1] and (len(rising) == 1 or len(numeric) == 2):
            return rising[0]
        for unit in _X_NAMES if named else ():
            if best := [title for title in rising if x_unit(title) == unit]:
                if all(np.array_equal(sheet.numbers(best[0]), sheet.numbers(t)) for t in best[1:]):
                    return best[0]
                named = best
                break
        raise UserError(
            f"It is unclear which column is x: {', '.join(map(repr, (named or numeric)[:8]))}. "
            "Name it with --x-column"
            + ("." if rising else ", and what tells runs apart with --group-by.")
        )

    def _find_settings(self, titles: list[str]) -> list[str]:
        """The columns that describe runs, by which the rows are then divided further."""
        ignored = set(self.request.ignore)
        titles = [t for t in titles if not self.is_wanted(t) and self.sheet.columns[t].any()]
        numeric = [title for title in titles if title in self.sheet.numeric]
        if len(numeric) == 1 and not any(map(self.is_wanted, self.sheet.columns)):
            titles.remove(numeric[0])  # the only values
        titles = [title for title in titles if not _INCIDENTAL.fullmatch(self.keys[title])]
        worded = [t for t in titles if t not in numeric or _TUNED.fullmatch(self.keys[t])]
        x = self.sheet.numbers(self.x)
        tangled = bool((self.grouping.moves(x) <= 0).any())

        doubtful = [t for t in (titles if tangled else worded) if self._runs_side_by_side(t, x)]
        if doubtful := [title for title in doubtful if self.keys[title] not in ignored]:
            dividing = [title for title in doubtful if title in worded] or doubtful
            for title in dividing:
                self._divide_by(title)
            if not tangled or len(doubtful) > 3 or (self.grouping.moves(x) <= 0).any():
                key = self.keys[dividing[0]]
                raise UserError(
                    f"Rows that differ in {dividing[0]!r} would be joined in one curve. Keep them "
                    f"apart with --group-by {key}, or join them with --ignore {key}."
                )
        return [t for t in titles if self.keys[t] in ignored or self._is_setting(t, t in worded)]

    def _runs_side_by_side(self, title: str, x: np.ndarray) -> bool:
        """Whether a run's rows have a few values of this column, all over the same range of x."""
        cells = self.sheet.columns[title]
        if 2 * len(set(cells.tolist())) > len(cells):
            return False
        codes = self.coded(title)[1]
        for rows in self.grouping.runs:
            kinds, within = np.unique(codes[rows], return_inverse=True)
            if 1 < len(kinds) <= len(rows) / 2:
                first, last = np.full(len(kinds), np.inf), np.full(len(kinds), -np.inf)
                np.fmin.at(first, within, x[rows])
                np.fmax.at(last, within, x[rows])
                if first.max() < last.min():
                    return True
        return False

    def _is_setting(self, title: str, worded: bool) -> bool:
        """Constant in each run. A figure that is so by chance must also differ between them."""
        cells, runs = self.sheet.columns[title], self.grouping.runs
        if len(set(cells.tolist())) > 4 * len(runs):  # allowing for slips
            return False
        names, codes = self.coded(title)
        if not self.grouping.moves(codes).any():
            several = len(cells) > len(runs) or len(names) < len(runs)
            return worded or (len(names) > 1 and several)
        # A setting with a gap or a slip would otherwise pass for a figure, and pool its runs.
        found = [{names[code] for code in np.unique(codes[rows])} for rows in runs]
        steady = [min(values - {""}) for values in found if len(values - {""}) == 1]
        sparse = not worded and 2 * (cells == "").sum() >= len(cells)
        if len(set(steady)) > 1 and 2 * len(steady) > len(runs) and not sparse:
            rows = next(rows for rows, values in zip(runs, found, strict=True) if len(values) > 1)
            raise UserError(
                f"{title!r} tells runs apart, yet changes within the one that starts on line "
                f"{self.sheet.lines[rows[0]]}. Correct it, or give --ignore {self.keys[title]}."
            )
        return False
