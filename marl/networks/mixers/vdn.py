"""Value-decomposition networks: the team's value is the sum of the agents'."""

from torch import Tensor, nn

from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.mixers.base import MixerContext


class VDNConfig(Config):
    """A sum has no settings."""


class VDN(nn.Module):
    def __init__(self, config: VDNConfig, spec: EnvSpec) -> None:
        super().__init__()

    def forward(self, q: Tensor, context: MixerContext) -> Tensor:
        """Sum q [B, T, N] into [B, T]."""
        return q.sum(dim=-1)
