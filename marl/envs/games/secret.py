"""A game that needs communication: one agent is shown a goal, which all must name a step later."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from marl.common.settings import Config, validate
from marl.common.spec import ActionSpec, EnvSpec, Step
from marl.envs.base import BatchedEnv
from marl.envs.games.drawing import COLOURS, HIGHLIGHT, Board
from marl.envs.games.seeding import random_words

HORIZON = 2


class SecretOptions(Config):
    agents: int = Field(3, ge=2, le=16, description="Size of the team.")
    goals: int = Field(4, ge=2, le=16, description="Goals to choose from.")


class Secret(BatchedEnv):
    """Nobody sees another's action, so without messages a team wins once in `goals` at best.

    The last step pays the share of agents that name the goal.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        config = validate(SecretOptions, options, "env.")
        self.options = config.model_dump()
        width = config.goals + 1  # the goal as a one-hot, and the time
        self.spec = EnvSpec(
            n_agents=config.agents,
            state_dim=config.agents * width,
            obs_dim=width,
            actions=ActionSpec((config.goals,)),
            horizon=HORIZON,
            has_wins=True,
            state_is_obs=True,
        )

    def reset(self, seeds: np.ndarray) -> Step:
        counts = np.array([self.spec.n_agents, self.spec.n_actions], np.uint64)
        self._seer, self._goal = (random_words(seeds, 2) % counts).astype(np.int64).T
        self._time = np.zeros(len(seeds), np.int64)
        self._named = np.full((len(seeds), self.spec.n_agents), -1)
        return self._frame(np.zeros(len(seeds), bool))

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        self._time += active
        answering = active & (self._time == HORIZON)
        self._named[answering] = actions[answering]
        return self._frame(answering)

    def render(self, index: int) -> np.ndarray:
        caption = f"Step {self._time[index]}: a row for each agent"
        board = Board(self.spec.n_agents, self.spec.n_actions, caption)
        board.fill(self._seer[index], self._goal[index], HIGHLIGHT)
        for agent, named in enumerate(self._named[index]):
            if named >= 0:
                board.disc(agent, named, COLOURS[int(named != self._goal[index])])
        return board.pixels()

    def _frame(self, paid: np.ndarray) -> Step:
        team, right = self._named.shape, self._named == self._goal[:, None]
        obs = np.zeros((*team, self.spec.obs_dim), np.float32)
        obs[np.arange(len(obs)), self._seer, self._goal] = 1
        obs[..., -1] = self._time[:, None]
        return Step(
            obs=obs,
            state=obs.reshape(len(obs), -1),
            avail=np.ones((*team, self.spec.n_actions), bool),
            alive=np.ones(team, bool),
            reward=(right.mean(axis=1) * paid).astype(np.float32),
            terminated=self._time >= HORIZON,
            truncated=np.zeros(len(obs), bool),
            won=right.all(axis=1),
        )
