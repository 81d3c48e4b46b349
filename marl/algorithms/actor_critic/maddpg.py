"""MADDPG (Lowe et al., 2017), which with one agent is DDPG, and MATD3 (Ackermann et al., 2019)."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.actor_critic.core import ActorCritic, ActorCriticConfig
from marl.algorithms.actor_critic.exploration import Choosing, Noisy
from marl.algorithms.actor_critic.transitions import Frames
from marl.algorithms.base import Progress, linear
from marl.common.spec import Task
from marl.data.episodes import Episodes
from marl.networks.policy import Actor
from marl.rl.optimiser import make_target
from marl.rl.sampling import gumbel_softmax


class DeterministicConfig(ActorCriticConfig):
    noise: Literal["gaussian", "ou"] = Field(
        "gaussian", description="Exploration that is new at each step, or that persists (ou)."
    )
    noise_theta: float = Field(0.15, gt=0, le=1, description="Share of OU noise lost each step.")
    noise_start: float = Field(0.3, ge=0, le=100, description="First spread of action noise.")
    noise_end: float = Field(0.1, ge=0, le=100, description="The floor to which that falls.")
    noise_anneal: int = Field(100_000, gt=0, description="Steps that this fall takes.")
    epsilon_start: float = Field(1.0, ge=0, le=1, description="First chance of a random action.")
    epsilon_end: float = Field(0.0, ge=0, le=1, description="Last chance of a random action.")
    epsilon_anneal: int = Field(10_000, gt=0, description="Steps of the fall between them.")


class Deterministic(ActorCritic):
    """Actors that climb their critics, with target actors and exploration added from outside."""

    config: DeterministicConfig

    def __init__(self, config: DeterministicConfig, task: Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        self.target_actors = make_target(self.actors)

    def target_actions(self, then: Frames) -> Tensor:
        return self.greedy(self.target_actors, then)

    def next_values(self, then: Frames) -> Tensor:
        actions = self.target_actions(then)
        return self.target_critics(then.obs, then.state, actions, actions).amin(dim=0)

    def own_values(self, now: Frames, own: Tensor) -> Tensor:
        """The first critics' values [R, N] of actions [R, N, A] beside the replayed ones."""
        return self.critics(now.obs, now.state, self.replayed(now), own, copies=1)[0]

    def exploration(self, progress: Progress) -> dict[str, float]:
        """The present epsilon, and for continuous actions the noise's standard deviation."""
        config, steps = self.config, progress.steps
        epsilon = linear(config.epsilon_start, config.epsilon_end, steps / config.epsilon_anneal)
        noise = linear(config.noise_start, config.noise_end, steps / config.noise_anneal)
        return {"epsilon": epsilon} | ({"noise": noise} if self.spec.actions.n_continuous else {})

    def explorer(self, progress: Progress, rng: np.random.Generator) -> Actor:
        amounts = self.exploration(progress)
        memory = 1 - self.config.noise_theta if self.config.noise == "ou" else 0.0
        if "noise" not in amounts:
            return Choosing(self.policy, memory, amounts["epsilon"], rng)
        return Noisy(self.policy, amounts["noise"], memory, amounts["epsilon"], rng)

    def learn(
        self, episodes: Episodes, progress: Progress, rng: np.random.Generator
    ) -> dict[str, float]:
        return super().learn(episodes, progress, rng) | self.exploration(progress)

    def followers(self) -> list[tuple[nn.Module, nn.Module]]:
        return [*super().followers(), (self.target_actors, self.actors)]

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"target_actors": self.target_actors}


class MADDPGConfig(DeterministicConfig):
    output_penalty: float = Field(
        1e-3, ge=0, description="Weight of the actors' mean squared output, against saturation."
    )
    gumbel_temperature: float = Field(1.0, gt=0, description="Softness of a choice's gradient.")


class MADDPG(Deterministic):
    config: MADDPGConfig

    def actor_losses(self, now: Frames) -> Tensor:
        outputs, spec = now.outputs(self.actors), self.spec.actions
        if spec.n_continuous:
            own = self.policy.greedy(outputs, now.avail)
        else:
            own = gumbel_softmax(outputs, now.avail, spec, self.config.gumbel_temperature)
        penalty = (outputs.square() * now.avail).mean(dim=-1)
        return now.mean(self.config.output_penalty * penalty - self.own_values(now, own))


class MATD3Config(MADDPGConfig):
    policy_delay: int = Field(2, gt=0, description="Critic updates per actor and target update.")
    target_noise: float = Field(0.2, ge=0, description="Noise on continuous target actions.")
    target_noise_clip: float = Field(0.5, ge=0, description="The bound on that noise.")


class MATD3(MADDPG):
    """MADDPG with twin critics, delayed actor updates and smoothed targets."""

    config: MATD3Config
    n_critics = 2

    def target_actions(self, then: Frames) -> Tensor:
        actions, bound = super().target_actions(then), self.config.target_noise_clip
        if not self.spec.actions.n_continuous:
            return actions
        noise = (self.config.target_noise * torch.randn_like(actions)).clamp(-bound, bound)
        return then.counted((actions + noise).clamp(-1, 1) * then.avail)
