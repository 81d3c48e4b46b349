"""The table in a CSV file, without the titles, notes and totals that people put around it."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np

from marl.analysis.readers import numbers
from marl.common.errors import UserError
from marl.common.files import read_text

MAX_CSV_BYTES = 64 * 2**20
MAX_COLUMNS = 2000
MAX_CELLS = 6_000_000
HEAD_ROWS = 100

_TOTAL = re.compile(r"(grand |sub)?totals?\W*", re.IGNORECASE)
_NUMERIC_CELL = re.compile(r'(?<![^,;\t| "])[-+]?[\d.]{1,30}(?![^,;\t| "%])')
_LOOKALIKES = (
    {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F) if chr(code - 0xFEE0) not in '",;|'}
    | dict.fromkeys(map(ord, "\xa0\u2009\u202f\u3000"), " ")
    | dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff"), "")
    | {0x2212: "-"}
)


@dataclass
class Sheet:
    columns: dict[str, np.ndarray]
    """Each column's cells [rows] as text, by its title."""
    lines: np.ndarray
    """Each row's line in the file."""
    delimiter: str = ","
    has_header: bool = True
    _numbers: dict[str, np.ndarray] = field(default_factory=dict)

    def select(self, rows: np.ndarray) -> "Sheet":
        columns = {title: cells[rows] for title, cells in self.columns.items()}
        return Sheet(columns, self.lines[rows], self.delimiter, self.has_header)

    @cached_property
    def numeric(self) -> list[str]:
        return [title for title, cells in self.columns.items() if numbers.mostly_numbers(cells)]

    def numbers(self, title: str) -> np.ndarray:
        """Return a column's values [rows], with NaN for gaps."""
        if title not in self._numbers:
            text = numbers.as_text(self.columns[title])
            if (values := numbers.parse_plain(text)) is None:
                values = numbers.parse(text, self._decimal_mark(title, text))
            self._numbers[title] = values[: len(self.lines)]
        return self._numbers[title]

    def _decimal_mark(self, title: str, text: str) -> str:
        """The column's own cells decide what "1,234" means, and then the other columns."""
        marks = numbers.decimal_marks(text)
        if not marks:
            if (row := numbers.first_misfit(text)) is None:
                raise UserError(f"Column {title!r} mixes decimal points and commas. Use only one.")
            raise UserError(f"{self._cell(title, row)} is not a number. Correct or empty the cell.")
        if len(marks) == 1 or not (marked := re.search("[.,]", text)):
            return marks[0]
        if len(self._evident_marks) == 1:
            return next(iter(self._evident_marks))
        if not self._evident_marks and self.delimiter != ";" and "," not in text:
            return "."
        row = text.count("\n", 0, marked.start())
        point, comma = (numbers.parse(self.columns[title][row], mark)[0] for mark in ".,")
        raise UserError(
            f"{self._cell(title, row)} may mean {point:g} or {comma:g}. "
            "Save the file without thousands separators."
        )

    @cached_property
    def _evident_marks(self) -> set[str]:
        texts = (numbers.as_text(self.columns[title]) for title in self.numeric)
        return {marks for marks in map(numbers.decimal_marks, texts) if len(marks) == 1}

    def _cell(self, title: str, row: int) -> str:
        return f"Line {self.lines[row]}, column {title!r}: {self.columns[title][row]!r:.40}"


def read_sheet(path: Path, heads: Callable[[str], bool], whole_rows: bool = False) -> Sheet:
    """Read the table whose header has a title that `heads` accepts, or else the only one.

    With `whole_rows`, a last row that lacks cells was cut off in the writing, and is left out.
    """
    text = read_text(path, MAX_CSV_BYTES)
    if "\0" in text:
        raise UserError("It is not a text file. Save it as CSV.")
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
        for code, plain in _LOOKALIKES.items():
            text = text.replace(chr(code), plain)
    text = re.sub(r"\A#[ \t]*", "", text)  # numpy's savetxt makes the header a comment
    delimiter = _delimiter(text)
    cells, lines, widths = _parse(text, delimiter)
    header, start = _header(cells[:HEAD_ROWS].tolist(), heads)
    stop = len(cells)
    if whole_rows and stop > start and widths[-1] < widths[start - 1]:
        stop -= 1
    body = _body(cells, header, start, stop)
    cells, lines = cells[body], lines[body]

    width = max((index + 1 for index, title in enumerate(header) if title), default=0)
    if start and len(long := np.flatnonzero((cells[:, width:] != "").any(axis=1))):
        raise UserError(
            f"Line {lines[long[0]]} has more cells than the header. "
            "Put numbers that contain commas in quotes."
        )
    columns = {}
    for title, column in zip(header, cells.T, strict=False):
        if title in columns:
            raise UserError(f"Two columns are called {title!r}. Rename one.")
        if title.lower() not in ("", "index", "unnamed: 0"):  # pandas's row numbers
            columns[title] = column
    return Sheet(columns, lines, delimiter, has_header="column 1" not in columns)


