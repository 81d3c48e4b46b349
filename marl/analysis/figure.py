"""The comparison figure: a panel per task, a line and a band per method."""

import io
import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import seaborn
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from marl.analysis import statistics
from marl.analysis.caption import caption
from marl.analysis.grouping import Group, Panel, natural
from marl.analysis.text import X_TITLES, count, printable, with_origin
from marl.common.errors import UserError

MAX_PANELS = 100
MAX_METHODS = 64
PANEL_WIDTH, PANEL_HEIGHT, LINE_HEIGHT = 3.6, 2.8, 0.18  # inches
CHARACTERS_PER_INCH = 15
STRETCHES = 500  # across a panel, each narrower than a line, so that dense curves lose nothing

# Okabe and Ito's colours for colour-blind readers, with Tol's wine for their faint yellow,
# then Tol's olive and indigo, and grey.
# Markers tell methods apart in greyscale too, and where there are more methods than colours.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#222222",
    "#882255",
    "#999933",
    "#332288",
    "#999999",
)
MARKERS = "os^Dv<>h"
DASHES = ((0, (6, 2)), "-.", ":", (0, (6, 2, 1, 2, 1, 2)))  # for baselines


@contextmanager
def _theme() -> Iterator[None]:
    settings: Any = {
        **seaborn.axes_style("whitegrid"),
        **seaborn.plotting_context("paper"),
        "font.sans-serif": ["DejaVu Sans"],  # ships with matplotlib, so figures repeat anywhere
        "grid.color": "0.92",
        "axes.edgecolor": "0.3",
        "axes.linewidth": 0.8,
        "legend.fontsize": 8.5,
        "text.parse_math": False,  # a $ in a name is a dollar sign
        "text.usetex": False,
        "pdf.fonttype": 42,  # journals refuse Type 3 fonts
        "svg.fonttype": "none",
        "svg.hashsalt": "marl",
    }
    with matplotlib.rc_context(settings):
        yield


def draw(panels: list[Panel], statistic: str, smooth: int, show_seeds: bool) -> Figure:
    labels = sorted({group.label for panel in panels for group in panel.groups}, key=natural)
    if len(panels) > MAX_PANELS or len(labels) > MAX_METHODS:
        raise UserError(
            f"A figure holds up to {MAX_PANELS} tasks and {MAX_METHODS} methods, and these runs "
            f"have {len(panels)} and {len(labels)}. Name fewer folders, or use --json."
        )
    rules = dict.fromkeys(label for panel in panels for label in panel.baselines)
    styles: dict[str, dict[str, Any]] = _styles(labels, panels)
    styles |= {
        label: {"color": "0.25", "linewidth": 1.1, "linestyle": dashes}
        for label, dashes in zip(rules, cycle(DASHES), strict=False)
        if label not in labels
    }
    columns = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    scale = 1.4 if len(panels) == 1 else 1
    width = PANEL_WIDTH * scale * columns

    entries = [
        {group.label: _entry(group) for group in panel.groups}
        | {label: printable(label) for label in panel.baselines}
        for panel in panels
    ]
    shared = all(some == entries[0] for some in entries)
    legend_width = width if shared else PANEL_WIDTH - 0.4
    heights = [_legend_shape(some, legend_width)[1] for some in entries]
    by_row = [max(heights[start : start + columns]) for start in range(0, len(panels), columns)]
    with _theme():
        figure = Figure(layout=ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06))
        grid = figure.subplots(rows, columns, squeeze=False).ravel()
        thinned = False
        for axes, panel, some in zip(grid, panels, entries, strict=False):
            # The more seeds a panel holds, the fainter each, so that the bands stay readable.
            faint = max(0.03, min(0.5, 0.8 / math.sqrt(len(panel.runs)))) if show_seeds else 0
            for group in panel.groups:
                style = styles[group.label]
                if group.curves:
                    thinned |= _draw_group(axes, group, style, statistic, smooth, faint)
                _draw_left_out(axes, group, panel.metric, style["color"], smooth)
            for label, value in panel.baselines.items():
                axes.axhline(value, **styles[label] | {"marker": ""})
            _label_axes(axes, panel)
            if not shared:
                _legend(axes, some, styles, legend_width, loc="upper center", anchor=(0.5, -0.2))
        for axes in grid[len(panels) :]:
            axes.remove()
        if shared:
            _legend(figure, entries[0], styles, width, loc="outside upper center", anchor=None)
        lines = [
            line
            for text in caption(panels, statistic, smooth, show_seeds, thinned)
            for line in textwrap.wrap(printable(text), int(width * (CHARACTERS_PER_INCH + 2)))
        ]
        figure.supxlabel("\n".join(lines), fontsize=7.5, color="0.3")
        text_lines = len(lines) + (heights[0] if shared else sum(by_row))
        figure.set_size_inches(width, PANEL_HEIGHT * scale**0.5 * rows + LINE_HEIGHT * text_lines)
    return figure


