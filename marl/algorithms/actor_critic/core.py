"""What the actor-critic methods share: networks, the critics' loss and the order of an update."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from marl.algorithms.actor_critic.transitions import Frames, Transitions, transitions
from marl.algorithms.base import Progress
from marl.algorithms.off_policy import OffPolicy, OffPolicyConfig
from marl.common.errors import UserError
from marl.common.spec import Task
from marl.data.batch import Batch, encode_actions
from marl.data.episodes import Episodes
from marl.networks.agent import AgentNetwork
from marl.networks.critics import Critics
from marl.networks.policy import Policy, Squash
from marl.rl.optimiser import Optimiser, make_target, update_target
from marl.rl.returns import discounted_returns


class ActorCriticConfig(OffPolicyConfig):
    # Not a setting here: it follows from `n_step` and `recurrent`.
    window: ClassVar[None] = None  # type: ignore[misc]
    batch_size: int = Field(256, gt=0, le=2**20, description="Steps per feed-forward update.")
    batch_episodes: int = Field(16, gt=0, le=2**16, description="Episodes per recurrent update.")
    n_step: int = Field(1, gt=0, le=1000, description="Rewards summed before bootstrapping.")
    rewards: Literal["team", "own"] = Field("team", description="What each agent maximises.")
    central_critic: bool = Field(True, description="Show critics the state and all actions.")
    critic_hidden: int = Field(64, gt=0, le=4096, description="Width of the critics.")
    critic_layers: int = Field(2, gt=0, le=16, description="Hidden layers of the critics.")
    critic_layer_norm: bool = Field(False, description="Normalise those layers.")
    critic_lr: float = Field(1e-3, gt=0, description="The critics' rate; lr is the actors'.")
    target_tau: float = Field(0.01, gt=0, le=1, description="How far targets move; 1 copies.")
    policy_delay: int = Field(1, gt=0, description="Critic updates per actor and target update.")
    critic_head_start: int = Field(0, ge=0, description="Updates before the actors first move.")

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if not (self.updates_per_episode or self.updates_per_step):
            raise ValueError("updates_per_episode or updates_per_step must be positive")
        if self.her and self.rewards == "own":
            raise ValueError("hindsight recomputes only the team's reward, so set rewards=team")
        return self


class ActorCritic(OffPolicy):
    """Local actors and per-agent critics. Subclasses say how actors act, bootstrap and improve."""

    config: ActorCriticConfig
    n_critics: ClassVar[int] = 1
    squash: ClassVar[Squash] = "tanh"

    def __init__(
        self,
        config: ActorCriticConfig,
        task: Task,
        device: torch.device,
        n_outputs: int | None = None,
    ) -> None:
        super().__init__(config, task, device)
        if config.rewards == "own" and not self.spec.has_agent_rewards:
            raise UserError("This task rewards only the team as a whole, so set rewards=team.")
        self.actors = AgentNetwork(config, self.spec, n_outputs).to(device)
        sizes = [config.critic_hidden] * config.critic_layers
        self.critics = Critics(
            self.spec,
            sizes,
            copies=self.n_critics,
            central=config.central_critic,
            layer_norm=config.critic_layer_norm,
            standardise=config.standardise,
        ).to(device)
        self.policy = Policy(self.actors, self.squash)
        self.target_critics = make_target(self.critics)
        self.actor_optimiser = Optimiser(self.actors.parameters(), clip=config.grad_clip)
        self.critic_optimiser = Optimiser(self.critics.parameters(), clip=config.grad_clip)

    @abstractmethod
    def next_values(self, then: Frames) -> Tensor:
        """Return what each agent bootstraps from, [R, N]."""

    @abstractmethod
    def actor_losses(self, now: Frames) -> Tensor:
        """Return each agent's loss [N], with its action recomputed and the others replayed."""

    def critic_loss(self, steps: Transitions) -> Tensor:
        """The mean squared error over steps, agents and critics."""
        with torch.no_grad():
            targets = self.critic_targets(steps)
        now, taken = steps.now, self.replayed(steps.now)
        return (self.critics(now.obs, now.state, taken, taken) - targets).square().mean()

    def critic_targets(self, steps: Transitions) -> Tensor:
        """Return n-step targets, [R, N]."""
        return steps.reward + steps.discount * self.next_values(steps.then)

    def transitions(self, batch: Batch) -> Transitions:
        config = self.config
        reward = batch.agent_rewards if config.rewards == "own" else batch.reward[:, None]
        assert reward is not None
        return transitions(batch, reward, config.gamma, config.n_step, config.recurrent)

    def replayed(self, now: Frames) -> Tensor:
        """The actions that were taken, as the critics read them: [R, N, A]."""
        return now.counted(encode_actions(now.pick(now.batch.actions), self.spec.actions))

    def greedy(self, actors: AgentNetwork, frames: Frames) -> Tensor:
        """The actions that `actors` would take in evaluation, likewise."""
        actions = self.policy.greedy(frames.outputs(actors), frames.avail)
        return frames.counted(encode_actions(actions, self.spec.actions))

    def update(self, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        steps, share = self.transitions(batch), self.lr_share(progress)
        loss = self.critic_loss(steps)
        norm = self.critic_optimiser.step(loss, self.config.critic_lr * share)
        metrics = {"loss": loss.detach(), "grad_norm": norm}
        if self.tally.updates % self.config.policy_delay == 0:
            if self.tally.updates > self.config.critic_head_start:
                metrics |= self.update_actors(steps.now, share)
            for target, online in self.followers():
                update_target(target, online, self.config.target_tau)
        return metrics

    def update_actors(self, now: Frames, lr_share: float) -> dict[str, Tensor]:
        return self.descend(self.actor_losses(now), lr_share)

    def descend(self, actor_losses: Tensor, lr_share: float) -> dict[str, Tensor]:
        """Step the actors, and nothing else, down their losses [N]."""
        loss = actor_losses.mean()
        norm = self.actor_optimiser.step(loss, self.config.lr * lr_share)
        return {"actor_loss": loss.detach(), "actor_grad_norm": norm}

    def followers(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each target network, with the network that it follows."""
        return [(self.target_critics, self.critics)]

    @torch.no_grad()
    def diagnose(self, episodes: Episodes) -> dict[str, float]:
        """The critics' value at the first state, beside the discounted return then earned."""
        batch = Batch.from_episodes(episodes.beginnings(), self.task, self.device)
        start = Frames(batch, batch.first)
        actions = self.greedy(self.actors, start)
        estimate = self.critics(start.obs, start.state, actions, actions).mean().item()
        earned = self.returns_to_come(episodes)[:, 0].mean()
        return {"value_estimate": estimate / self.reward_factor, "value_earned": float(earned)}

    def returns_to_come(self, episodes: Episodes) -> np.ndarray:
        """The discounted return from each step: [B, T, N], or [B, T, 1] for the team's."""
        own = self.config.rewards == "own"
        reward = episodes.agent_rewards if own else episodes.reward[..., None]
        assert reward is not None
        return discounted_returns(reward, episodes.valid, self.config.gamma)

    def adopt(self, policy: Policy) -> None:
        squashed_alike = policy.squash == self.squash or not self.spec.actions.n_continuous
        if policy.network.n_outputs != self.actors.n_outputs or not squashed_alike:
            raise UserError(
                "The policy in init_from comes from an algorithm whose outputs mean something "
                "else. Continue it with the algorithm that trained it."
            )
        super().adopt(policy)
        for target, online in self.followers():
            update_target(target, online)

    def parts(self) -> dict[str, Any]:
        names = ("actors", "critics", "target_critics", "actor_optimiser", "critic_optimiser")
        return super().parts() | {name: getattr(self, name) for name in names}

    def draw(self, rng: np.random.Generator) -> Batch:
        if self.config.recurrent:
            return self.replay.sample_episodes(rng, self.config.batch_episodes)
        return self.replay.sample_windows(rng, self.config.batch_size, self.config.n_step)
