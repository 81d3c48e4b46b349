"""What the sports share: a record per game, output arrays, and checks on the actions."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from marl.common.compiled import jit
from marl.common.errors import UserError
from marl.common.settings import Config
from marl.common.spec import EnvSpec, Step
from marl.envs.base import BatchedEnv

RULES_VERSION = "1"
"""Raise this with any change to physics, rewards, observations or opponents."""

COMMON_FIELDS = [("rng", "u8"), ("steps", "i8"), ("ball", "c16"), ("ball_velocity", "c16")]


class Sport(BatchedEnv):
    """A batch of games, each one record of `games`, which compiled functions advance.

    `now` is the single `Step` of the batch; those functions write into its arrays.
    """

    record: ClassVar[np.dtype]
    stat_names: ClassVar[tuple[str, ...]]

    def __init__(self, config: Config, spec: EnvSpec) -> None:
        self.spec = spec
        self.options = config.model_dump()
        self.versions = self.revisions = {"sports": RULES_VERSION}
        self.scripted = False
        self.legal = np.ones((spec.n_agents, spec.n_actions), bool)

    def use_heuristic(self) -> None:
        self.scripted = True

    def reset(self, seeds: np.ndarray) -> Step:
        count, spec = len(seeds), self.spec
        self.games = np.zeros(count, self.record)
        self.games["rng"] = seeds
        self.stats = np.zeros((len(self.stat_names), count), np.float32)
        self.now = Step(
            obs=np.zeros((count, spec.n_agents, spec.obs_dim), np.float32),
            state=np.zeros((count, spec.state_dim), np.float32),
            avail=np.tile(self.legal, (count, 1, 1)),
            alive=np.ones((count, spec.n_agents), bool),
            reward=np.zeros(count, np.float32),
            terminated=np.zeros(count, bool),
            truncated=np.zeros(count, bool),
            won=np.zeros(count, bool) if spec.has_wins else None,
            agent_rewards=np.zeros((count, spec.n_agents), np.float32),
            stats=dict(zip(self.stat_names, self.stats, strict=True)),
        )
        self._action_shape = (count, spec.n_agents, *spec.actions.shape)
        self._start()
        return self.now

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        actions = np.ascontiguousarray(actions, self.spec.actions.dtype)
        active = np.ascontiguousarray(active, bool)
        # Compiled code checks no bounds, and one NaN would make a game run on without a ball.
        if actions.shape != self._action_shape or active.shape != self._action_shape[:1]:
            raise UserError(
                f"Expected actions of shape {self._action_shape} and a flag for each game, "
                f"but got shapes {actions.shape} and {active.shape}."
            )
        if not self.scripted:
            if self.spec.actions.n_continuous:
                if _any_nan(actions, active):
                    raise UserError("An action is NaN. Actions must be numbers in [-1, 1].")
            elif _any_illegal(actions, active, self.legal):
                raise UserError("An agent chose an action that its mask does not allow.")
        self._advance(actions, active)
        return self.now

    @abstractmethod
    def _start(self) -> None:
        """Lay out every game from its `rng`, and write the first observations."""

    @abstractmethod
    def _advance(self, actions: np.ndarray, active: np.ndarray) -> None:
        """Play one step of the active games, and write `now` and `stats`."""


@jit
def _any_nan(actions: np.ndarray, active: np.ndarray) -> bool:
    for row, agent, slot in np.ndindex(actions.shape):
        if active[row] and np.isnan(actions[row, agent, slot]):
            return True
    return False


@jit
def _any_illegal(actions: np.ndarray, active: np.ndarray, legal: np.ndarray) -> bool:
    for row, agent in np.ndindex(actions.shape):
        action = actions[row, agent]
        if active[row] and not (0 <= action < legal.shape[1] and legal[agent, action]):
            return True
    return False
