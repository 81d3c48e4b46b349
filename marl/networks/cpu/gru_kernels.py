"""Compiled passes of a GRU over packed sequences.

Rows are time-major, with the longest sequence first: step t owns the next `sizes[t]` rows.
Each gate has its own plane, so that every inner loop is flat and vectorises. Work goes by
blocks of steps: large enough for efficient products, and small enough to stay in the cache.
"""

import numpy as np

from marl.common.compiled import jit

F = np.float32
FUSED = {"contract"}  # fused multiply-adds only: NaN and the order of sums are kept
BLOCK_ROWS = 128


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
def candidate_state(
    candidate: np.ndarray, reset: np.ndarray, hidden_term: np.ndarray, bias: np.ndarray
) -> None:
    for i in range(candidate.size):
        hidden_term[i] += bias[i]
        candidate[i] = F(2) * _sigmoid(F(2) * (candidate[i] + reset[i] * hidden_term[i])) - F(1)


@jit(fastmath=FUSED)
def blend(
    out: np.ndarray, before: np.ndarray, update_gate: np.ndarray, candidate: np.ndarray
) -> None:
    for i in range(out.size):
        out[i] = candidate[i] + update_gate[i] * (before[i] - candidate[i])


@jit(fastmath=FUSED)
def _add(total: np.ndarray, term: np.ndarray) -> None:
    for i in range(total.size):
        total[i] += term[i]


@jit
def _blocks(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each step and the first step of each block, with their ends."""
    rows, steps = np.zeros(len(sizes) + 1, np.int64), np.zeros(len(sizes) + 1, np.int64)
    count = 0
    for t in range(len(sizes)):
        rows[t + 1] = rows[t] + sizes[t]
        if rows[t + 1] - rows[steps[count]] >= BLOCK_ROWS or t == len(sizes) - 1:
            count += 1
            steps[count] = t + 1
    return rows, steps[: count + 1]


@jit(fastmath=FUSED)
def forward(
    x: np.ndarray,
    w_input: np.ndarray,
    w_hidden: np.ndarray,
    bias: np.ndarray,
    sizes: np.ndarray,
    hidden: np.ndarray,
    gates: np.ndarray,
) -> None:
    """Fill `hidden` [R, H] from x [R, I], and `gates` [4, R, H] for the backward pass.

    Its planes are r, z, n and W_hn h + b_hn, as `torch.nn.GRU` names them.
    Without a backward pass it needs only a block's rows. Weights are [3, in, H], and `bias`
    [4, sizes[0] * H] is repeated for each row.
    """
    rows, blocks = _blocks(sizes)
    zeros = np.zeros((sizes[0], hidden.shape[1]), F)
    scratch = np.empty(zeros.shape, F)
    for block in range(len(blocks) - 1):
        first, last = rows[blocks[block]], rows[blocks[block + 1]]
        shift = 0 if gates.shape[1] == len(x) else first
        for k in range(3):
            np.dot(x[first:last], w_input[k], gates[k][first - shift : last - shift])
        for t in range(blocks[block], blocks[block + 1]):
            size, a, b = sizes[t], rows[t] - shift, rows[t + 1] - shift
            before = hidden[rows[t - 1] : rows[t - 1] + size] if t else zeros
            reset, update_gate, candidate = (
                gates[0][a:b].ravel(),
                gates[1][a:b].ravel(),
                gates[2][a:b].ravel(),
            )
            for k in range(3):
                _add(gates[k][a:b].ravel(), bias[k])
            for k in range(2):
                np.dot(before, w_hidden[k], scratch[:size])
                open_gate(gates[k][a:b].ravel(), scratch.ravel())
            np.dot(before, w_hidden[2], gates[3][a:b])
            candidate_state(candidate, reset, gates[3][a:b].ravel(), bias[3])
            blend(hidden[rows[t] : rows[t + 1]].ravel(), before.ravel(), update_gate, candidate)


@jit(fastmath=FUSED)
def _gate_gradients(
    d: np.ndarray, before: np.ndarray, gates: np.ndarray, row: int, d_gates: np.ndarray, at: int
) -> None:
    """For one step's rows, turn the next state's gradient `d` into those before each activation.

    The rows start at `row` in `gates` and at `at` in `d_gates`. `d` leaves as the share that
    passes straight to the state `before`.
    """
    reset, update_gate = gates[0][row:].ravel(), gates[1][row:].ravel()
    candidate, hidden_term = gates[2][row:].ravel(), gates[3][row:].ravel()
    d_reset, d_update_gate = d_gates[0][at:].ravel(), d_gates[1][at:].ravel()
    d_candidate, d_hidden_term = d_gates[2][at:].ravel(), d_gates[3][at:].ravel()
    for i in range(d.size):
        d_candidate[i] = d[i] * (F(1) - update_gate[i]) * (F(1) - candidate[i] * candidate[i])
    for i in range(d.size):
        d[i] *= update_gate[i]
        d_update_gate[i] = d[i] * (F(1) - update_gate[i]) * (before[i] - candidate[i])
    for i in range(d.size):
        d_hidden_term[i] = d_candidate[i] * reset[i]
        d_reset[i] = d_hidden_term[i] * (F(1) - reset[i]) * hidden_term[i]


@jit(fastmath=FUSED)
def _add_product(total: np.ndarray, left: np.ndarray, right: np.ndarray, room: np.ndarray) -> None:
    np.dot(left, right, room[: total.size].reshape(total.shape))
    _add(total.ravel(), room)


@jit(fastmath=FUSED)
def backward(
    d_hidden: np.ndarray,
    x: np.ndarray,
    w_input: np.ndarray,
    w_hidden: np.ndarray,
    sizes: np.ndarray,
    hidden: np.ndarray,
    gates: np.ndarray,
    d_x: np.ndarray,
    d_w_input: np.ndarray,
    d_w_hidden: np.ndarray,
    d_bias: np.ndarray,
) -> None:
    """Fill `d_x` and add to the other gradients. Weights are [3, H, in]; `d_bias` is as `bias`."""
    rows, blocks = _blocks(sizes)
    width, most = hidden.shape[1], BLOCK_ROWS + sizes[0]
    carried = np.zeros((sizes[0], width), F)  # rows whose sequence has ended stay zero
    d_gates, before = np.empty((4, most, width), F), np.empty((most, width), F)
    room = np.empty(max(most, width) * max(width, x.shape[1]), F)
    for block in range(len(blocks) - 2, -1, -1):
        first, last = rows[blocks[block]], rows[blocks[block + 1]]
        for t in range(blocks[block + 1] - 1, blocks[block] - 1, -1):
            a, b, d = rows[t] - first, rows[t + 1] - first, carried[: sizes[t]]
            state, source = before[a:b].ravel(), hidden[rows[t - 1] if t else 0 :].ravel()
            for i in range(state.size):
                state[i] = source[i] if t else F(0)
            _add(d.ravel(), d_hidden[rows[t] :].ravel())
            _gate_gradients(d.ravel(), state, gates, rows[t], d_gates, a)
            for k in range(3):
                _add_product(d, d_gates[3 if k == 2 else k][a:b], w_hidden[k], room)
            for k in range(4):
                _add(d_bias[k][: d.size], d_gates[k][a:b].ravel())
        count = last - first
        np.dot(d_gates[0][:count], w_input[0], d_x[first:last])
        for k in range(3):
            if k:
                _add_product(d_x[first:last], d_gates[k][:count], w_input[k], room)
            _add_product(d_w_input[k], d_gates[k][:count].T, x[first:last], room)
            _add_product(d_w_hidden[k], d_gates[3 if k == 2 else k][:count].T, before[:count], room)