def _delimiter(text: str) -> str:
    """Sniff the line with the most numbers, since titles and notes follow no dialect."""
    head = [line[:1000] for line in text[: 2**20].splitlines()[:HEAD_ROWS]]
    line = max(reversed(head), key=lambda line: len(_NUMERIC_CELL.findall(line)), default="")
    sniffer = csv.Sniffer()
    sniffer.preferred = list("\t;,| ")
    with suppress(csv.Error):
        return sniffer.sniff(re.sub(r'"[^"]*"|\'', "", line), "\t;,| ").delimiter
    return ","


def _parse(text: str, delimiter: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return cells [rows, columns], and each row's line and width, without blanks and comments."""
    too_large = UserError(f"It has more than the limit of {MAX_CELLS:,} cells.")
    if max(text.count("\n"), text.count("\r")) + text.count(delimiter.strip() or "\t") > MAX_CELLS:
        raise too_large
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO is larger
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    flat: list[str] = []
    lines: list[int] = []
    counts: list[int] = []
    try:
        for row in reader:
            if row and not (row[0][:1] == "#" and lines):
                flat += row
                lines.append(reader.line_num)
                counts.append(len(row))
                if len(flat) > MAX_CELLS:
                    raise too_large
    except csv.Error as error:
        raise UserError(f"It is not valid CSV: {error}.") from None
    widths = np.array(counts, int)
    width = widths.max(initial=0)
    if width > MAX_COLUMNS:
        raise UserError(f"It has more than the limit of {MAX_COLUMNS} columns.")
    if width * len(widths) > MAX_CELLS:
        raise too_large
    cells = np.full((len(widths), width), "", object)
    cells[np.arange(width) < widths[:, None]] = np.fromiter(map(str.strip, flat), object, len(flat))
    filled = (cells != "").any(axis=1)
    return cells[filled], np.array(lines, int)[filled], widths[filled]


def _header(rows: list[list[str]], heads: Callable[[str], bool]) -> tuple[list[str], int]:
    """Return the titles and the row after them. Columns that have none are numbered."""
    counts = [sum(map(numbers.is_number, row)) for row in rows]
    first = next((index for index, count in enumerate(counts) if count >= 2), len(rows))
    above = rows[: first + 1]
    # "steps,0,1" is a header despite its numbers, unless there is one as wide just above it.
    if 0 < first < len(above):
        pairs = list(zip_longest(above[first - 1], above[first]))[1:]
        if all(title for title, cell in pairs if cell):
            del above[first]
    wide = [index for index, row in enumerate(above) if sum(map(bool, row)) > 1]
    if known := [index for index in wide if any(map(heads, above[index]))]:
        return rows[known[-1]], known[-1] + 1
    if first == len(rows):
        return [], 0
    if first - 1 in wide:
        return rows[first - 1], first
    width = max(index + 1 for row in rows[first:] for index, cell in enumerate(row) if cell)
    names = ["value"] if width == 2 else [f"column {n}" for n in range(2, width + 1)]
    return ["column 1", *names], first


def _body(cells: np.ndarray, header: list[str], start: int, stop: int) -> np.ndarray:
    """The rows of data: not units under the header, notes or totals below, or the header again."""
    if start < stop and not re.search(r"\d", "".join(cells[start])):
        start += 1
    while start < stop and (
        not any(map(numbers.is_number, cells[stop - 1]))
        or _TOTAL.fullmatch(next(filter(None, cells[stop - 1])))
    ):
        stop -= 1
    rows = repeats = np.arange(start, stop)
    for index, title in enumerate(header):
        repeats = repeats[cells[repeats, index] == title]
    return np.delete(rows, repeats - start)
