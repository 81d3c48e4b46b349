"""Implicit constraint Q-learning for teams, ICQ-MA (Yang et al., 2021).

Unlike the authors' code, it has Adam, soft targets, and softmaxes that leave out padding.
"""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

import marl
from marl import rl
from marl.algorithms.baselines.bc import TUNING, USUAL_PRESETS


class ICQConfig(marl.OffPolicyConfig):
    actor_temperature: float = Field(
        0.1, gt=0, description="The lower, the more only a batch's best actions are imitated."
    )
    critic_temperature: float = Field(
        1000.0, gt=0, description="The same for the values that the critic bootstraps from."
    )
    td_lambda: float = Field(0.75, ge=0, le=1, description="0 gives one-step targets.")
    target_tau: float = Field(0.05, gt=0, le=1, description="How far targets move; 1 copies.")


def usual(spec: marl.EnvSpec) -> dict[str, Any]:
    """In battles, the width, discount and scale of the Q-learners' `fast`."""
    return TUNING | ({"hidden": 32, "gamma": 0.97, "reward_scale": 0.5} if spec.targets else {})


def batch_weights(scores: Tensor, counted: Tensor, batch: marl.Batch) -> Tensor:
    """n softmax(scores) over the n sequences that are `counted` at each time. All are [F, ...].

    The weights average 1. The authors' softmax also runs over padding.
    """
    mask = batch.unpack(counted)
    shares = batch.unpack(scores).where(mask, torch.finfo(scores.dtype).min).softmax(dim=0)
    return batch.pack(shares * mask * mask.sum(dim=0))


class LinearCritic(nn.Module):
    """Q_tot = sum_i k_i(s) Q_i + b(s), with positive k that sum to 1 over the living."""

    def __init__(self, utilities: nn.Module, config: ICQConfig, spec: marl.EnvSpec) -> None:
        super().__init__()
        self.utilities = utilities
        self.on_state = nn.Sequential(
            rl.Standardiser("state", spec.state_dim) if config.standardise else nn.Identity(),
            nn.Linear(spec.state_dim, config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, spec.n_agents + 1),
        )

    def forward(self, batch: marl.Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return Q_i [F, N, A], k [F, N] and b [F]."""
        outputs = self.on_state(batch.state)
        shares = outputs[:, 1:].where(batch.alive, -1e9).softmax(dim=-1)
        return self.utilities(batch, skip_dead=True), shares, outputs[:, 0]


class ICQ(marl.OffPolicy):
    """Imitation weighted by a critic that values only recorded actions.

    The critic regresses on lambda-returns over w(Q_tot / critic_temperature) Q_tot at the recorded
    next actions. Agent i minimises -k_i w(A_i / actor_temperature) log pi_i, where w is
    `batch_weights`. A last frame has no recorded action, so there the actors' choice is valued.
    """

    config: ICQConfig
    presets = dict.fromkeys(USUAL_PRESETS, usual)
    needs_dataset = needs_team_reward = True
    capturable = True

    def __init__(self, config: ICQConfig, task: marl.Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        self.target = rl.make_target(self.online["critic"]).eval()
        self.actor_optimiser, self.critic_optimiser = (
            rl.Optimiser(self.online[name], clip=config.grad_clip) for name in ("agents", "critic")
        )

    def build_networks(self) -> dict[str, nn.Module]:
        critic = LinearCritic(self.build_agents(), self.config, self.spec)
        return super().build_networks() | {"critic": critic}

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return rl.sample(outputs, avail)

    def update(self, batch: marl.Batch) -> dict[str, Tensor]:
        return self.run_step(self.descend, batch)

    def descend(self, batch: marl.Batch) -> dict[str, Tensor]:
        critic_loss, actor_loss = self.both_losses(batch)
        lr = self.scheduled(self.config.lr)
        norm = self.critic_optimiser.step(critic_loss, lr)
        self.actor_optimiser.step(actor_loss, lr)
        rl.update_target(self.target, self.online["critic"], self.config.target_tau)
        return {"loss": critic_loss, "grad_norm": norm, "actor_loss": actor_loss}

    def both_losses(self, batch: marl.Batch) -> tuple[Tensor, Tensor]:
        """The critic's and the actors'."""
        log_probs = rl.log_softmax(self.online["agents"](batch, skip_dead=True), batch.avail)
        probs = log_probs.detach().exp()
        q, shares, bias = self.online["critic"](batch)
        taken = rl.chosen(q, batch.actions)
        errors = (shares * taken).sum(dim=-1) + bias - self.returns(batch, probs)

        advantages = (taken - (probs * q).sum(dim=-1)).detach()
        acting = batch.alive & batch.is_step[:, None]
        weights = batch_weights(advantages / self.config.actor_temperature, acting, batch)
        imitated = rl.chosen(log_probs.where(batch.avail, 0.0), batch.actions)
        gains = (shares.detach() * weights * imitated).sum(dim=-1)
        return batch.mean(errors.square()), -batch.mean(gains)

    @torch.no_grad()
    def returns(self, batch: marl.Batch, probs: Tensor) -> Tensor:
        """The critic's targets [F], given the actors' probabilities [F, N, A]."""
        config, (q, shares, bias) = self.config, self.target(batch)
        own = rl.chosen(q, batch.actions).where(batch.is_step[:, None], (probs * q).sum(dim=-1))
        values = (shares * own).sum(dim=-1) + bias
        weights = batch_weights(values / config.critic_temperature, batch.is_step, batch)
        values = values * weights.where(batch.is_step, 1.0)
        return rl.td_targets(batch, self.rewards(batch), values, config.gamma, config.td_lambda)
