"""Columns of numbers as spreadsheets write them: "1,234.5", "1.234,5", "12,5 %", "n/a".

A column is one string with a cell on each line, so that every pattern runs over it only once.
"""

import re
from contextlib import suppress

import numpy as np

_GAP = r"-{1,2}|\u2013|\u2014|na|#?n/a|nan|null|none"
_GAPS = re.compile(rf"^(?:{_GAP})$", re.IGNORECASE | re.MULTILINE)
_NUMBER = {
    mark: rf"[-+]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))(?: ?%)?"
    for mark, group in ((".", ", '\u2019"), (",", ". '\u2019"))
}
_NUMBER[""] = "|".join(_NUMBER.values())
_MISFIT = {
    mark: re.compile(rf"^(?!(?:{number})$).+", re.MULTILINE) for mark, number in _NUMBER.items()
}
_EITHER = re.compile(_NUMBER[""])


def is_number(cell: str) -> bool:
    return len(cell) < 60 and bool(_EITHER.fullmatch(cell))


def mostly_numbers(cells: np.ndarray) -> bool:
    present = [cell for cell in cells[cells != ""][:200] if not _GAPS.fullmatch(cell)]
    return 2 * sum(map(is_number, present)) >= len(present)


def as_text(cells: np.ndarray) -> str:
    """A line for each cell, empty where it has no value."""
    text = "\n".join(cells)
    if text.count("\n") >= len(cells):
        text = "\n".join(cell.replace("\n", " ") for cell in cells)
    has_gaps = not _is_plain(text) or "-\n" in text or text.endswith("-")
    return _GAPS.sub("", text) if has_gaps else text


def _is_plain(text: str) -> bool:
    return not text.encode().translate(None, b"0123456789.+-e\n")


def first_misfit(text: str, mark: str = "") -> int | None:
    """The first row that is no number with this decimal mark, or with either."""
    match = _MISFIT[mark].search(text)
    return None if match is None else text.count("\n", 0, match.start())


def decimal_marks(text: str) -> str:
    """The marks under which every cell is a number: ".", ",", both or neither."""
    return "".join(mark for mark in ".," if first_misfit(text, mark) is None)


def parse_plain(text: str) -> np.ndarray | None:
    """The values, if they are written as programs write them and can be read in no other way."""
    if _is_plain(text) and ("." not in text or first_misfit(text, ",") is not None):
        with suppress(ValueError):
            return parse(text, ".")
    return None


def parse(text: str, mark: str) -> np.ndarray:
    """Return the values, with NaN for gaps. "12%" is 0.12."""
    plain = text.translate(
        str.maketrans({mark: "."} | dict.fromkeys(".,".strip(mark) + " '\u2019%"))
    )
    values = np.array([float(cell or "nan") for cell in plain.split("\n")])
    if "%" in text:
        values[[cell.endswith("%") for cell in text.split("\n")]] /= 100
    return values
