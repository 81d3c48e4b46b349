"""Soft actor-critic (Haarnoja et al., 2018), with twin central critics and a temperature each.

Next actions are drawn from the current actors, and alpha_i times the entropy is added to both Q
terms in place of the output penalty. n-step targets leave out the entropy of the steps in between.
A single discrete choice takes the exact expectation.
"""

import math

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.actor_critic.core import ActorCritic, ActorCriticConfig
from marl.algorithms.actor_critic.exploration import EpsilonSoftmax
from marl.algorithms.actor_critic.transitions import Frames
from marl.common.spec import Task
from marl.networks.actors import Choose
from marl.networks.agent import AgentNetwork
from marl.networks.critics import Critics
from marl.rl.optimiser import Optimiser
from marl.rl.sampling import (
    entropy,
    gumbel_softmax,
    log_softmax,
    sample,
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
    own_networks = (*ActorCritic.own_networks, "temperature")

    def __init__(self, config: MASACConfig, task: Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        self.log_alpha: Tensor = self.online["temperature"]["log_alpha"]
        self.alpha_optimiser = Optimiser(self.trained("temperature"))

    def build_networks(self) -> dict[str, nn.Module]:
        log_alpha = torch.full((self.spec.n_agents,), math.log(self.config.alpha))
        return super().build_networks() | {
            "temperature": nn.ParameterDict({"log_alpha": log_alpha})
        }

    def build_agents(self, n_outputs: int | None = None) -> AgentNetwork:
        """Continuous actions have a mean and a log deviation each."""
        return super().build_agents(
            n_outputs or self.spec.n_actions + self.spec.actions.n_continuous
        )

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

    def next_values(self, frames: Frames) -> Tensor:
        return self.soft_values(self.target_critics, frames)[0]

    def actor_losses(self, current: Frames) -> Tensor:
        values, randomness = self.soft_values(self.critics, current, self.replayed(current))
        self._surplus = current.mean(randomness.detach() - self.target_entropy(current.avail))
        self.log("entropy", current.mean(randomness.detach()).mean())
        return current.mean(-values)

    def after_actors(self) -> None:
        """Each temperature falls while its agent's entropy exceeds the target."""
        self.alpha_optimiser.apply([self._surplus], self.scheduled(self.config.alpha_lr))
        self.log("alpha", self.alpha.mean())

    def target_entropy(self, avail: Tensor) -> Tensor:
        """Return [R, N]. It follows the mask, or an agent with one option could never meet it."""
        if self.spec.actions.n_continuous:
            return self.config.entropy_per_dimension * avail.sum(dim=-1)
        heads = avail.split(self.spec.actions.choices, dim=-1)
        most = torch.stack([head.sum(dim=-1) for head in heads]).log().sum(dim=0)
        return self.config.entropy_share * most

    def rescale_values(self, ratio: float) -> bool:
        if (rescaled := super().rescale_values(ratio)) and self.config.alpha_lr:
            self.log_alpha.detach().add_(math.log(ratio))  # soft values count entropy at this price
        return rescaled

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        if self.spec.actions.n_continuous:
            return squashed_gaussian(outputs, avail)[0]
        return sample(outputs, avail, self.spec.actions)

    def exploration(self) -> Choose:
        if self.on_device or self.spec.actions.n_continuous:
            return self.explore
        return EpsilonSoftmax(self.policy, noise_correlation=0.0, epsilon=0.0, rng=self.rng)
