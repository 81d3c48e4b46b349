"""Compiled passes of a GRU over packed sequences.

Rows are time-major, with the longest sequence first: step t owns the next `sizes[t]` rows.
Each gate has its own [R, H] plane, so that every inner loop is flat and vectorises.
"""

import numpy as np

from marl.compiled import jit

F = np.float32
FUSED = {"contract"}  # fused multiply-adds only: NaN and the order of sums are kept


@jit(inline="always", fastmath=FUSED)
def _sigmoid(x: np.float32) -> np.float32:
    """1 / (1 + exp(-x)) to float32 precision, in arithmetic that vectorises, unlike `exp`."""
    y = F(-30) if x > F(30) else (F(30) if x < F(-30) else -x)
    # exp(y) = 2^k exp(r) with |r| <= ln(2) / 2. Adding 1.5 * 2^23 rounds, and leaves k in the
    # low bits, from where it is shifted into a float's exponent.
    shifted = F(y * F(1.4426950408889634) + F(12582912))
    r = y - (shifted - F(12582912)) * F(0.6931471805599453)
    series = F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * series)))
    power = np.int32((shifted.view(np.int32) + np.int32(127)) << np.int32(23)).view(F)
    return F(1) / (F(1) + series * power)


@jit(fastmath=FUSED)
def open_gate(gate: np.ndarray, recurrent: np.ndarray) -> None:
    for i in range(gate.size):
        gate[i] = _sigmoid(gate[i] + recurrent[i])


@jit(fastmath=FUSED)
def propose(new: np.ndarray, reset: np.ndarray, echo: np.ndarray, bias: np.ndarray) -> None:
    for i in range(new.size):
        echo[i] += bias[i]
        new[i] = F(2) * _sigmoid(F(2) * (new[i] + reset[i] * echo[i])) - F(1)


@jit(fastmath=FUSED)
def blend(out: np.ndarray, before: np.ndarray, keep: np.ndarray, new: np.ndarray) -> None:
    for i in range(out.size):
        out[i] = new[i] + keep[i] * (before[i] - new[i])


@jit(fastmath=FUSED)
def forward(
    gates: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    sizes: np.ndarray,
    hidden: np.ndarray,
    before: np.ndarray,
    echo: np.ndarray,
) -> None:
    """Fill `hidden` [R, H], and what the backward pass needs.

    `gates` [3, R, H] comes with the input's share of the reset, keep and new gates, and leaves
    with their activations. `weights` [3, H in, H out] is recurrent, and `bias` is the new
    gate's recurrent bias, repeated for `sizes[0]` rows. `before` [R, H] receives each row's
    previous state, and `echo` [R, H] the new gate's recurrent term.
    """
    width = hidden.shape[1]
    scratch = np.empty((sizes[0], width), F)
    reset, keep, new = gates[0].ravel(), gates[1].ravel(), gates[2].ravel()
    flat_hidden, flat_before, flat_echo = hidden.ravel(), before.ravel(), echo.ravel()
    start = 0
    for t in range(len(sizes)):
        stop = start + sizes[t]
        a, b = start * width, stop * width
        state = flat_before[a:b]
        source = flat_hidden[a - sizes[t - 1] * width if t else 0 :]
        for i in range(state.size):
            state[i] = source[i] if t else F(0)
        for k in range(2):
            np.dot(before[start:stop], weights[k], scratch[: sizes[t]])
            open_gate(gates[k].ravel()[a:b], scratch.ravel())
        np.dot(before[start:stop], weights[2], echo[start:stop])
        propose(new[a:b], reset[a:b], flat_echo[a:b], bias)
        blend(flat_hidden[a:b], state, keep[a:b], new[a:b])
        start = stop


@jit(fastmath=FUSED)
def _add(total: np.ndarray, term: np.ndarray) -> None:
    for i in range(total.size):
        total[i] += term[i]


@jit(fastmath=FUSED)
def backward(
    d_hidden: np.ndarray,
    gates: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    before: np.ndarray,
    echo: np.ndarray,
    d_gates: np.ndarray,
) -> None:
    """Fill `d_gates` [4, R, H]: gradients before activation of reset, keep, new and echo.

    `weights` is [3, H out, H in].
    """
    width = d_hidden.shape[1]
    carried = np.zeros(sizes[0] * width, F)  # rows whose sequence has ended stay zero
    scratch = np.empty((sizes[0], width), F)
    stop = len(d_hidden)
    for t in range(len(sizes) - 1, -1, -1):
        start = stop - sizes[t]
        a, b = start * width, stop * width
        reset, keep, new = gates[0].ravel()[a:b], gates[1].ravel()[a:b], gates[2].ravel()[a:b]
        d_reset, d_keep = d_gates[0].ravel()[a:b], d_gates[1].ravel()[a:b]
        d_new, d_echo = d_gates[2].ravel()[a:b], d_gates[3].ravel()[a:b]
        state, recurrent, d = before.ravel()[a:b], echo.ravel()[a:b], carried[: b - a]
        _add(d, d_hidden.ravel()[a:b])
        for i in range(d.size):
            d_new[i] = d[i] * (F(1) - keep[i]) * (F(1) - new[i] * new[i])
        for i in range(d.size):
            d[i] *= keep[i]
            d_keep[i] = d[i] * (F(1) - keep[i]) * (state[i] - new[i])
        for i in range(d.size):
            d_echo[i] = d_new[i] * reset[i]
            d_reset[i] = d_echo[i] * (F(1) - reset[i]) * recurrent[i]
        for k in range(3):
            np.dot(d_gates[3 if k == 2 else k][start:stop], weights[k], scratch[: sizes[t]])
            _add(d, scratch.ravel())
        stop = start
