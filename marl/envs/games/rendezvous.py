"""Rendezvous: every agent must stand on its own goal cell at the same moment."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from marl.common.settings import Config, validate
from marl.common.spec import ActionSpec, EnvSpec
from marl.envs.games.drawing import COLOURS, Board
from marl.envs.games.goal_game import GoalGame, PositionGoals
from marl.envs.games.seeding import distinct_cells

MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
"""Row and column change for stay, up, down, left and right."""


class RendezvousOptions(Config):
    size: int = Field(4, ge=2, le=64, description="Cells along each side of the floor.")
    agents: int = Field(3, ge=1, le=32, description="Number of agents.")
    sparse: bool = Field(False, description="Give no credit for having all but one agent home.")
    horizon: int = Field(72, ge=1, le=10_000, description="Step limit.")

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if 2 * self.agents > self.size**2:
            raise ValueError(
                f"{self.agents} starts and goals need {2 * self.agents} cells, but the floor has "
                f"{self.size**2}. Raise env.size or lower env.agents"
            )
        return self


class CellGoals(PositionGoals):
    """A goal is a row and a column for each agent in turn."""

    def __init__(self, config: RendezvousOptions) -> None:
        super().__init__(config.agents, levels=config.size)
        self._partial_credit = not config.sparse and config.agents > 1

    def reward(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        reward = super().reward(achieved, goal)
        if self._partial_credit:
            wrong = achieved != goal
            away = (wrong[..., 0::2] | wrong[..., 1::2]).sum(axis=-1)
            reward[away == 1] = -0.5
        return reward

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        cells = rng.choice(self.levels**2, self.n_agents, replace=False)
        return _coordinates(cells, self.levels).astype(np.float32)


class Rendezvous(GoalGame):
    def __init__(self, options: Mapping[str, Any]) -> None:
        config = validate(RendezvousOptions, options, "env.")
        self.options = config.model_dump()
        self._size = config.size
        self.goals = CellGoals(config)
        self.spec = EnvSpec(
            n_agents=config.agents,
            state_dim=4 * config.agents,
            obs_dim=4,
            actions=ActionSpec((len(MOVES),)),
            horizon=config.horizon,
            has_wins=True,
            state_is_obs=True,
            unit_dim=4,
            goal_dim=2 * config.agents,
        )
        reached = np.moveaxis(np.indices((config.size, config.size)), 0, -1)[:, :, None] + MOVES
        self._legal = ((reached >= 0) & (reached < config.size)).all(axis=-1)  # [row, column, A]

    def _deal(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts, goals = np.hsplit(distinct_cells(seeds, self._size**2, 2 * self.spec.n_agents), 2)
        return _coordinates(starts, self._size), _coordinates(goals, self._size)

    def _moved(self, position: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return (position + MOVES[actions].reshape(position.shape)).clip(0, self._size - 1)

    def _available(self) -> np.ndarray:
        return self._legal[self._position[:, 0::2], self._position[:, 1::2]]

    def render(self, index: int) -> np.ndarray:
        board = Board(self._size, self._size, f"Step {self._time[index]}: discs seek their frames")
        cells = self._position[index].reshape(-1, 2).tolist()
        for agent, (row, column) in enumerate(self._goal[index].reshape(-1, 2)):
            colour = COLOURS[agent % len(COLOURS)]
            board.frame(row, column, colour)
            # Agents may share a cell, so each newcomer is drawn smaller.
            inset = 0.5 - 0.3 * 0.65 ** cells[:agent].count(cells[agent])
            board.disc(cells[agent][0], cells[agent][1], colour, inset)
        return board.pixels()


def _coordinates(cells: np.ndarray, size: int) -> np.ndarray:
    """Turn cell numbers [..., N] into rows and columns [..., 2 N]."""
    return np.stack(np.divmod(cells, size), axis=-1).reshape(*cells.shape[:-1], -1)
