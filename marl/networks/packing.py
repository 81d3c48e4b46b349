"""The built-in agent's unroll over a packed batch, which spends nothing on padding."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from marl.data.batch import Batch, to_tensor
from marl.networks.agents.standard import Scale, StandardAgent, in_task_order
from marl.networks.encoders import has_fast_bfloat16


def pack(batch: Batch, agents: Sequence[int], skip_dead: bool) -> tuple[np.ndarray, np.ndarray]:
    """Order the frames of `agents` by time, with the longest sequence first.

    Returns rows [R] into the flattened [F * N] axis, and how many belong to each time step.
    With `skip_dead`, an agent's sequence stops after the last frame in which it is alive.
    """
    frames = batch.lengths + 1
    first = np.cumsum(frames) - frames
    if skip_dead:
        count = np.arange(frames.sum()) - np.repeat(first, frames) + 1
        lengths = np.maximum.reduceat(batch.host_alive[:, agents] * count[:, None], first)
        lengths = np.maximum(lengths, 1).ravel()  # an agent that never lives still gets a row
    else:
        lengths = np.repeat(frames, len(agents))
    n_agents = batch.alive.shape[1]
    starts = (first[:, None] * n_agents + np.asarray(agents)).ravel()
    order = np.argsort(-lengths, kind="stable")
    time = np.arange(lengths.max())[:, None]
    present = time < lengths[order]
    return (starts[order] + time * n_agents)[present], present.sum(axis=1)


class PackedInputs:
    """A batch laid out for unrolling, which the online and target networks share."""

    def __init__(self, agent: StandardAgent, batch: Batch, scale: Scale, skip_dead: bool) -> None:
        obs, previous, self.places = agent.prepare(batch.obs, batch.previous_actions, scale)
        inputs = agent.tower_inputs(obs, previous).flatten(0, 1)
        if agent.config.bfloat16 and inputs.is_cpu and has_fast_bfloat16():
            inputs = inputs.bfloat16()  # which holds every byte exactly
        self.alive, self.skip_dead = batch.alive, skip_dead
        self.towers: list[tuple[Tensor, Tensor, np.ndarray]] = []
        """For each tower: its rows of [F * N], their inputs, and the rows per time step."""
        for agents in agent.groups:
            order, sizes = pack(batch, agents, skip_dead)
            rows = to_tensor(order, inputs.device)
            self.towers.append((rows, inputs.index_select(0, rows), sizes))

    def unroll(
        self, agent: StandardAgent, only: int | None = None
    ) -> tuple[Tensor, Callable[[], Tensor]]:
        """Return the outputs [F, N, K], and a function that gives the features [F, N, H].

        Given `only` one tower's number, those of the other towers' agents are zero.
        """
        outputs, features = {}, {}
        for i in range(len(self.towers)) if only is None else [only]:
            tower, (_, inputs, sizes) = agent.towers[i], self.towers[i]
            encoded = tower.encode(inputs)
            features[i] = tower.gru.unroll(encoded, sizes) if tower.gru else encoded
            outputs[i] = tower.decode(features[i], inputs)
        return in_task_order(self._spread(outputs), self.places), lambda: self._spread(features)

    def _spread(self, packed: dict[int, Tensor]) -> Tensor:
        """Put each tower's rows back in their places, [F, N, ...]."""
        first = next(iter(packed.values()))
        spread = first.new_zeros(self.alive.numel(), first.shape[1])
        for i, values in packed.items():
            spread.index_copy_(0, self.towers[i][0], values)
        spread = spread.view(*self.alive.shape, -1)
        # Packing drops only the tail; an agent may also be absent before it joins.
        return spread * self.alive[..., None] if self.skip_dead else spread
