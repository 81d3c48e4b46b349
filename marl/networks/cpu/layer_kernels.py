"""Compiled row-by-row layers, which torch runs slowly at widths this small."""

import numpy as np

from marl.common.compiled import jit

F = np.float32
SUMS = {"contract", "reassoc"}  # sums may be vectorised; their order is still fixed
NORM_EPS = F(1e-5)


@jit(fastmath=SUMS)
def norm_relu(
    x: np.ndarray, gain: np.ndarray, bias: np.ndarray, out: np.ndarray, scales: np.ndarray
) -> None:
    """Write relu(layer_norm(x)) to `out` [R, H].

    `x` is left normalised, and `scales` [R] receives each row's reciprocal deviation.
    """
    rows, width = x.shape
    for r in range(rows):
        mean = variance = F(0)
        for i in range(width):
            mean += x[r, i]
        mean /= F(width)
        for i in range(width):
            variance += (x[r, i] - mean) * (x[r, i] - mean)
        scale = F(1) / np.sqrt(variance / F(width) + NORM_EPS)
        scales[r] = scale
        for i in range(width):
            x[r, i] = (x[r, i] - mean) * scale
        for i in range(width):
            y = x[r, i] * gain[i] + bias[i]
            out[r, i] = F(0) if y < F(0) else y


@jit(fastmath=SUMS)
def norm_relu_backward(
    d_out: np.ndarray,
    out: np.ndarray,
    normed: np.ndarray,
    scales: np.ndarray,
    gain: np.ndarray,
    d_x: np.ndarray,
    d_gain: np.ndarray,
    d_bias: np.ndarray,
) -> None:
    """Fill `d_x` [R, H], and add to `d_gain` and `d_bias` [H]."""
    rows, width = out.shape
    for r in range(rows):
        for i in range(width):
            d_x[r, i] = d_out[r, i] * F(out[r, i] > F(0))
        for i in range(width):
            d_gain[i] += d_x[r, i] * normed[r, i]
            d_bias[i] += d_x[r, i]
        mean = along = F(0)
        for i in range(width):
            mean += d_x[r, i] * gain[i]
            along += d_x[r, i] * gain[i] * normed[r, i]
        mean, along, scale = mean / F(width), along / F(width), scales[r]
        for i in range(width):
            d_x[r, i] = (d_x[r, i] * gain[i] - mean - normed[r, i] * along) * scale


@jit(fastmath={"contract"})
def add_target_scores(
    outputs: np.ndarray, wanted: np.ndarray, inputs: np.ndarray, start: int, count: int, first: int
) -> None:
    """Add each target's row of `inputs`, weighted by `wanted` [R, W], to its action's output."""
    width = wanted.shape[1]
    for r in range(len(outputs)):
        for j in range(count):
            row = inputs[r, start + j * width :]
            score = F(0)
            for i in range(width):
                score += wanted[r, i] * row[i]
            outputs[r, first + j] += score


@jit(fastmath={"contract"})
def target_scores_backward(
    d_outputs: np.ndarray,
    d_wanted: np.ndarray,
    inputs: np.ndarray,
    start: int,
    count: int,
    first: int,
) -> None:
    """Add to `d_wanted` [R, W]. In Q-learning only the chosen action has a gradient."""
    width = d_wanted.shape[1]
    for r in range(len(d_outputs)):
        for j in range(count):
            if d_outputs[r, first + j] != 0:
                row = inputs[r, start + j * width :]
                for i in range(width):
                    d_wanted[r, i] += d_outputs[r, first + j] * row[i]


@jit
def sort_units(
    obs: np.ndarray,
    previous: np.ndarray,
    sorted_obs: np.ndarray,
    sorted_previous: np.ndarray,
    places: np.ndarray,
    start: int,
    count: int,
    width: int,
    first: int,
    teammate_width: int,
    healer_flag: int,
) -> None:
    """See `sorting.sort_units`. The sorted arrays come as copies of the originals."""
    n_agents, n_actions = previous.shape[1:]
    distances = np.empty(max(count, n_agents), F)
    for b in range(len(obs)):
        for i in range(n_agents):
            for a in range(n_actions):
                places[b, i, a] = a
            heals = healer_flag >= 0 and n_agents > 1 and obs[b, i, healer_flag] > 0
            for teammates in range(2 if teammate_width else 1):
                block = start + teammates * count * width
                rows, size = (n_agents - 1, teammate_width) if teammates else (count, width)
                for j in range(rows):
                    distance = obs[b, i, block + j * size + 1]
                    distances[j] = distance if distance > 0 else np.inf
                for j in range(rows):
                    rank = 0
                    for k in range(j):
                        rank += distances[k] <= distances[j]
                    for k in range(j + 1, rows):
                        rank += distances[k] < distances[j]
                    if rank != j:
                        for c in range(size):
                            sorted_obs[b, i, block + rank * size + c] = obs[
                                b, i, block + j * size + c
                            ]
                    if heals == teammates:
                        places[b, i, first + j + (heals and j >= i)] = first + rank
            if heals:
                places[b, i, first + i] = first + n_agents - 1
            for a in range(first, n_actions):
                sorted_previous[b, i, places[b, i, a]] = previous[b, i, a]
