"""Learned joint values beside true ones, as heat maps."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from marl.analysis.text import printable
from marl.common.errors import UserError

FRAME = "#F0B000"
MAX_STATES = 24
MAX_LABELLED = 12  # cells along a side, beyond which their numbers would overlap


def as_matrix(table: np.ndarray) -> tuple[np.ndarray, list[str], str]:
    """Give agent 1 the rows and the rest the columns. Also returns their labels and title."""
    labels = [",".join(map(str, actions)) for actions in np.ndindex(table.shape[1:])]
    owners = {1: "", 2: "agent 2"}.get(table.ndim, f"agents 2 to {table.ndim}")
    return table.reshape(len(table), -1), labels, owners


def value_text(value: float) -> str:
    return f"{round(float(value), 2) + 0.0:.2f}" if abs(value) < 1e4 else f"{value:.3g}"


def draw_values(
    title: str, states: Sequence[tuple[str, Mapping[str, np.ndarray], tuple[int, ...]]]
) -> Figure:
    """Draw a row per state, given as its name, its tables by title, and the greedy action."""
    if len(states) > MAX_STATES:
        raise UserError(f"A figure holds at most {MAX_STATES} states. Leave out --out.")
    tables = [table for _, titled, _ in states for table in titled.values()]
    height, width = (min(side, MAX_LABELLED) for side in as_matrix(tables[0])[0].shape)
    columns = len(states[0][1])
    size = columns * max(0.55 * width + 0.7, 2.6) + 1, len(states) * (0.5 * height + 1.1) + 0.8
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(printable(title), parse_math=False, fontsize=11)
    figure.supxlabel("The frame marks the agents' greedy joint action.", fontsize=9)
    # One scale for all, so that equal values look equal.
    norm = CenteredNorm(halfrange=max(max(np.abs(table).max() for table in tables), 1e-6))
    grid = figure.subplots(len(states), columns, squeeze=False)
    for row, (name, titled, greedy) in zip(grid, states, strict=True):
        for axes, (label, table) in zip(row, titled.items(), strict=True):
            image = _draw_table(axes, table, greedy, norm)
            axes.set_title(f"{name}: {label}", fontsize=10)
    figure.colorbar(image, ax=grid, label="Value", aspect=15 * len(states))
    return figure


def _draw_table(
    axes: Axes, table: np.ndarray, greedy: tuple[int, ...], norm: CenteredNorm
) -> AxesImage:
    matrix, labels, owners = as_matrix(table)
    image = axes.imshow(matrix, cmap="RdBu", norm=norm, aspect="auto", interpolation="nearest")
    rows, columns = (range(0, side, -(-side // MAX_LABELLED)) for side in matrix.shape)
    axes.set_yticks(rows)
    axes.set_xticks(columns, [labels[c] for c in columns], rotation=90 * (table.ndim > 4))
    axes.set(xlabel=owners, ylabel="agent 1")
    if max(matrix.shape) <= MAX_LABELLED:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 * norm.halfrange else "black"
            text = value_text(value)
            axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=9)
    row, column = divmod(int(np.ravel_multi_index(greedy, table.shape)), matrix.shape[1])
    corner = (column - 0.5, row - 0.5)
    axes.add_patch(Rectangle(corner, 1, 1, fill=False, ec=FRAME, lw=3, clip_on=False, zorder=3))
    return image
