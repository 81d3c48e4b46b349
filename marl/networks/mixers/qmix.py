"""QMIX (Rashid et al., 2018).

Hypernetworks map the state to non-negative mixing weights, so dQ_tot/dQ_i >= 0 (eq. 5).
"""

from typing import Literal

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


class QMIX(nn.Module):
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

    def forward(self, q: Tensor, context: MixerContext) -> Tensor:
        """Mix q [B, T, N] under context.state [B, T, S] into [B, T]."""
        state = context.state.flatten(0, -2)
        weights = self.first_weights(state).abs().view(len(state), q.shape[-1], -1)
        mixed = (q.flatten(0, -2)[..., None] * weights).sum(dim=1) + self.first_bias(state)
        team = (nn.functional.elu(mixed) * self.second_weights(state).abs()).sum(dim=-1)
        return (team + self.state_value(state)[:, 0]).view(q.shape[:-1])

    def mix_each(self, q: Tensor, state: Tensor) -> Tensor:
        weights = self.first_weights(state).abs().view(len(state), q.shape[-1], -1)
        hidden = nn.functional.elu_(self.first_bias(state)[:, None].baddbmm(q, weights))
        second = self.second_weights(state).abs()[..., None]
        return (hidden @ second)[..., 0] + self.state_value(state)

    def rescale(self, ratio: float) -> float:
        scale_last_layer(self.second_weights, ratio)
        scale_last_layer(self.state_value, ratio)
        return 1.0
