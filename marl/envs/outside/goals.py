"""Goals for hindsight replay: Gymnasium's goal-style observations, or the user's own."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import Goals
from marl.envs.outside.layout import Layout
from marl.envs.outside.observations import Numbers, Parts
from marl.envs.outside.source import Source
from marl.envs.outside.spaces import as_array

KEYS = ("achieved_goal", "desired_goal")


class GoalReader(ABC):
    """Reads one copy's goals."""

    goals: Goals

    @abstractmethod
    def read(self, obs: np.ndarray) -> list[np.ndarray]:
        """Return the achieved and the desired goal, each [G], beside encoded obs [N, O]."""


class OwnGoals(GoalReader):
    """An environment with `goals`, `achieved_goal` and `desired_goal`."""

    def __init__(self, source: Source) -> None:
        self.goals, self._source = source.find("goals"), source
        self._shape: tuple[int, ...] | None = None

    def read(self, obs: np.ndarray) -> list[np.ndarray]:
        found = [self._source.find(key) for key in KEYS]
        if any(value is None for value in found):
            raise UserError(
                "An environment with `goals` also needs achieved_goal() and desired_goal()."
            )
        values = [value() if callable(value) else value for value in found]
        self._shape = self._shape or np.shape(values[0])
        pairs = zip(values, KEYS, strict=True)
        return [as_array(value, self._shape, key).ravel() for value, key in pairs]


class DictGoals(Goals, GoalReader):
    """Dict observations with `compute_reward`. The team's goal is the agents' goals in a row."""

    def __init__(self, source: Source, layout: Layout, summed: bool) -> None:
        self.goals = self
        self._compute_reward = source.find("compute_reward")
        self._summed, self._n_agents = summed, len(layout.agents)
        self._slices = [[encoder.slices[key] for key in KEYS] for encoder in layout.encoders]
        self._format: Numbers = layout.encoders[0].parts[KEYS[0]]

    @staticmethod
    def fits(source: Source, layout: Layout) -> bool:
        parts = [
            e.parts.get(k) if isinstance(e, Parts) else None for e in layout.encoders for k in KEYS
        ]
        shapes = {p.shape if isinstance(p, Numbers) and p.scale == 1 else None for p in parts}
        return len(shapes) == 1 and None not in shapes and callable(source.find("compute_reward"))

    def read(self, obs: np.ndarray) -> list[np.ndarray]:
        rows = list(zip(obs, self._slices, strict=True))
        return [np.concatenate([row[where[k]] for row, where in rows]) for k in (0, 1)]

    def split(self, goal: np.ndarray) -> np.ndarray:
        """Turn [..., G] into [..., N, *shape], as the environment has them."""
        shape = (*goal.shape[:-1], self._n_agents, *self._format.shape)
        return goal.reshape(shape).astype(self._format.dtype)

    def _rewards(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        # One call each: a function that was not written for batches fails on them silently.
        wanted = self.split(goal)
        rewards: list[Any] = [
            [self._compute_reward(got, want, {}) for got, want in zip(row, wanted, strict=True)]
            for row in self.split(achieved)
        ]
        return np.array(rewards, np.float32).reshape(len(achieved), self._n_agents)

    def reward(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        rewards = self._rewards(achieved, goal)
        return rewards.sum(axis=1) if self._summed else rewards.mean(axis=1)

    def success(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        reached = self._rewards(achieved, goal) >= self._rewards(goal[None], goal)
        return np.asarray(reached.all(axis=1))

    def rewrite(
        self, obs: np.ndarray, state: np.ndarray, goal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        obs = obs.copy()
        for agent, part in enumerate(goal.reshape(self._n_agents, -1)):
            obs[:, agent, self._slices[agent][1]] = part
        return obs, obs.reshape(len(obs), -1).copy()


def goal_reader(source: Source, layout: Layout, summed: bool) -> GoalReader | None:
    if isinstance(source.find("goals"), Goals):
        return OwnGoals(source)
    return DictGoals(source, layout, summed) if DictGoals.fits(source, layout) else None
