"""Bit flipping: one agent turns a random bit string into another, a bit at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from marl.common.settings import Config, validate
from marl.common.spec import ActionSpec, EnvSpec
from marl.envs.games.drawing import COLOURS, HIGHLIGHT, Board
from marl.envs.games.goal_game import GoalGame, PositionGoals
from marl.envs.games.seeding import random_words


class BitFlipOptions(Config):
    bits: int = Field(15, ge=1, le=60, description="Length of the string, and the step limit.")


class BitGoals(PositionGoals):
    def __init__(self, bits: int) -> None:
        super().__init__(n_agents=1, levels=2)
        self.bits = bits

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(2, size=self.bits).astype(np.float32)


class BitFlip(GoalGame):
    def __init__(self, options: Mapping[str, Any]) -> None:
        config = validate(BitFlipOptions, options, "env.")
        self.options = config.model_dump()
        self._bits = bits = config.bits
        self.goals = BitGoals(bits)
        self.spec = EnvSpec(
            n_agents=1,
            state_dim=2 * bits,
            obs_dim=2 * bits,
            actions=ActionSpec((bits,)),
            horizon=bits,
            has_wins=True,
            state_is_obs=True,
            unit_dim=2 * bits,
            goal_dim=bits,
        )

    def _deal(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        start, draw = random_words(seeds, 2).T
        difference = draw % np.uint64(2**self._bits - 1) + np.uint64(1)  # never zero
        words = np.stack([start, start ^ difference])[..., None]
        bits = ((words >> np.arange(self._bits, dtype=np.uint64)) & np.uint64(1)).astype(np.int64)
        return bits[0], bits[1]

    def _moved(self, position: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return position ^ (np.arange(self._bits) == actions)

    def render(self, index: int) -> np.ndarray:
        strings = self._position[index], self._goal[index]
        board = Board(2, self._bits, f"Step {self._time[index]}: bits above, goal below")
        for column, bits in enumerate(zip(*strings, strict=True)):
            for row, bit in enumerate(bits):
                if bits[0] != bits[1]:
                    board.fill(row, column, HIGHLIGHT)
                if bit:
                    board.disc(row, column, COLOURS[row])
        return board.pixels()
