"""Cells and numbers out of a CSV file, however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl.common.errors import UserError
from marl.common.files import read_text

MAX_CSV_BYTES = 32 * 2**20
MAX_COLUMNS = 2000
MAX_CELLS = 2_000_000

_MISSING = {"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_NUMBER = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019_]\d{{2,3}})*[{group} '\u2019_]\d{{3}})"
        rf"(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path) -> tuple[list[Row], str]:
    """Return the rows that are neither empty nor comments, and the delimiter."""
    try:
        text = read_text(path, MAX_CSV_BYTES)
    except UserError as error:
        if "not UTF-8" not in str(error):
            raise
        text = path.read_bytes().decode("cp1252", errors="replace")  # Excel's plain "CSV"
    if "\0" in text:
        raise UserError("It is not a text file. Save it as CSV.")
    try:
        delimiter = _delimiter(text[: 2**16])
        text = re.sub(r"\A#[ \t]*", "", text)  # numpy's savetxt makes the header a comment
        reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
        rows: list[Row] = []
        total = 0
        for cells in reader:
            total += len(cells) or 1
            if total > MAX_CELLS:
                raise UserError(f"It has more than the limit of {MAX_CELLS:,} cells.")
            if len(cells) > MAX_COLUMNS:
                raise UserError(f"It has more than the limit of {MAX_COLUMNS} columns.")
            cells = [_tidy(cell) for cell in cells]
            if any(cells) and not (rows and cells[0].startswith("#")):
                rows.append(Row(reader.line_num, cells))
    except csv.Error as error:
        raise UserError(f"It is not valid CSV: {error}.") from None
    return rows, delimiter


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def _delimiter(sample: str) -> str:
    fitting = (mark for mark in "\t;,| " if _fit(sample, mark))
    return next(fitting, None) or max("\t;,", key=sample.count)  # a header alone has no numbers


def _fit(sample: str, delimiter: str) -> bool:
    """Whether most rows split into several cells of which one at least is a number."""
    rows = csv.reader(_lines(sample), delimiter=delimiter, skipinitialspace=True)
    votes = Counter(
        len(row) > 1 and any(is_number(_tidy(cell)) for cell in row)
        for row in islice(rows, 200)
        if any(character.isdigit() for cell in row for character in cell)
    )
    return votes[True] > 0 and votes[True] >= votes[False]


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", re.sub("[\u200b\u200e\u200f\ufeff]", "", cell))
        cell = cell.translate(_FULL_WIDTH)
    cell = " ".join(cell.split())
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number."""
    text = cell.replace("\u2212", "-").removeprefix("'")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if len(text) > 60:
        return {}
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if text.lower().lstrip("+-") in ("inf", "infinity") and text[1:2] not in "+-":
        return dict.fromkeys(_NUMBER, np.inf)
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) / scale
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def parse_columns(
    columns: Mapping[str, Sequence[str]], lines: Sequence[int], delimiter: str
) -> dict[str, np.ndarray]:
    """Return columns of numbers, with NaN for missing cells.

    "1,234" has two readings. The column's other cells decide, then the other columns; if
    nothing does, the file is refused.
    """
    readings = {name: [_readings(cell) for cell in cells] for name, cells in columns.items()}
    marks = {
        name: {next(iter(reading)) for reading in column if len(reading) == 1}
        for name, column in readings.items()
    }
    anywhere: set[str] = set().union(*marks.values())
    parsed = {}
    for name, column in readings.items():
        if len(marks[name]) > 1:
            raise UserError(f"Column {name!r} mixes decimal points and commas. Use one of them.")
        known = marks[name] or anywhere
        values = np.full(len(column), np.nan)
        for index, (cell, reading) in enumerate(zip(columns[name], column, strict=True)):
            where = f"Line {lines[index]}, column {name!r}: {cell!r:.40}"
            if not reading:
                if not is_missing(cell):
                    raise UserError(f"{where} is not a number. Correct it or empty the cell.")
            elif len(set(reading.values())) == 1:
                values[index] = next(iter(reading.values()))
            elif len(known) == 1:
                values[index] = reading[next(iter(known))]
            elif not known and delimiter != ";" and "," not in cell:
                values[index] = reading["."]
            else:
                raise UserError(
                    f"{where} may mean {reading['.']:g} or {reading[',']:g}. "
                    "Save the file without thousands separators."
                )
        parsed[name] = values
    return parsed
