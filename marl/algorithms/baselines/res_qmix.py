"""RES-QMIX, regularised softmax Q-learning (Pan et al., 2021), after ling-pan/RES.

The authors' code hides unavailable actions behind a very low utility, which the mixer's ELU
flattens. Here the softmax itself is masked.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

import marl
from marl import rl

AT_ONCE = 128  # joint actions for each frame, which bounds the memory of a large team


class RESConfig(marl.QConfig):
    softmax_beta: float = Field(
        5.0, ge=0, le=1e6, description="Inverse temperature, on values as they are scaled to learn."
    )
    return_weight: float = Field(0.05, ge=0, description="Pull towards the returns in replay.")


class RESQMIX(marl.QLearner):
    """QMIX with a softmax for the maximum, held near the returns earned.

    The loss is (Q_tot - y)^2 + return_weight (Q_tot - R)^2. R is the discounted return to the end
    of the replayed sequence, with the value there added unless the episode had terminated.
    """

    config: RESConfig
    presets = {"paper": marl.QLearner.presets["pymarl"]}
    paper_by_task = {  # from the authors' main.py and mpe_env.yaml
        "MMM2": {"return_weight": 0.01},
        "mpe": {"steps": 5_000_000, "softmax_beta": 0.05, "target_period": 800},
        "simple_adversary": {"return_weight": 0.5},
        "simple_crypto": {"return_weight": 0.01},
    }

    def build_networks(self) -> dict[str, nn.Module]:
        if self.mixer_class is None:
            raise marl.UserError("res_qmix weighs joint actions, so it needs a mixer, such as vdn.")
        return super().build_networks()

    def next_values(self, q: Tensor, batch: marl.Batch) -> Tensor:
        """The target's values under softmax(beta Q_tot), where at most one agent is not greedy.

        As in the authors' code, the greedy joint action counts once for each agent.
        """
        target_q = self.utilities(self.target, batch)
        judge, q = (self.online, q) if self.config.double_q else (self.target, target_q)
        best, (n_agents, n_actions) = self.greedy(q, batch), q.shape[1:]
        agents, scores, values = torch.arange(n_agents, device=self.device), [], []
        for slots in torch.arange(n_agents * n_actions, device=self.device).split(AT_ONCE):
            agent, action = slots[:, None] // n_actions, slots[:, None] % n_actions
            joint = torch.where(agents == agent, action, best[:, None])  # [F, C, N]
            scores.append(self.mix_each(judge, q, joint, batch))
            values.append(self.mix_each(self.target, target_q, joint, batch))
        logits = rl.masked(self.config.softmax_beta * torch.cat(scores, 1), batch.avail.flatten(1))
        return (logits.softmax(dim=1) * torch.cat(values, 1)).sum(dim=1)

    def losses(self, batch: marl.Batch) -> dict[str, Tensor]:
        q = self.outputs(batch)
        with torch.no_grad():
            values = self.next_values(q.detach(), batch)
            earned = rl.td_targets(batch, self.rewards(batch), values, self.config.gamma, 1.0)
        value = self.mix(self.online, q, batch.actions, batch)
        errors = value - self.td_targets(values, batch)
        self.report_errors(errors)
        return {
            "td": batch.mean(errors.square()),
            "return": self.config.return_weight * batch.mean((value - earned).square()),
            **self.penalty(q, batch),
        }
