"""Predator-prey, in which a catch takes two predators and a lone attempt is punished.

A position is a cell number, `row * size + column`, or GONE. Predators come first, then prey.

On a bounded grid, predators may go up, down, left or right, stay, or catch prey on one of the four
adjacent cells. They move in random order, and an occupied cell blocks them. Then the prey are
settled in random order, and those that survive step to a random free cell. The episode ends when
either side is gone. A predator sees 5 x 5 x 3 values, whose third channel is empty as in weighted
QMIX's version, and the state is the grid.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from marl.common.compiled import jit
from marl.common.settings import Config, validate
from marl.common.spec import ActionSpec, EnvSpec, Step
from marl.envs.base import BatchedEnv
from marl.envs.games.drawing import COLOURS, Board
from marl.envs.games.seeding import distinct_cells

UP, DOWN, LEFT, RIGHT, STAY, CATCH = range(6)
GONE = -1
CATCH_REWARD = 10.0
SIGHT = 2
WINDOW = 2 * SIGHT + 1
CHANNELS = 3  # predators, prey, and one that the published task leaves empty


class PredatorPreyOptions(Config):
    size: int = Field(10, ge=2, le=64, description="Cells along each side of the grid.")
    predators: int = Field(8, ge=2, le=64, description="Number of agents.")
    prey: int = Field(8, ge=1, le=64, description="Number of prey.")
    penalty: float = Field(2.0, ge=0, le=1e6, description="What a lone attempt to catch costs.")
    horizon: int = Field(200, ge=1, le=10_000, description="Step limit.")

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.predators + self.prey > self.size**2:
            raise ValueError(
                f"{self.predators + self.prey} animals do not fit on {self.size**2} cells. "
                "Raise env.size"
            )
        return self


@dataclass(frozen=True)
class PositionCodec:
    """Rebuilds frames from the animals' positions."""

    config: PredatorPreyOptions

    @property
    def snapshot_bytes(self) -> int:
        return 2 * (self.config.predators + self.config.prey)

    def decode(self, snapshots: np.ndarray) -> tuple[np.ndarray, ...]:
        frames, agents, size = len(snapshots), self.config.predators, self.config.size
        obs = np.zeros((frames, agents, WINDOW**2 * CHANNELS), np.float32)
        state = np.zeros((frames, size**2 * CHANNELS), np.float32)
        avail = np.zeros((frames, agents, CATCH + 1), bool)
        _observe(np.ascontiguousarray(snapshots), size, obs, state, avail)
        return obs, state, avail, snapshots[:, :agents] != GONE


