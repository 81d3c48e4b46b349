"""The comparison figure: its panels, one legend and a caption, at the size of a paper's columns."""

import io
import math
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from marl.analysis.aggregate_plot import draw_iqm, draw_profile
from marl.analysis.caption import aggregate_caption, curves_caption, made_by, seed_notes
from marl.analysis.curve_plot import draw_curves
from marl.analysis.grouping import Group, Panel, natural
from marl.analysis.options import Options
from marl.analysis.runs import split
from marl.analysis.scores import AcrossTasks
from marl.analysis.styles import Style, method_styles
from marl.analysis.text import printable
from marl.common.errors import UserError

MAX_PANELS = 100
MAX_METHODS = 64
WIDTHS = {1: 3.25, 2: 6.75}  # inches, of one column and of both
LINE_HEIGHT = 0.135
CHARACTERS_PER_INCH = 17  # at 7 points


@contextmanager
def _theme() -> Iterator[None]:
    settings: Any = {
        **seaborn.axes_style("whitegrid"),
        **seaborn.plotting_context("paper"),
        "font.sans-serif": ["DejaVu Sans"],  # ships with matplotlib, so figures repeat anywhere
        "grid.color": "0.92",
        "axes.edgecolor": "0.3",
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.linewidth": 0.6,
        **dict.fromkeys(["font.size", "axes.labelsize", "legend.fontsize"], 7),
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], 6.5),
        **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 0),
        "axes.titlesize": 7.5,
        "axes.titlepad": 4,
        "text.parse_math": False,  # a $ in a name is a dollar sign
        "text.usetex": False,
        "pdf.fonttype": 42,  # journals refuse Type 3 fonts
        "svg.fonttype": "none",
        "svg.hashsalt": "marl",
    }
    with matplotlib.rc_context(settings):
        yield


def draw(panels: list[Panel], summaries: list[AcrossTasks], options: Options) -> Figure:
    """Draw the kinds of panel that `options.plot` names."""
    tasks = panels if "curves" in options.plot else []
    kinds = {"aggregate": draw_iqm, "profile": draw_profile}
    across = [(kinds[kind], each) for each in summaries for kind in kinds if kind in options.plot]
    summaries = summaries if across else []
    shown = tasks or [p for each in summaries for p in each.panels if p.task in each.tasks]
    entries = _entries(shown, None if tasks else {name for s in summaries for name in s.iqm})
    if len(tasks) > MAX_PANELS or len(entries) > MAX_METHODS:
        raise UserError(
            f"A figure holds up to {MAX_PANELS} tasks and {MAX_METHODS} methods, and these runs "
            f"have {len(panels)} and {len(entries)}. Name fewer folders, or use --json."
        )
    styles = method_styles(panels, options)
    size = len(tasks) + len(across)
    columns = options.columns or (1 if size == 1 and len(entries) <= 6 else 2)
    width, abreast = WIDTHS[columns], _abreast(size, columns)
    rows, height = math.ceil(size / abreast), min(0.45 + 0.55 * width / abreast, 3)
    if "aggregate" in options.plot:
        height = max(height, *(0.6 + 0.21 * len(each.iqm) for each in summaries))

    with _theme():
        figure = Figure(layout=ConstrainedLayoutEngine(w_pad=0.04, h_pad=0.04))
        grid = [figure.add_subplot(rows, abreast, place + 1) for place in range(size)]
        thinned = [draw_curves(a, p, styles, options) for a, p in zip(grid, tasks, strict=False)]
        for axes, (plot, summary) in zip(grid[len(tasks) :], across, strict=True):
            plot(axes, summary, styles)
        title_lines = sum(
            _fit_labels(grid[start : start + abreast], width / abreast, height)
            for start in range(0, size, abreast)
        )
        legend_lines = _legend(figure, entries, styles, width)
        paragraphs = curves_caption(tasks, options, any(thinned)) if tasks else []
        paragraphs += [aggregate_caption(summary, options) for summary in summaries]
        lines = [
            line
            for text in (*paragraphs, *made_by(shown), *seed_notes(shown))
            for line in textwrap.wrap(printable(text), int(width * 21), break_on_hyphens=False)
        ]
        figure.supxlabel("\n".join(lines), fontsize=6, color="0.3")
        text_lines = 0.75 * len(lines) + legend_lines + title_lines - rows + 1.5
        figure.set_size_inches(width, height * rows + LINE_HEIGHT * text_lines)
    return figure


