"""One task's panel: a line and a band per method."""

import math
import zlib
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.text import Annotation
from matplotlib.ticker import FuncFormatter, MaxNLocator

from marl.analysis import statistics
from marl.analysis.grouping import Group, Panel
from marl.analysis.options import Options
from marl.analysis.runs import Curve
from marl.analysis.smoothing import smooth, span_of
from marl.analysis.styles import Style
from marl.analysis.text import X_TITLES, count, with_origin

STRETCHES = 500  # across a panel, each narrower than a line, so that dense curves lose nothing


def draw_curves(axes: Axes, panel: Panel, styles: Mapping[str, Style], options: Options) -> bool:
    """Return whether part of some line rests on only some of its seeds."""
    # The more seeds a panel holds, the fainter each, so that the bands stay readable.
    faint = max(0.03, min(0.5, 0.8 / math.sqrt(len(panel.runs)))) if options.show_seeds else 0
    span, thinned = span_of(panel, options), False
    for group in panel.groups:
        style = styles[group.label]
        if curves := [smooth(curve, span, options) for curve in group.curves]:
            thinned |= _draw_group(axes, group, curves, style, options.statistic, faint)
        for run in (run for run in group.left_out if panel.metric in run.curves):
            x, y, _ = smooth(run.curves[panel.metric], span, options)
            axes.plot(x, y, ":x", color=style["color"], lw=0.7, markevery=[-1], ms=4, mew=0.8)
    for label, value in panel.baselines.items():
        axes.axhline(value, **styles[label]).set_marker("")

    axes.set_title(with_origin(panel.task, panel.suite))
    axes.set(xlabel=X_TITLES[panel.unit], ylabel=panel.measure)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: count(value)))
    axes.autoscale_view()
    axes.set_xlim(0, 1.02 * max(curve.x[-1] for *_, curve in panel.drawn()) or 1)
    if panel.metric.endswith("win_rate"):
        axes.set_ylim(-0.03, 1.03)
    _stack_counts(axes)
    return thinned


def _stack_counts(axes: Axes) -> None:
    """Move each "n=" a line further from its curve for every earlier one that ends close by."""
    counts = [text for text in axes.texts if isinstance(text, Annotation)]
    ends = [axes.transLimits.transform(text.xy) for text in counts]  # as shares of the panel
    for i, text in enumerate(counts):
        close = sum((abs(end - ends[i]) < (0.2, 0.1)).all() for end in ends[:i])
        across, up = text.xyann
        text.xyann = across, up + math.copysign(8 * close, up)


def marked(x: np.ndarray, style: Style) -> list[int]:
    """Five of a line's points [X] for its markers, staggered so that methods' do not coincide."""
    stagger = 0.2 + 0.6 * zlib.crc32(style["color"].encode()) / 2**32
    marks = x[0] + (x[-1] - x[0]) * (np.arange(5) + stagger) / 5
    return np.unique(np.searchsorted(x, marks).clip(max=len(x) - 1)).tolist()


def _draw_group(
    axes: Axes, group: Group, curves: list[Curve], style: Style, statistic: str, alpha: float
) -> bool:
    """Draw one method from its seeds' smoothed curves. `alpha` is the opacity of single seeds."""
    colour, stop = style["color"], group.end
    x, values = statistics.aligned(curves)
    present = np.isfinite(values).sum(axis=0)
    # The best seeds stop first, and a line that went on without them would seem to collapse.
    for row, run, curve in zip(values, group.runs, group.curves, strict=True):
        if run.at_target:
            row[x > curve.x[-1]] = curve.y[-1]
    centre, low, high = statistics.band(values, statistic)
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
        axes.add_collection(LineCollection(paths, colors=colour, linewidths=0.4, alpha=alpha))
        for point in (path[0] for path in paths if len(path) == 1):
            axes.plot(*point, ".", color=colour, alpha=alpha)

    # Seeds start a few steps apart. A line through that sliver would only jump about.
    margin = 0.02 * (x[-1] - x[0])
    start = max(curve.x[0] for curve in curves if curve.x[0] <= x[0] + margin)
    whole = present == len(curves)
    partial = (present > 0) & ~whole & (x >= start) & (x <= stop)
    axes.fill_between(x, low, high, where=whole | partial, color=colour, alpha=0.16, linewidth=0)
    if whole.any():
        axes.plot(x[whole], centre[whole], markevery=marked(x[whole], style), **style)
    if partial.any():
        axes.plot(x, np.where(partial, centre, np.nan), color=colour, lw=1.2, ls=(0, (2, 1.2)))
        end = np.flatnonzero(partial)[-1]
        axes.annotate(
            f"n={present[end]}",
            (x[end], centre[end]),
            xytext=(-2, -9 if centre[end] > np.nanmean(centre) else 4),
            textcoords="offset points",
            ha="right",
            fontsize=6,
            color=colour,
        )
    return bool(partial.any())
