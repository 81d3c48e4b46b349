"""MADDPG (Lowe et al., 2017), which with one agent is DDPG, and MATD3 (Ackermann et al., 2019)."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.actor_critic.core import ActorCritic, ActorCriticConfig
from marl.algorithms.actor_critic.exploration import ActionNoise, EpsilonSoftmax, SoftChoices
from marl.algorithms.actor_critic.presets import FINE_TUNING, for_config, maddpg_paper
from marl.algorithms.actor_critic.transitions import Frames
from marl.algorithms.base import linear
from marl.common.errors import UserError
from marl.common.spec import Task
from marl.data.episodes import Episodes
from marl.networks.actors import Choose, Exploration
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
    epsilon_anneal: int = Field(10_000, gt=0, description="Steps over which epsilon falls.")


class Deterministic(ActorCritic):
    """Actors that climb their critics, with target actors and exploration added from outside."""

    config: DeterministicConfig

    def __init__(self, config: DeterministicConfig, task: Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        self.target_actors = make_target(self.actors).eval()

    def target_actions(self, frames: Frames) -> Tensor:
        return self.greedy(self.target_actors, frames)

    def next_values(self, frames: Frames) -> Tensor:
        actions = self.target_actions(frames)
        return self.target_critics(frames.obs, frames.state, actions, actions).amin(dim=0)

    def own_values(self, current: Frames, own: Tensor) -> Tensor:
        """The first critics' values [R, N] of actions [R, N, A] beside the replayed ones."""
        return self.critics(current.obs, current.state, self.replayed(current), own, copies=1)[0]

    def exploration_figures(self) -> dict[str, float]:
        """The present epsilon, and for continuous actions the noise's standard deviation."""
        config, steps = self.config, self.progress.steps
        epsilon = linear(config.epsilon_start, config.epsilon_end, steps / config.epsilon_anneal)
        noise = linear(config.noise_start, config.noise_end, steps / config.noise_anneal)
        return {"epsilon": epsilon} | ({"noise": noise} if self.spec.actions.n_continuous else {})

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        """One step of `exploration`, with noise that is new."""
        choose = self._noise(None)
        choose.begin(outputs)
        return choose(outputs, avail)

    def exploration(self) -> Choose:
        return self._noise(None if self.on_device else self.rng)

    def _noise(self, rng: np.random.Generator | None) -> Exploration:
        amounts = self.exploration_figures()
        correlation = 1 - self.config.noise_theta if self.config.noise == "ou" else 0.0
        if "noise" not in amounts:
            return EpsilonSoftmax(self.policy, correlation, amounts["epsilon"], rng)
        return ActionNoise(self.policy, amounts["noise"], correlation, amounts["epsilon"], rng)

    def learn(self, episodes: Episodes) -> dict[str, float]:
        return super().learn(episodes) | self.exploration_figures()

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [*super().target_pairs(), (self.target_actors, self.actors)]


class MADDPGConfig(DeterministicConfig):
    """The settings of `MADDPG`."""

    output_penalty: float = Field(
        1e-3, ge=0, description="Weight of the actors' mean squared output, against saturation."
    )
    gumbel_temperature: float = Field(1.0, gt=0, description="Softness of a choice's gradient.")
    soft_choices: bool = Field(
        False,
        description="Treat continuous actions as one choice, and play its Gumbel-softmax vector "
        "in place of a tanh with noise.",
    )


class MADDPG(Deterministic):
    """Each actor climbs its own central critic (Lowe et al., 2017, eq. 5).

    Choices get their gradient from a straight-through Gumbel-softmax, and are played as one-hots.
    With `soft_choices`, the relaxed draw is played, stored and bootstrapped from, as in
    openai/maddpg.

    Its one entry of `losses` is `critic`. The actors' loss follows the critics' step, and yours is
    added to it.
    """

    config: MADDPGConfig
    presets = for_config(MADDPGConfig, maddpg_paper)
    fine_tuning = FINE_TUNING

    def __init__(self, config: MADDPGConfig, task: Task, device: torch.device) -> None:
        if config.soft_choices and task.spec.actions.kind != "continuous":
            raise UserError("soft_choices needs continuous actions, one for each option.")
        if config.soft_choices:
            self.squash = "softmax"
        super().__init__(config, task, device)

    def target_actions(self, frames: Frames) -> Tensor:
        if not self.config.soft_choices:
            return super().target_actions(frames)
        outputs = frames.outputs(self.target_actors)
        return frames.counted(SoftChoices(self.policy)(outputs, frames.avail))

    def exploration_figures(self) -> dict[str, float]:
        return {} if self.config.soft_choices else super().exploration_figures()

    def _noise(self, rng: np.random.Generator | None) -> Exploration:
        return SoftChoices(self.policy) if self.config.soft_choices else super()._noise(rng)

    def actor_losses(self, current: Frames) -> Tensor:
        outputs, spec = current.outputs(self.actors), self.spec.actions
        if self.config.soft_choices:
            own = SoftChoices(self.policy)(outputs, current.avail)
        elif spec.n_continuous:
            own = self.policy.greedy(outputs, current.avail)
        else:
            own = gumbel_softmax(outputs, current.avail, spec, self.config.gumbel_temperature)
        penalty = (outputs.square() * current.avail).mean(dim=-1)
        return current.mean(self.config.output_penalty * penalty - self.own_values(current, own))


class MATD3Config(MADDPGConfig):
    policy_delay: int = Field(2, gt=0, description="Critic updates per actor and target update.")
    target_noise: float = Field(0.2, ge=0, description="Noise on continuous target actions.")
    target_noise_clip: float = Field(0.5, ge=0, description="The bound on that noise.")


class MATD3(MADDPG):
    """MADDPG with twin critics, delayed actors and smoothed targets (Fujimoto et al., 2018)."""

    config: MATD3Config
    n_critics = 2

    def target_actions(self, frames: Frames) -> Tensor:
        actions, bound = super().target_actions(frames), self.config.target_noise_clip
        if self.config.soft_choices or not self.spec.actions.n_continuous:
            return actions
        noise = (self.config.target_noise * torch.randn_like(actions)).clamp(-bound, bound)
        return frames.counted((actions + noise).clamp(-1, 1) * frames.avail)
