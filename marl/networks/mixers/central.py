"""Weighted QMIX's unrestricted mixer (Rashid et al., 2020), for any joint values."""

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.mixers.base import MixerContext
from marl.networks.mixers.layers import mlp, scale_last_layer


class CentralConfig(Config):
    hidden: int = Field(256, ge=1, le=4096, description="Width of every layer.")


class Central(nn.Module):
    """Not monotonic, so the agents' own best actions need not maximise it."""

    def __init__(self, config: CentralConfig, spec: EnvSpec) -> None:
        super().__init__()
        self.joint = mlp(spec.state_dim + spec.n_agents, *[config.hidden] * 3, 1)
        self.value = mlp(spec.state_dim, config.hidden, 1)

    def forward(self, q: Tensor, context: MixerContext) -> Tensor:
        joint = self.joint(torch.cat([context.state, q], dim=-1))
        return (joint + self.value(context.state)).squeeze(-1)

    def rescale(self, ratio: float) -> float:
        scale_last_layer(self.joint, ratio)
        scale_last_layer(self.value, ratio)
        return 1.0