def render(figure: Figure, kind: str) -> bytes:
    """Return the figure as "png", "pdf" or "svg", without a date, so that reruns are identical."""
    undated: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    buffer = io.BytesIO()
    with _theme():
        dpi = min(250, 4000 / max(figure.get_size_inches()))
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated.get(kind))
    return buffer.getvalue()


def _styles(labels: list[str], panels: list[Panel]) -> dict[str, dict[str, Any]]:
    """One style per method, in a colour that no other in its panels has, while colours last."""
    together = [{group.label for group in panel.groups} for panel in panels]
    styles: dict[str, dict[str, Any]] = {}
    for label in labels:
        neighbours = set().union(*(some for some in together if label in some))
        near = Counter(styles[other]["color"] for other in neighbours & styles.keys())
        used = Counter(style["color"] for style in styles.values())
        colour = min(COLOURS, key=lambda colour: (near[colour], used[colour]))
        marker = MARKERS[(COLOURS.index(colour) + used[colour]) % len(MARKERS)]
        styles[label] = _style(colour, marker)
    return styles


def _style(colour: str, marker: str) -> dict[str, Any]:
    return {
        "color": colour,
        "linewidth": 1.6,
        "marker": marker,
        "markersize": 4.8 if marker in "osD" else 5.8,
        "markeredgecolor": "white",
        "markeredgewidth": 0.5,
    }


def _draw_group(
    axes: Axes, group: Group, style: dict[str, Any], statistic: str, smooth: int, alpha: float
) -> bool:
    """Draw one method, and return whether part of its line rests on only some of the seeds.

    `alpha` is the opacity of single seeds.
    """
    curves = [statistics.smoothed(curve, smooth) for curve in group.curves]
    colour = style["color"]
    x, values = statistics.aligned(curves)
    centre, low, high = statistics.band(values, statistic)
    present = np.isfinite(values).sum(axis=0)
    edges = np.flatnonzero(np.diff(present))
    kept = np.union1d(
        statistics.outline(centre, low, high, stretches=STRETCHES), [*edges, *edges + 1, 0]
    )
    x, centre, low, high, present = (line[kept] for line in (x, centre, low, high, present))
    if alpha and len(curves) > 1:
        paths = [
            np.column_stack([curve.x, curve.y])[statistics.outline(curve.y, stretches=STRETCHES)]
            for curve in curves
        ]
        axes.add_collection(LineCollection(paths, colors=colour, linewidths=0.5, alpha=alpha))
        for point in (path[0] for path in paths if len(path) == 1):
            axes.plot(*point, ".", color=colour, alpha=alpha)

    # Seeds start and end a few steps apart. A line through those slivers would only jump about.
    margin = 0.02 * (x[-1] - x[0])
    start = max(curve.x[0] for curve in curves if curve.x[0] <= x[0] + margin)
    stop = min(curve.x[-1] for curve in curves if curve.x[-1] >= x[-1] - margin)
    whole = present == len(curves)
    partial = (present > 0) & ~whole & (x >= start) & (x <= stop)
    axes.fill_between(x, low, high, where=whole | partial, color=colour, alpha=0.16, linewidth=0)
    if whole.any():
        first, last = x[whole][[0, -1]]
        stagger = 0.2 + 0.6 * COLOURS.index(colour) / len(COLOURS)
        marks = np.linspace(first, last, 6)[:-1] + (last - first) / 5 * stagger
        every = np.unique(np.searchsorted(x[whole], marks).clip(max=whole.sum() - 1)).tolist()
        axes.plot(x[whole], centre[whole], markevery=every, zorder=3, **style)
    if partial.any():
        axes.plot(x, np.where(partial, centre, np.nan), color=colour, lw=1.6, ls=(0, (2, 1.2)))
        end = np.flatnonzero(partial)[-1]
        axes.annotate(
            f"n={present[end]}",
            (x[end], centre[end]),
            xytext=(-2, -9 if centre[end] > np.nanmean(centre) else 4),
            textcoords="offset points",
            ha="right",
            fontsize=7,
            color=colour,
        )
    return bool(partial.any())


