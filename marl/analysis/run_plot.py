"""The picture that a run keeps of itself, curves.png."""

import io
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from marl.analysis.text import X_TITLES

BLUE, ORANGE, GREY = "#0173b2", "#de8f05", "#949494"
PANEL_INCHES = 4.2


def draw_run(
    title: str,
    rows: Sequence[Mapping[str, float]],
    returns: Sequence[np.ndarray],
    rolling: np.ndarray,
    milestones: Sequence[float],
    unit: str = "steps",
) -> bytes:
    """Return a PNG of the rows of metrics.csv and each evaluation's episode returns.

    `rolling` is the mean score of the last 100 training episodes, from the hundredth on.
    """
    has_wins, has_values = "eval_win_rate" in rows[0], "value_estimate" in rows[0]
    milestones = milestones if unit == "steps" else ()  # only training episodes pass them
    count = 1 + has_wins + has_values + bool(milestones)
    width = PANEL_INCHES * max(count, 1.5)
    lines = [part for line in title.split("\n") for part in textwrap.wrap(line, int(11 * width))]
    height = 3.4 + 0.2 * len(lines)
    figure = Figure(figsize=(width, height))
    # Fixed margins: a layout engine would take longer than the drawing.
    figure.subplots_adjust(0.85 / width, 0.55 / height, 1 - 0.35 / width, 3.15 / height, wspace=0.3)
    figure.suptitle("\n".join(lines), parse_math=False, fontsize=11)
    panels = iter(figure.subplots(1, count, squeeze=False)[0])
    steps = [row["steps"] for row in rows]

    def line(axes: Axes, name: str, label: str, colour: str) -> None:
        if unit != "steps" and name.startswith("train_"):
            return
        values = [row.get(name, np.nan) for row in rows]
        marker = "." if len(rows) < 20 else ""
        axes.plot(steps, values, label=label, color=colour, marker=marker, clip_on=False)

    if has_wins:
        axes = next(panels)
        line(axes, "train_win_rate", "training, with exploration", GREY)
        line(axes, "eval_win_rate", f"greedy, {len(returns[0])} episodes", BLUE)
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _finish(axes, "Win rate", X_TITLES[unit])

    axes = next(panels)
    low, high = np.percentile(returns, [25, 75], axis=1)
    line(axes, "train_return", "training, with exploration", GREY)
    line(axes, "eval_return", "greedy, mean", BLUE)
    axes.fill_between(steps, low, high, color=BLUE, alpha=0.2, lw=0, label="greedy, quartiles")
    _finish(axes, "Return", X_TITLES[unit])

    if has_values:
        axes = next(panels)
        line(axes, "value_estimate", "estimated", ORANGE)
        line(axes, "value_earned", "earned (discounted)", BLUE)
        ends = ([row[name] for row in rows] for name in ("value_estimate", "value_earned"))
        axes.fill_between(steps, *ends, color=ORANGE, alpha=0.15, lw=0, label="gap")
        _finish(axes, "Value of the first state", X_TITLES[unit])

    if milestones:
        axes = next(panels)
        axes.plot(np.arange(len(rolling)) + 100, rolling, color=BLUE, label="last 100 episodes")
        for mark in milestones:
            axes.axhline(mark, color=GREY, linestyle="--", linewidth=1)
        _finish(axes, "Mean training score", "Training episodes")

    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _finish(axes: Axes, y_label: str, x_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8, framealpha=0.8, edgecolor="none")
