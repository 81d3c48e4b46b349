"""What every replay-based algorithm shares: storage, hindsight and the update schedule."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from marl.algorithms.base import Algorithm, AlgorithmConfig, Progress, mean_metrics
from marl.common.errors import UserError
from marl.common.spec import Goals, Task
from marl.data.batch import Batch
from marl.data.episodes import Episodes
from marl.data.hindsight import Strategy, relabel
from marl.data.replay import Replay
from marl.rl.returns import discounted_returns


class OffPolicyConfig(AlgorithmConfig):
    batch_size: int = Field(32, gt=0, le=2**20, description="Episodes, or windows, per update.")
    window: int | None = Field(
        None, gt=0, description="Replay runs of this many steps, not episodes. Feed-forward only."
    )
    buffer_episodes: int = Field(5000, gt=0, description="Episodes kept, hindsight copies too.")
    buffer_steps: int | None = Field(None, gt=0, description="A further limit, in steps.")
    warmup_episodes: int = Field(32, ge=0, description="Episodes played before updates begin.")
    warmup_steps: int = Field(0, ge=0, description="Steps played before updates begin.")
    updates_per_episode: float = Field(1.0, ge=0, description="Updates earned by an episode.")
    updates_per_step: float = Field(0.0, ge=0, description="Further updates earned by a step.")
    reward_scale: float = Field(1.0, gt=0, description="Multiplies rewards for learning only.")
    normalise_rewards: bool = Field(
        False, description="Also divide them by the largest discounted return seen so far."
    )
    her: int = Field(0, ge=0, le=64, description="Hindsight copies stored with each episode.")
    her_strategy: Strategy = Field(
        "future", description="Where a hindsight copy's goal comes from."
    )

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.window is not None and self.recurrent:
            raise ValueError("recurrent agents replay whole episodes, so set window=null")
        if self.window is None and self.batch_size > self.buffer_episodes:
            raise ValueError("batch_size must not exceed buffer_episodes")
        if not (self.updates_per_episode or self.updates_per_step):
            raise ValueError("updates_per_episode or updates_per_step must be positive")
        return self


@dataclass
class Tally:
    """Counts that drive the schedule. Episodes earn updates once the warm-up is over."""

    episodes: int = 0
    steps: int = 0
    earning_episodes: int = 0
    earning_steps: int = 0
    updates: int = 0
    largest_return: float = 0.0

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)


class OffPolicy(Algorithm):
    """Subclasses supply `update`, `explorer`, `policy` and their own `parts`."""

    config: OffPolicyConfig
    replay: Replay

    def __init__(self, config: OffPolicyConfig, task: Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        if config.her and task.goals is None:
            raise UserError(
                "--her needs a task with goals, such as game:rendezvous or game:bit_flip. "
                "Your own environment can offer them through marl.Goals."
            )
        cannot_draw = getattr(type(task.goals), "sample", Goals.sample) is Goals.sample
        if config.her and config.her_strategy == "resample" and cannot_draw:
            raise UserError("her_strategy=resample needs a task that can draw goals: Goals.sample.")
        stored = replace(task, codec=None) if config.her else task  # snapshots hold the old goal
        self.replay = Replay(stored, config.buffer_episodes, config.buffer_steps, device)
        self.tally = Tally()

    @abstractmethod
    def update(self, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        """Take one gradient step. `tally.updates` already counts it, and rewards are scaled."""

    def annotate(self, episodes: Episodes) -> dict[str, np.ndarray]:
        """Return arrays [B, T, ...] to store with episodes. They reappear in `Batch.extra`."""
        return {}

    def returns_to_come(self, episodes: Episodes) -> np.ndarray:
        """The discounted return from each step, [B, T, ...], of the rewards that are learnt."""
        return discounted_returns(episodes.reward, episodes.valid, self.config.gamma)

    @property
    def reward_factor(self) -> float:
        """What rewards are multiplied by for learning."""
        return self.config.reward_scale / (self.tally.largest_return or 1.0)

    def learn(
        self, episodes: Episodes, progress: Progress, rng: np.random.Generator
    ) -> dict[str, float]:
        self._store(self.with_endings(episodes), rng)
        owed = self._earn(episodes.lengths)
        metrics = []
        for _ in range(owed):
            self.tally.updates += 1
            metrics.append(self.update(self._sample(rng), progress))
        return mean_metrics(metrics)

    def parts(self) -> dict[str, Any]:
        return {"tally": self.tally}

    def replay_bytes(self, steps: int) -> int:
        return self.replay.most_bytes(steps * (1 + self.config.her))

    def _store(self, episodes: Episodes, rng: np.random.Generator) -> None:
        config, parts = self.config, [episodes]
        if config.her:
            copies = relabel(episodes, self.task, config.her, config.her_strategy, rng)
            parts += [] if copies is None else [copies]
        for part in parts:
            self.replay.add(part, self.annotate(part))
            if config.normalise_rewards:
                largest = np.abs(self.returns_to_come(part)).max()
                self.tally.largest_return = max(self.tally.largest_return, float(largest))

    def _earn(self, lengths: np.ndarray) -> int:
        """Return the updates due. Counting by the episode makes `n_envs` irrelevant."""
        config, tally = self.config, self.tally
        for length in lengths.tolist():
            if tally.episodes >= config.warmup_episodes and tally.steps >= config.warmup_steps:
                tally.earning_episodes += 1
                tally.earning_steps += length
            tally.episodes += 1
            tally.steps += length
        earned = tally.earning_episodes * config.updates_per_episode
        earned += tally.earning_steps * config.updates_per_step
        return int(earned + 1e-9) - tally.updates

    def draw(self, rng: np.random.Generator) -> Batch:
        """Draw one update's batch from replay."""
        if self.config.window is None:
            return self.replay.sample_episodes(rng, self.config.batch_size)
        return self.replay.sample_windows(rng, self.config.batch_size, self.config.window)

    def _sample(self, rng: np.random.Generator) -> Batch:
        batch = self.draw(rng)
        batch.reward *= self.reward_factor
        if batch.agent_rewards is not None:
            batch.agent_rewards *= self.reward_factor
        return batch
