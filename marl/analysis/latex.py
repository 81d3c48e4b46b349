"""Tables for pdfLaTeX. They need booktabs and no other package, whatever the names hold."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np
from tabulate import LATEX_ESCAPE_RULES

from marl.analysis.tables import Table

WIDTHS = {1: 234, 2: 487, None: 345}  # points: of one column, of both, and of a plain article
MAX_LINES = 38  # of one float, which cannot run over a page


class _Size(NamedTuple):
    """In points: the type, that of a figure's further lines, and the space between columns."""

    text: int
    lesser: int
    gap: int


_NORMAL, _TIGHT = _Size(9, 7, 8), _Size(8, 6, 5)

_TEXT = LATEX_ESCAPE_RULES | {
    **{character: "{" + character + "}" for character in "[]*"},  # \\ would take them as options
    **{"|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\texttt{\char18}"},
    **{"\u2013": "{--}", "\u2014": "{---}", "\u2018": "{`}", "\u2019": "{'}"},
    **{"\u201c": "{``}", "\u201d": "{''}", "\u0131": r"{\i}"},
    **dict(
        zip(
            "ßøØæÆœŒłŁ",
            (f"{{\\{name}}}" for name in ["ss", "o", "O", "ae", "AE", "oe", "OE", "l", "L"]),
            strict=True,
        )
    ),
}
_MATHS = {
    **{"≥": r"\geq", "≤": r"\leq", "≠": r"\neq", "≈": r"\approx", "±": r"\pm", "∞": r"\infty"},
    **{"→": r"\to", "←": r"\gets", "↑": r"\uparrow", "↓": r"\downarrow", "·": r"\cdot"},
    **{"†": r"\dagger", "‡": r"\ddagger", "∈": r"\in", "∇": r"\nabla", "°": r"^\circ"},
    **{
        "\u00d7": r"\times",
        "\u2212": "-",
        "\u223c": r"\sim",
        "\u2032": "'",
        "\u03c2": r"\varsigma",
    },
}
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER ([A-Z]+)")
_LIKE_LATIN = dict(
    zip(
        "\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a7\u03bf",
        "ABEZHIKMNOPTXo",
        strict=True,
    )
)
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def escaped(text: str) -> str:
    """Text as LaTeX. A character that its fonts lack is shown by its number, as in U+4E2D."""
    parts = re.split(r"(?<=-)(?=-)|(?<=')(?=')", unicodedata.normalize("NFC", text))  # ligatures
    return "{}".join("".join(map(_character, part)) for part in parts)


def _character(character: str) -> str:
    if character in _TEXT or character.isascii():
        return _TEXT.get(character, character)
    if character in _LIKE_LATIN:
        return _LIKE_LATIN[character]
    if character in _MATHS:
        return f"${_MATHS[character]}$"
    if "\u0391" <= character <= "\u03c9" and (
        greek := _GREEK.fullmatch(unicodedata.name(character, ""))
    ):
        name = greek[2].lower().replace("lamda", "lambda")
        return f"$\\{name if greek[1] == 'SMALL' else name.title()}$"
    parts = unicodedata.normalize("NFKD", character)
    base, marks = parts[0], parts[1:]
    if marks in _ACCENTS and base.isascii() and base.isalpha():
        letter = r"\i" if base == "i" else base
        return f"\\{_ACCENTS[marks]}{{{letter}}}"
    if parts != character:
        script = {"<super>": "superscript", "<sub>": "subscript"}
        kind = script.get(unicodedata.decomposition(character).partition(" ")[0])
        plain = "".join(map(_character, parts))
        return f"\\text{kind}{{{plain}}}" if kind else plain
    return f"{{[}}U+{ord(character):04X}{{]}}"


def as_latex(tables: list[Table], columns: int | None) -> str:
    """`columns` is how many of a two-column page the tables may take."""
    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        lines += _floats(table, columns)
    return "\n".join(lines)


def _floats(table: Table, columns: int | None) -> Iterator[str]:
    cells, size, blocks = _layout(table, WIDTHS[columns])
    widths = _widths(table, cells, size)
    is_wide = max(widths[block].sum() for block in blocks) > WIDTHS[1]
    kind = "table*" if columns == 2 or (columns is None and is_wide) else "table"
    heights = np.cumsum([max(map(len, row)) for row in cells[1:]])
    pages = np.array_split(
        range(len(table.rows)), min(math.ceil(heights[-1] / MAX_LINES), len(table.rows))
    )
    pieces = [list(_tabular(table, cells, list(rows), block)) for block in blocks for rows in pages]
    together = sum(map(len, pieces)) <= MAX_LINES + 10
    floats = [pieces] if together else [[piece] for piece in pieces]
    for number, some in enumerate(floats, start=1):
        caption = table.caption if number == 1 else "The table before, continued."
        yield from (rf"\begin{{{kind}}}", rf"\caption{{{escaped(caption)}}}")
        yield rf"\centering\fontsize{{{size.text}}}{{{size.text + 2}}}\selectfont"
        yield rf"\setlength{{\tabcolsep}}{{{size.gap / 2:g}pt}}"
        yield rf"\def\spread{{\fontsize{{{size.lesser}}}{{{size.lesser}}}\selectfont}}"
        for piece in some:
            yield from (r"\par\medskip", *piece)
        if table.notes and number == len(floats):
            yield rf"\par\smallskip\raggedright\footnotesize {escaped(' '.join(table.notes))}"
        yield from (rf"\end{{{kind}}}", "")


