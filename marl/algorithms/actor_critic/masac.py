"""Soft actor-critic with twin central critics and a learned temperature for each agent."""

import math
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.actor_critic.core import ActorCritic, ActorCriticConfig
from marl.algorithms.actor_critic.exploration import Choosing, Squashed
from marl.algorithms.actor_critic.transitions import Frames
from marl.algorithms.base import Progress
from marl.common.spec import Task
from marl.networks.critics import Critics
from marl.networks.policy import Actor
from marl.rl.optimiser import Optimiser
from marl.rl.sampling import (
    entropy,
    gumbel_softmax,
    log_softmax,
    squashed_gaussian,
)


class MASACConfig(ActorCriticConfig):
    alpha: float = Field(1.0, gt=0, description="The first temperature: the weight of entropy.")
    alpha_lr: float = Field(1e-3, ge=0, description="Its learning rate; 0 keeps it fixed.")
    entropy_per_dimension: float = Field(
        -1.0, lt=math.log(2), description="Target entropy of each continuous action dimension."
    )
    entropy_share: float = Field(
        0.2, ge=0, lt=1, description="Target entropy of choices, as a share of the most possible."
    )


class MASAC(ActorCritic):
    config: MASACConfig
    n_critics = 2

    def __init__(self, config: MASACConfig, task: Task, device: torch.device) -> None:
        actions = task.spec.actions
        super().__init__(config, task, device, actions.width + actions.n_continuous)
        self.log_alpha = nn.Parameter(
            torch.full((self.spec.n_agents,), math.log(config.alpha), device=device)
        )
        self.alpha_optimiser = Optimiser([self.log_alpha])

    @property
    def alpha(self) -> Tensor:
        """Each agent's temperature [N], as a constant."""
        return self.log_alpha.detach().exp()

    def soft_values(
        self, critics: Critics, frames: Frames, teammates: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return E[min Q_i - alpha log pi_i] and the entropy in it, both [R, N].

        Teammates take the given actions [R, N, A], or else draw theirs too. The expectation
        over an agent's own action is exact for a single discrete choice, and otherwise one draw.
        """
        outputs, avail, spec = frames.outputs(self.actors), frames.avail, self.spec.actions
        if spec.n_continuous:
            own, log_density = squashed_gaussian(outputs, avail)
            randomness = -log_density
        else:
            log_probs = log_softmax(outputs, avail, spec)
            own, randomness = gumbel_softmax(outputs, avail, spec), entropy(log_probs, avail)
        own = frames.counted(own)
        joint = own if teammates is None else teammates
        if spec.kind == "discrete":
            with torch.no_grad():
                per_choice = critics.per_choice(frames.obs, frames.state, joint, frames.alive)
            values = (log_probs.exp() * per_choice.amin(dim=0)).sum(dim=-1)
        else:
            values = critics(frames.obs, frames.state, joint, own).amin(dim=0)
        return values + self.alpha * randomness * frames.alive, randomness

    def next_values(self, then: Frames) -> Tensor:
        return self.soft_values(self.target_critics, then)[0]

    def actor_losses(self, now: Frames) -> Tensor:
        return self.losses(now)[0]

    def losses(self, now: Frames) -> tuple[Tensor, Tensor, Tensor]:
        """Return each agent's actor loss, temperature loss and mean entropy: all [N]."""
        values, randomness = self.soft_values(self.critics, now, self.replayed(now))
        randomness = randomness.detach()
        surplus = now.mean(randomness - self.target_entropy(now.avail))
        return now.mean(-values), self.log_alpha * surplus, now.mean(randomness)

    def target_entropy(self, avail: Tensor) -> Tensor:
        """Return [R, N]. It follows the mask, or an agent with one option could never meet it."""
        if self.spec.actions.n_continuous:
            return self.config.entropy_per_dimension * avail.sum(dim=-1)
        heads = avail.split(self.spec.actions.choices, dim=-1)
        most = torch.stack([head.sum(dim=-1) for head in heads]).log().sum(dim=0)
        return self.config.entropy_share * most

    def update_actors(self, now: Frames, lr_share: float) -> dict[str, Tensor]:
        actor_losses, alpha_losses, randomness = self.losses(now)
        metrics = self.descend(actor_losses, lr_share)
        self.alpha_optimiser.step(alpha_losses.sum(), self.config.alpha_lr * lr_share)
        return metrics | {"alpha": self.alpha.mean(), "entropy": randomness.mean()}

    def explorer(self, progress: Progress, rng: np.random.Generator) -> Actor:
        if self.spec.actions.n_continuous:
            return Squashed(self.policy)
        return Choosing(self.policy, memory=0.0, epsilon=0.0, rng=rng)

    def parts(self) -> dict[str, Any]:
        temperature = nn.ParameterDict({"log_alpha": self.log_alpha})
        own = {"temperature": temperature, "alpha_optimiser": self.alpha_optimiser}
        return super().parts() | own
