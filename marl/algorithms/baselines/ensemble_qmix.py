"""QMIX with a random mixture of mixers.

This is Random Ensemble Mixture (Agarwal et al., 2020), applied to mixers and not to Q-networks. It
stands in for torchMARL's "strapped" QMIX, which was never defined, and reproduces no paper.
"""

from collections.abc import Iterable
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

import marl


class EnsembleConfig(marl.QConfig):
    members: int = Field(4, ge=1, le=64, description="Mixers in the ensemble; 1 is QMIX.")


class Mixture(nn.Module):
    """sum_k share_k f_k(q; s). With shares of at least zero it is as monotonic as its members."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)

    def forward(
        self, q: Tensor, context: marl.MixerContext, shares: Tensor | None = None
    ) -> Tensor:
        """Mix q [B, T, N] into [B, T], by default with equal `shares` [K]."""
        values = torch.stack([member(q, context) for member in self.members], dim=-1)
        return values.mean(dim=-1) if shares is None else (values * shares).sum(dim=-1)

    def rescale(self, ratio: float) -> float:
        (gain,) = {member.rescale(ratio) for member in self.members}
        return gain


def paper(spec: marl.EnvSpec) -> dict[str, Any]:
    """PyMARL's QMIX, with the four members of google-research/batch_rl's online rem.gin."""
    return {**marl.QLearner.presets["pymarl"](spec), "members": 4}


class EnsembleQMIX(marl.QLearner):
    """QMIX on a random mixture of several mixers.

    Each update draws one set of shares, for both the prediction and its target.
    """

    config: EnsembleConfig
    presets = {"paper": paper}

    def build_networks(self) -> dict[str, nn.Module]:
        networks, mixer = super().build_networks(), vars(self.config)["mixer"]
        if mixer.name != "qmix" or self.mixer_class is None:
            raise marl.UserError(
                "ensemble_qmix mixes QMIX's mixers only. averaged_qmix and res_qmix take others."
            )
        others = [self.mixer_class(mixer, self.spec) for _ in range(self.config.members - 1)]
        return networks | {"mixer": Mixture([networks["mixer"], *others])}

    def losses(self, batch: marl.Batch) -> dict[str, Tensor]:
        draws = 1 - torch.rand(self.config.members, device=self.device)  # never all zero
        batch.cache["shares"] = draws / draws.sum()
        return super().losses(batch)

    def mix(self, networks: Any, q: Tensor, actions: Tensor, batch: marl.Batch) -> Tensor:
        context = self.context(q, actions, batch)
        return networks["mixer"](context.q, context, batch.cache.get("shares"))[0]
