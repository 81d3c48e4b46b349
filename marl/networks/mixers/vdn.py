"""Value-decomposition networks (Sunehag et al., 2018): Q_tot = sum_i Q_i."""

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

    def mix_each(self, q: Tensor, state: Tensor) -> Tensor:
        return q.sum(dim=-1)

    def rescale(self, ratio: float) -> float:
        return ratio