class PredatorPrey(BatchedEnv):
    codec: PositionCodec

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._config = config = validate(PredatorPreyOptions, options, "env.")
        self.options = config.model_dump()
        self.codec = PositionCodec(config)
        self.spec = EnvSpec(
            n_agents=config.predators,
            state_dim=config.size**2 * CHANNELS,
            obs_dim=WINDOW**2 * CHANNELS,
            actions=ActionSpec((CATCH + 1,)),
            horizon=config.horizon,
        )

    def reset(self, seeds: np.ndarray) -> Step:
        config = self._config
        cells = distinct_cells(seeds, config.size**2, config.predators + config.prey)
        self._positions = cells.astype(np.int16)
        self._random = ~np.asarray(seeds).astype(np.uint64)  # apart from the placement's stream
        self._time = np.zeros(len(seeds), np.int64)
        self._counts = np.zeros((len(seeds), 2), np.int64)  # catches, lone attempts
        return self._frame(np.zeros(len(seeds), np.float32))

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        counts = np.zeros_like(self._counts)
        actions = np.ascontiguousarray(actions, np.int64)
        _advance(self._positions, actions, active, self._config.size, self._random, counts)
        self._counts += counts
        self._time += active
        reward = CATCH_REWARD * counts[:, 0] - self._config.penalty * counts[:, 1]
        return self._frame(reward.astype(np.float32))

    def render(self, index: int) -> np.ndarray:
        size, (catches, lone) = self._config.size, self._counts[index]
        board = Board(size, size, f"Step {self._time[index]}: {catches} caught, {lone} tried alone")
        for animal, cell in enumerate(self._positions[index].tolist()):
            if cell != GONE:
                hunts = animal < self.spec.n_agents
                board.disc(cell // size, cell % size, COLOURS[not hunts], 0.12 if hunts else 0.28)
        return board.pixels()

    def _frame(self, reward: np.ndarray) -> Step:
        obs, state, avail, alive = self.codec.decode(self._positions)
        prey_left = (self._positions[:, self.spec.n_agents :] != GONE).any(axis=1)
        going = alive.any(axis=1) & prey_left
        return Step(
            obs=obs,
            state=state,
            avail=avail,
            alive=alive,
            reward=reward,
            terminated=~going,
            truncated=going & (self._time >= self.spec.horizon),
            snapshot=self._positions,
            stats={"catches": self._counts[:, 0], "lone_attempts": self._counts[:, 1]},
        )


@jit
def _neighbour(cell: int, direction: int, size: int) -> int:
    """The next cell in `direction`, or GONE beyond the edge."""
    if direction == UP:
        return cell - size if cell >= size else GONE
    if direction == DOWN:
        return cell + size if cell + size < size * size else GONE
    if direction == LEFT:
        return cell - 1 if cell % size > 0 else GONE
    return cell + 1 if cell % size < size - 1 else GONE


@jit
def _draw_below(random: np.ndarray, game: int, limit: int) -> int:
    """Advance the game's linear congruential generator, and scale its best 32 bits."""
    random[game] = random[game] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(((random[game] >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@jit
def _shuffled(first: int, stop: int, random: np.ndarray, game: int) -> np.ndarray:
    order = np.arange(first, stop)
    for last in range(len(order) - 1, 0, -1):
        other = _draw_below(random, game, last + 1)
        order[last], order[other] = order[other], order[last]
    return order


@jit
def _relocate(position: np.ndarray, occupant: np.ndarray, animal: int, cell: int) -> None:
    occupant[position[animal]] = GONE
    position[animal] = cell
    if cell != GONE:
        occupant[cell] = animal


@jit
def _advance(
    positions: np.ndarray,
    actions: np.ndarray,
    active: np.ndarray,
    size: int,
    random: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Play one step of the active games in place, counting catches and lone attempts."""
    predators, animals = actions.shape[1], positions.shape[1]
    occupant = np.empty(size * size, np.int64)
    catchers, free = np.empty(4, np.int64), np.empty(4, np.int64)
    for game in np.flatnonzero(active):
        position = positions[game]
        occupant[:] = GONE
        for animal in range(animals):
            if position[animal] != GONE:
                occupant[position[animal]] = animal

        for predator in _shuffled(0, predators, random, game):
            if position[predator] != GONE and actions[game, predator] < STAY:
                cell = _neighbour(position[predator], actions[game, predator], size)
                if cell != GONE and occupant[cell] == GONE:
                    _relocate(position, occupant, predator, cell)

        for prey in _shuffled(predators, animals, random, game):
            if position[prey] == GONE:
                continue
            n_catchers = n_free = 0
            for direction in range(STAY):
                cell = _neighbour(position[prey], direction, size)
                if cell == GONE:
                    continue
                if occupant[cell] == GONE:
                    free[n_free] = cell
                    n_free += 1
                elif occupant[cell] < predators and actions[game, occupant[cell]] == CATCH:
                    catchers[n_catchers] = occupant[cell]
                    n_catchers += 1
            if n_catchers >= 2:
                counts[game, 0] += 1
                _relocate(position, occupant, prey, GONE)
                for catcher in catchers[:n_catchers]:
                    _relocate(position, occupant, catcher, GONE)
            else:
                counts[game, 1] += n_catchers
                if n_free:
                    _relocate(position, occupant, prey, free[_draw_below(random, game, n_free)])


@jit
def _observe(
    positions: np.ndarray, size: int, obs: np.ndarray, state: np.ndarray, avail: np.ndarray
) -> None:
    """Fill zeroed frames from positions [F, animals]."""
    predators, animals = obs.shape[1], positions.shape[1]
    rows, columns = np.empty(animals, np.int64), np.empty(animals, np.int64)
    for frame, position in enumerate(positions):
        for animal in range(animals):
            rows[animal], columns[animal] = divmod(position[animal], size)
            if position[animal] != GONE:
                state[frame, position[animal] * CHANNELS + (animal >= predators)] = 1
        for agent in range(predators):
            avail[frame, agent, STAY] = True
            if position[agent] == GONE:
                continue
            for direction in range(STAY):
                avail[frame, agent, direction] = (
                    _neighbour(position[agent], direction, size) != GONE
                )
            for animal in range(animals):
                down, across = rows[animal] - rows[agent], columns[animal] - columns[agent]
                if position[animal] != GONE and abs(down) <= SIGHT and abs(across) <= SIGHT:
                    seen = (down + SIGHT) * WINDOW + across + SIGHT
                    obs[frame, agent, seen * CHANNELS + (animal >= predators)] = 1
                    if animal >= predators and abs(down) + abs(across) == 1:
                        avail[frame, agent, CATCH] = True
