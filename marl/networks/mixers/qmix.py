"""QMIX (Rashid et al., 2018).

Hypernetworks map the state to non-negative mixing weights, so dQ_tot/dQ_i >= 0 (eq. 5).
`max_slope` is our addition: steep slopes magnify the error in each agent's maximum.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.layers import Linear
from marl.networks.mixers.base import MixerContext
from marl.networks.mixers.layers import scale_last_layer


class QMIXConfig(Config):
    embed: int = Field(32, gt=0, le=1024, description="Width of the mixing layer.")
    hypernet_hidden: int = Field(64, gt=0, le=4096, description="Width of the hypernetworks.")
    hypernet_layers: Literal[1, 2] = Field(2, description="Depth of the hypernetworks.")
    max_slope: float | None = Field(
        None, gt=0, description="Bound on dQ_tot/dQ_i, as a mean over agents; null for none."
    )


class QMIX(nn.Module):
    unit: Tensor

    def __init__(self, config: QMIXConfig, spec: EnvSpec) -> None:
        super().__init__()

        def two_layers(hidden: int, outputs: int) -> nn.Module:
            first = Linear(spec.state_dim, hidden)
            return nn.Sequential(first, nn.ReLU(inplace=True), Linear(hidden, outputs))

        def hypernetwork(outputs: int) -> nn.Module:
            if config.hypernet_layers == 1:
                return Linear(spec.state_dim, outputs)
            return two_layers(config.hypernet_hidden, outputs)

        self.first_weights = hypernetwork(spec.n_agents * config.embed)
        self.first_bias = Linear(spec.state_dim, config.embed)
        self.second_weights = hypernetwork(config.embed)
        self.state_value = two_layers(config.embed, 1)
        self.max_slope = config.max_slope
        if self.max_slope:
            self.register_buffer("unit", torch.ones(()))  # how wide the ELU's bend is

    def forward(self, q: Tensor, context: MixerContext) -> Tensor:
        """Mix q [B, T, N] under context.state [B, T, S] into [B, T]."""
        state = context.state.flatten(0, -2)
        first = self.first_weights(state).abs().view(len(state), q.shape[-1], -1)
        mixed = (q.flatten(0, -2)[..., None] * first).sum(dim=1) + self.first_bias(state)
        team = (self._elu(mixed) * self._second(state, first)).sum(dim=-1)
        return (team + self.state_value(state)[:, 0]).view(q.shape[:-1])

    def mix_each(self, q: Tensor, state: Tensor) -> Tensor:
        first = self.first_weights(state).abs().view(len(state), q.shape[-1], -1)
        hidden = self._elu(self.first_bias(state)[:, None].baddbmm(q, first))
        return (hidden @ self._second(state, first)[..., None])[..., 0] + self.state_value(state)

    def rescale(self, ratio: float) -> float:
        scale_last_layer(self.state_value, ratio)
        if not self.max_slope:
            scale_last_layer(self.second_weights, ratio)
            return 1.0
        scale_last_layer(self.first_bias, ratio)  # bounded slopes stay, so the utilities follow
        self.unit.mul_(ratio)
        return ratio

    def _elu(self, mixed: Tensor) -> Tensor:
        if not self.max_slope:
            return nn.functional.elu_(mixed)
        return self.unit * nn.functional.elu_(mixed / self.unit)

    def _second(self, state: Tensor, first: Tensor) -> Tensor:
        """The second weights [F, E], given the first [F, N, E]. An ELU's slope is at most 1."""
        second = self.second_weights(state).abs()
        if not self.max_slope:
            return second
        steepest = (first.mean(dim=1) * second).sum(dim=-1, keepdim=True)
        return second / (steepest / self.max_slope).clamp(min=1)
