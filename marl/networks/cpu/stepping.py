"""The built-in agent's step as a few compiled calls, for playing on the CPU.

A step is some twenty small operations, on which torch spends more time in dispatch than in
arithmetic. Episodes that have ended are skipped as well.
"""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from marl.common.compiled import jit
from marl.networks.agents.standard import StandardAgent, Tower, previous_width
from marl.networks.cpu import layer_kernels
from marl.networks.cpu.gru_kernels import blend, candidate_state, open_gate

F = np.float32


class CompiledStepper:
    """Plays B episodes with the weights that the network has now."""

    def __init__(self, network: StandardAgent, n_episodes: int) -> None:
        self.previous_width = previous_width(network.config, network.spec)
        self.id_width = network.spec.n_agents * network.config.agent_id
        self.towers = [_Weights(tower) for tower in network.towers]
        self.groups = [np.array(agents) for agents in network.groups]
        self.memory = np.zeros((n_episodes, network.spec.n_agents, network.memory_dim), F)
        self.shape = (n_episodes, network.spec.n_agents, network.n_outputs)

    def step(self, obs: np.ndarray, previous: np.ndarray, playing: np.ndarray) -> np.ndarray:
        """Return outputs [B, N, K] for the episodes that `playing` lists, and zeros elsewhere."""
        outputs = np.zeros(self.shape, F)
        obs = np.ascontiguousarray(obs, F)
        for tower, agents in zip(self.towers, self.groups, strict=True):
            inputs = _gather(obs, previous, playing, agents, self.previous_width, self.id_width)
            features = inputs
            for weight, bias, norm in tower.encoder:
                features = _encode(features, weight, bias, norm)
            if tower.gru:
                features = _remember(features, self.memory, playing, agents, *tower.gru)
            values = _linear(features, *tower.head)
            if tower.targets:
                wanted = _linear(features, *tower.targets)
                layer_kernels.add_target_scores(values, wanted, inputs, *tower.places)
            _scatter(values, outputs, playing, agents)
        return outputs


class _Weights:
    """A tower's parameters as arrays, with matrices laid out [in, out]."""

    def __init__(self, tower: Tower) -> None:
        self.encoder = []
        layers = list(tower.encoder)
        for linear, activation in zip(layers[::2], layers[1::2], strict=True):
            norm = [_array(parameter) for parameter in activation.parameters()]
            self.encoder.append(
                (*_linear_arrays(linear.parameters()), np.array(norm or np.zeros((0, 0)), F))
            )
        self.head = _linear_arrays(tower.head_weights())
        self.gru: tuple[np.ndarray, ...] = ()
        self.targets: tuple[np.ndarray, ...] = ()
        if tower.gru:
            width = tower.gru.hidden_size
            w_input, w_hidden, b_input, b_hidden = tower.gru.parameters()
            self.gru = (
                *(_array(weight.view(3, width, -1).mT) for weight in (w_input, w_hidden)),
                *(_array(bias.view(3, width)) for bias in (b_input, b_hidden)),
            )
        if (layout := tower.targets) and tower.target_weights:
            self.targets = _linear_arrays(tower.target_weights.parameters())
            self.places = (layout.start, layout.count, layout.first_action)


def _array(parameter: Tensor) -> np.ndarray:
    return parameter.detach().contiguous().numpy()


def _linear_arrays(layer: Iterable[Tensor]) -> tuple[np.ndarray, np.ndarray]:
    weight, bias = layer
    return _array(weight.T), _array(bias)


@jit
def _gather(
    obs: np.ndarray,
    previous: np.ndarray,
    playing: np.ndarray,
    agents: np.ndarray,
    previous_width: int,
    id_width: int,
) -> np.ndarray:
    width = obs.shape[2]
    inputs = np.zeros((len(playing) * len(agents), width + previous_width + id_width), F)
    for r in range(len(inputs)):
        episode, agent = playing[r // len(agents)], agents[r % len(agents)]
        for i in range(width):
            inputs[r, i] = obs[episode, agent, i]
        for i in range(previous_width):
            inputs[r, width + i] = previous[episode, agent, i]
        if id_width:
            inputs[r, width + previous_width + agent] = 1
    return inputs


@jit
def _scatter(rows: np.ndarray, table: np.ndarray, playing: np.ndarray, agents: np.ndarray) -> None:
    for r in range(len(rows)):
        episode, agent = playing[r // len(agents)], agents[r % len(agents)]
        for i in range(rows.shape[1]):
            table[episode, agent, i] = rows[r, i]


@jit
def _linear(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), len(bias)), F)
    np.dot(x, weight, out)
    for r in range(len(out)):
        for i in range(len(bias)):
            out[r, i] += bias[i]
    return out


@jit
def _encode(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, norm: np.ndarray) -> np.ndarray:
    summed = _linear(x, weight, bias)
    out = np.empty(summed.shape, F)
    if len(norm):
        layer_kernels.norm_relu(summed, norm[0], norm[1], out, np.empty(len(out), F))
    else:
        for r in range(len(out)):
            for i in range(len(bias)):
                out[r, i] = F(0) if summed[r, i] < F(0) else summed[r, i]
    return out


@jit
def _remember(
    x: np.ndarray,
    memory: np.ndarray,
    playing: np.ndarray,
    agents: np.ndarray,
    w_input: np.ndarray,
    w_hidden: np.ndarray,
    b_input: np.ndarray,
    b_hidden: np.ndarray,
) -> np.ndarray:
    before, after = np.empty(x.shape, F), np.empty(x.shape, F)
    for r in range(len(x)):
        episode, agent = playing[r // len(agents)], agents[r % len(agents)]
        for i in range(x.shape[1]):
            before[r, i] = memory[episode, agent, i]
    reset = _linear(x, w_input[0], b_input[0]).ravel()
    open_gate(reset, _linear(before, w_hidden[0], b_hidden[0]).ravel())
    update_gate = _linear(x, w_input[1], b_input[1]).ravel()
    open_gate(update_gate, _linear(before, w_hidden[1], b_hidden[1]).ravel())
    candidate = _linear(x, w_input[2], b_input[2]).ravel()
    candidate_state(
        candidate, reset, _linear(before, w_hidden[2], b_hidden[2]).ravel(), np.zeros(x.size, F)
    )
    blend(after.ravel(), before.ravel(), update_gate, candidate)
    _scatter(after, memory, playing, agents)
    return after