def render(figure: Figure, kind: str, outlines: bool = False) -> bytes:
    """Return the figure as "png", "pdf" or "svg", without a date, so that reruns are identical.

    With `outlines`, an SVG's text needs no font.
    """
    undated: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    buffer = io.BytesIO()
    with _theme(), matplotlib.rc_context({"svg.fonttype": "path"} if outlines else {}):
        dpi = min(360 if figure.get_figwidth() < 4 else 300, 9000 / figure.get_figheight())
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated.get(kind))
    return buffer.getvalue()


def _abreast(size: int, columns: int) -> int:
    """How many panels share a row."""
    if columns == 1:
        return 1 if size <= 3 else 2
    return 2 if size == 4 else min(size, 3) if size in (1, 2, 3, 5, 6, 9) else 4


def _fit_labels(row: list[Axes], width: float, height: float) -> int:
    """Wrap a row's texts to its panels' inches, and return the lines of its tallest title."""
    names = ["", *(axes.get_ylabel() for axes in row)]
    for axes, left, name in zip(row, names, names[1:], strict=False):
        title, room = printable(axes.get_title()), int((width - 0.25) * 16)
        parts = title.rsplit(" \u00b7 ", 1) if len(title) > room else [title]
        axes.set_title("\n".join(textwrap.fill(part, room, max_lines=4) for part in parts))
        axes.set_xlabel(textwrap.fill(printable(axes.get_xlabel()), int((width - 0.3) * 18)))
        label = textwrap.fill(printable(name), int((height - 0.3) * 18), max_lines=3)
        axes.set_ylabel("" if name == left else label)
    return max(axes.get_title().count("\n") + 1 for axes in row)


def _entries(panels: list[Panel], only: set[str] | None) -> dict[str, str]:
    """The legend's text for each label."""
    groups = split((group for panel in panels for group in panel.groups), lambda g: g.label)
    labels = sorted(groups if only is None else only, key=natural)
    rules = [label for panel in panels for label in panel.baselines if only is None]
    entries = {label: f"{printable(label)}, n={_seeds(groups[label])}" for label in labels}
    return entries | {label: printable(label) for label in rules if label not in entries}


def _seeds(groups: list[Group]) -> str:
    def between(sizes: list[int]) -> str:
        return str(sizes[0]) if len(set(sizes)) == 1 else f"{min(sizes)}\u2013{max(sizes)}"

    total = between([len(group.members) for group in groups])
    counted = between([len(group.runs) for group in groups])
    return f"{counted} of {total}" if any(group.left_out for group in groups) else counted


def _wrapped(entry: str, width: float) -> list[str]:
    return textwrap.wrap(entry, int((width - 0.6) * CHARACTERS_PER_INCH), max_lines=4)


def _legend_shape(entries: dict[str, str], width: float) -> tuple[int, int]:
    """The columns that fit in `width` inches, and the lines of text that they then take."""
    texts = [_wrapped(entry, width) for entry in entries.values()]
    shape = 1, sum(map(len, texts))
    for columns in range(2, len(texts) + 1):
        parts = [[texts[i] for i in part] for part in np.array_split(range(len(texts)), columns)]
        lines = [[line for text in part for line in text] for part in parts]
        needed = sum(0.36 + max(map(len, column)) / CHARACTERS_PER_INCH for column in lines)
        if needed <= width and max(map(len, lines)) < shape[1]:
            shape = columns, max(map(len, lines))
    return shape


def _legend(figure: Figure, entries: dict[str, str], styles: dict[str, Style], width: float) -> int:
    """Return the lines that it takes."""
    columns, lines = _legend_shape(entries, width)
    legend = figure.legend(
        [Line2D([], [], **styles[label]) for label in entries],
        ["x"] * len(entries),
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        columnspacing=1.2,
        labelspacing=0.35,
        handlelength=1.8,
        handletextpad=0.5,
    )
    # Set afterwards, because matplotlib drops entries whose names begin with an underscore.
    for text, entry in zip(legend.get_texts(), entries.values(), strict=True):
        text.set_text("\n".join(_wrapped(entry, width)))
    return lines