Cells = list[list[list[str]]]
"""The lines of each cell of each row, the header's first."""


def _layout(table: Table, room: float) -> tuple[Cells, _Size, list[list[int]]]:
    """Fit `room` points: on single lines, with cells broken, smaller, or in blocks of columns."""
    every = list(range(len(table.header)))
    cells = [[[cell] for cell in row] for row in (table.header, *table.rows)]
    if _widths(table, cells, _NORMAL).sum() <= room:
        return cells, _NORMAL, [every]

    def wrapped(text: str, width: int) -> list[str]:
        return textwrap.wrap(
            text,
            max(width, min(24, max(map(len, text.split()), default=0))),
            break_on_hyphens=False,
        ) or [""]

    first = table.text_columns
    cells = [[wrapped(title, 9) for title in table.header]] + [
        [
            wrapped(name, 14 if title != "Budget" else 7)
            for title, name in zip(table.header, row[:first], strict=False)
        ]
        + [re.split(r" (?=\[|n=|\(|to )", cell, maxsplit=2) for cell in row[first:]]
        for row in table.rows
    ]
    widths = {size: _widths(table, cells, size) for size in (_NORMAL, _TIGHT)}
    for number, size in product(range(1, len(every) - first + 1), widths):
        blocks = [every[:first] + some.tolist() for some in np.array_split(every[first:], number)]
        if all(widths[size][block].sum() <= room for block in blocks):
            break
    return cells, size, blocks


@cache
def _ems(character: str) -> float:
    """About its width in Computer Modern."""
    if "U+" in _character(character):
        return 5
    return (
        0.31
        if character in " .,:()[]iljft"
        else 0.8
        if character.isupper() or character in "mw=+%&#"
        else 0.54
    )


def _widths(table: Table, cells: Cells, size: _Size) -> np.ndarray:
    """Each column's, in points."""

    def width(row: int, column: int, line: int, text: str) -> float:
        ems = sum(map(_ems, text))
        if not row or column < table.text_columns:
            return size.text * ems * (1.15 if column in table.highlighted else 1)
        return (size.lesser + 0.9) * ems if line else 3 + size.text * ems  # small type is broad

    sizes = [
        [max(width(r, c, n, text) for n, text in enumerate(cell)) for c, cell in enumerate(row)]
        for r, row in enumerate(cells)
    ]
    return np.max(sizes, axis=0) + size.gap


def _tabular(table: Table, cells: Cells, rows: list[int], block: list[int]) -> Iterator[str]:
    def title(column: int) -> str:
        text = r" \\ ".join(map(escaped, cells[0][column]))
        text = rf"\shortstack{{{text}}}" if len(cells[0][column]) > 1 else text
        return rf"\textbf{{\boldmath {text}}}" if column in table.highlighted else text

    def entry(row: int, column: int) -> list[str]:
        lines = list(map(escaped, cells[row + 1][column]))
        if column < table.text_columns:
            return lines
        first, *others = (re.sub(r"-(?=\d)", "$-$", line) for line in lines)
        if (row, column) in table.bold:
            first = re.sub(r"\S+", r"\\textbf{\g<0>}", first, count=1)
        return [first, *(rf"{{\spread {line}}}" for line in others)]

    sides = "".join("l" if column < table.text_columns else "c" for column in block)
    yield from (
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        " & ".join(map(title, block)) + r" \\",
    )
    # A highlighted column has a rule of its own.
    apart = [place for place, column in enumerate(block, start=1) if column in table.highlighted]
    if apart:
        yield rf"\cmidrule(r){{1-{min(apart) - 1}}}"
        yield rf"\cmidrule[\heavyrulewidth](l){{{min(apart)}-{max(apart)}}}"
    else:
        yield r"\midrule"
    for row in rows:
        if table.has_total and row == len(table.rows) - 1:
            yield r"\midrule"
        lines = list(zip_longest(*(entry(row, column) for column in block), fillvalue=""))
        for number, line in enumerate(lines, start=1):
            gap = "" if len(lines) == 1 else "[2pt]" if number == len(lines) else "[-1pt]"
            yield " & ".join(line) + rf" \\{gap}"
    yield from (r"\bottomrule", r"\end{tabular}")
