"""Panels across tasks: interquartile means and performance profiles (Agarwal et al., 2021)."""

import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from marl.analysis.curve_plot import marked
from marl.analysis.scores import AcrossTasks
from marl.analysis.statistics import performance_profile
from marl.analysis.styles import Style
from marl.analysis.text import metric_title, printable

LEVELS = np.linspace(0, 1, 201)  # win rates and scaled scores both lie here


def draw_iqm(axes: Axes, summary: AcrossTasks, styles: Mapping[str, Style]) -> None:
    ends = [end for estimate in summary.iqm.values() for end in estimate if end is not None]
    left, right = min(ends) - 0.03, max(ends) + 0.03
    for place, (label, (value, low, high)) in enumerate(summary.iqm.items()):
        style = styles[label]
        if low is not None and high is not None:
            axes.barh(place, high - low, 0.32, low, color=style["color"], alpha=0.4, linewidth=0)
        axes.hlines(place, left, value, color="0.85", linewidth=0.5)
        axes.plot(value, place, **style | {"markersize": style["markersize"] + 1})
        name = textwrap.fill(printable(label), 36, max_lines=1, placeholder="\u2026")
        text = axes.text(left + 0.02 * (right - left), place - 0.17, name, va="bottom", fontsize=6)
        text.set_in_layout(False)
    axes.set(xlim=(left, right), ylim=(len(summary.iqm) - 0.5, -0.85), yticks=[])
    _label(axes, summary, "Interquartile mean")


def draw_profile(axes: Axes, summary: AcrossTasks, styles: Mapping[str, Style]) -> None:
    levels = LEVELS[:-1]
    for label, tasks in summary.samples.items():
        style = styles[label]
        share, low, high = (np.append(row, row[-1]) for row in performance_profile(tasks, levels))
        axes.fill_between(LEVELS, low, high, step="post", color=style["color"], alpha=0.14, lw=0)
        axes.step(LEVELS, share, where="post", markevery=marked(LEVELS, style), **style)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), ylabel="Share of runs above")
    _label(axes, summary, "Performance profile")


def _label(axes: Axes, summary: AcrossTasks, title: str) -> None:
    covered = f"{len(summary.tasks)}"
    covered += f" of {len(summary.panels)}" if summary.tasks_left_out else ""
    axes.set_title(f"{title} \u00b7 {' '.join(filter(None, [covered, summary.suite]))} tasks")
    scale = ", scaled" if summary.normalised else ""
    axes.set_xlabel(metric_title(summary.metric) + scale)
