"""What the goal tasks share: a position that must come to equal a goal."""

from abc import abstractmethod

import numpy as np

from marl.common.spec import Goals, Step
from marl.envs.base import BatchedEnv


class PositionGoals(Goals):
    """Each agent observes its part of the position, then its part of the goal.

    Entries are whole numbers below `levels`, and are shown scaled to [-1, 1].
    """

    def __init__(self, n_agents: int, levels: int) -> None:
        self.n_agents, self.levels = n_agents, levels

    def show(self, values: np.ndarray) -> np.ndarray:
        """Turn positions or goals [..., G] into features [..., N, G / N]."""
        scaled = values.astype(np.float32) * np.float32(2 / (self.levels - 1)) - 1
        return scaled.reshape(*values.shape[:-1], self.n_agents, -1)

    def success(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        return (achieved == goal).all(axis=-1)

    def reward(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        return self.success(achieved, goal).astype(np.float32) - 1

    def rewrite(
        self, obs: np.ndarray, state: np.ndarray, goal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        obs = obs.copy()
        obs[..., obs.shape[-1] // 2 :] = self.show(goal)
        return obs, obs.reshape(state.shape).copy()


class GoalGame(BatchedEnv):
    """Ends with a win when the position equals the goal, and is cut off at the horizon."""

    goals: PositionGoals

    @abstractmethod
    def _deal(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return starts and goals, int [B, G], that differ."""

    @abstractmethod
    def _moved(self, position: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return where actions [B, N] lead from position [B, G]."""

    def _available(self) -> np.ndarray:
        return np.ones((len(self._time), self.spec.n_agents, self.spec.n_actions), bool)

    def reset(self, seeds: np.ndarray) -> Step:
        self._position, self._goal = self._deal(seeds)
        self._time = np.zeros(len(seeds), np.int64)
        return self._frame(np.zeros(len(seeds), np.float32))

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        self._position[active] = self._moved(self._position[active], actions[active])
        self._time += active
        return self._frame(self.goals.reward(self._position, self._goal))

    def _frame(self, reward: np.ndarray) -> Step:
        obs = np.concatenate([self.goals.show(self._position), self.goals.show(self._goal)], -1)
        won = self.goals.success(self._position, self._goal)
        return Step(
            obs=obs,
            state=obs.reshape(len(obs), -1),
            avail=self._available(),
            alive=np.ones(obs.shape[:2], bool),
            reward=reward,
            terminated=won,
            truncated=(self._time >= self.spec.horizon) & ~won,
            won=won,
            achieved=self._position.astype(np.float32),
            goal=self._goal.astype(np.float32),
        )
