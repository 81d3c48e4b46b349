"""Conservative Q-learning (Kumar et al., 2020) on the team's value, as in OG-MARL.

The sum over joint actions is exact for `vdn` and `iql`. Other mixers take `joint_samples` available
ones, as OG-MARL does, and the greedy one.
"""

import torch
from pydantic import Field
from torch import Tensor

import marl
from marl import rl
from marl.algorithms.baselines.bc import USUAL_PRESETS

TUNING = {"td_lambda": 0.0, "target_period": 10, "lr_final_share": 0.1, "dueling": False}
"""Longer traces would learn the value of the recorded team, and not that of a better one."""


class CQLConfig(marl.QConfig):
    conservatism: float = Field(
        0.1, ge=0, description="Weight of the penalty on unrecorded actions; 0 is plain Q-learning."
    )
    joint_samples: int = Field(
        8, ge=0, le=1024, description="Random joint actions in the penalty, beside the greedy one."
    )


class CQL(marl.QLearner):
    """Q-learning, on any mixer, that distrusts actions which the data do not show.

    It adds alpha (log sum_u exp Q_tot(s, u) - Q_tot(s, u_data)) to the TD loss, which is CQL(H).
    """

    config: CQLConfig
    presets = dict.fromkeys([*USUAL_PRESETS, "strong"], TUNING)
    mixer_class = "vdn"  # whose penalty is exact

    def losses(self, batch: marl.Batch) -> dict[str, Tensor]:
        gap = self.gap(self.outputs(batch), batch)
        return super().losses(batch) | {"conservative": self.config.conservatism * batch.mean(gap)}

    def gap(self, q: Tensor, batch: marl.Batch) -> Tensor:
        """The penalty of each step, never negative: [F], or without a mixer [F, N]."""
        if self.config.mixer.name not in ("vdn", "iql"):
            return self.sampled_gap(q, batch)
        own = rl.masked(q, batch.avail).logsumexp(dim=-1) - rl.chosen(q, batch.actions)
        return own.sum(dim=-1) if "mixer" in self.online else own  # a sum factorises exactly

    def sampled_gap(self, q: Tensor, batch: marl.Batch) -> Tensor:
        """Sum over the recorded joint action, the greedy one and some drawn among those available.

        OG-MARL leaves out the greedy one, which a large team would never draw.
        """
        drawn = rl.sample(q.new_zeros(self.config.joint_samples, *q.shape), batch.avail)
        rivals = torch.cat([self.greedy(q, batch)[None], drawn])  # [K, F, N]
        actions = torch.cat([batch.actions[None], rivals])
        utilities = rl.chosen(q.expand(len(actions), *q.shape), actions)
        shared = vars(self.context(q, batch.actions, batch))
        fields = {name: each.expand(len(actions), *each.shape[1:]) for name, each in shared.items()}
        context = marl.MixerContext(**fields | {"actions": actions, "q": utilities})
        values = self.online["mixer"](utilities, context)
        leads = (values[1:] - values[0]).where((rivals != batch.actions).any(dim=-1), -torch.inf)
        return torch.cat([torch.zeros_like(values[:1]), leads]).logsumexp(dim=0)