def _draw_left_out(axes: Axes, group: Group, metric: str, colour: str, smooth: int) -> None:
    for run in group.left_out:
        if metric in run.curves:
            x, y, _ = statistics.smoothed(run.curves[metric], smooth)
            axes.plot(x, y, ":x", color=colour, linewidth=0.8, markevery=[-1], markersize=5, mew=1)


def _label_axes(axes: Axes, panel: Panel) -> None:
    title = with_origin(panel.task, panel.suite)
    axes.set_title(textwrap.fill(printable(title), 44, max_lines=3))
    axes.set_xlabel(X_TITLES[panel.unit])
    axes.set_ylabel(textwrap.fill(printable(panel.measure), 32, max_lines=2))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: count(value)))
    axes.autoscale_view()
    end = max(curve.x[-1] for _, _, curve in panel.drawn())
    axes.set_xlim(0, 1.02 * end or 1)
    if panel.metric.endswith("win_rate"):
        axes.set_ylim(-0.03, 1.03)
    seaborn.despine(ax=axes)


def _entry(group: Group) -> str:
    total = f" of {len(group.members)}" if group.left_out else ""
    return f"{printable(group.label)}, n={len(group.runs)}{total}"


def _wrapped(entry: str, width: float) -> list[str]:
    return textwrap.wrap(entry, int((width - 0.6) * CHARACTERS_PER_INCH), max_lines=4)


def _legend_shape(entries: dict[str, str], width: float) -> tuple[int, int]:
    """The columns that fit in `width` inches, and the lines of text that they then take."""
    texts = [_wrapped(entry, width) for entry in entries.values()]
    shape = 1, sum(map(len, texts))
    for columns in range(2, len(texts) + 1):
        parts = [[texts[i] for i in part] for part in np.array_split(range(len(texts)), columns)]
        lines = [[line for text in part for line in text] for part in parts]
        needed = sum(0.55 + max(map(len, column)) / CHARACTERS_PER_INCH for column in lines)
        if needed <= width and max(map(len, lines)) < shape[1]:
            shape = columns, max(map(len, lines))
    return shape


def _legend(
    owner: Any,
    entries: dict[str, str],
    styles: dict[str, dict[str, Any]],
    width: float,
    loc: str,
    anchor: tuple[float, float] | None,
) -> None:
    legend = owner.legend(
        [Line2D([], [], **styles[label]) for label in entries],
        ["x"] * len(entries),
        loc=loc,
        bbox_to_anchor=anchor,
        ncols=_legend_shape(entries, width)[0],
        frameon=False,
        columnspacing=1.2,
        handlelength=1.8,
        handletextpad=0.5,
    )
    # Set afterwards, because matplotlib drops entries whose names begin with an underscore.
    for text, entry in zip(legend.get_texts(), entries.values(), strict=True):
        text.set_text("\n".join(_wrapped(entry, width)))
