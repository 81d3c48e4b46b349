"""Recorded episodes: seeds and actions, from which the environment rebuilds all the rest.

That takes the same rules, so a trajectory also holds what its frames showed, where it can.

The file holds the environment's name, options and versions, and each episode's `seed`, `actions`
(placeholders for `heuristic`), `rewards`, `score`, `won` and a `checksum` of all that was seen.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from marl.common.errors import UserError
from marl.common.files import read_json, write_output
from marl.common.formats import FORMAT, upgrade_trajectory
from marl.common.settings import Config, validate
from marl.common.spec import EnvSpec, Step
from marl.data.episodes import Episodes

MAX_BYTES = 64 * 2**20
MAX_EPISODES = 100
MAX_FRAMES = 2000


class Episode(Config):
    seed: int = Field(ge=0, lt=2**31)
    actions: list[Any]
    """[T, N, ...]"""
    rewards: list[float]
    score: float
    won: bool | None
    checksum: str
    """Of every observation, state and reward."""

    @classmethod
    def of(cls, played: Episodes, seed: int, spec: EnvSpec) -> "Episode":
        """Describe a batch of one episode."""
        digest = hashlib.sha256()
        for array in played.obs, played.state, played.reward:
            digest.update(array.tobytes())
        return cls(
            seed=seed,
            actions=played.actions[0].tolist(),
            rewards=played.reward[0].tolist(),
            score=float(played.scores(spec)[0]),
            won=None if played.won is None else bool(played.won[0]),
            checksum=digest.hexdigest(),
        )


class Frame(Config):
    episode: int = Field(ge=0)
    step: int = Field(ge=0)
    scene: dict[str, Any]
    """From `BatchedEnv.scene`."""


class Trajectory(Config):
    format: int = FORMAT
    env: str
    options: dict[str, Any]
    versions: dict[str, str]
    heuristic: bool
    """The task's own script played, so the actions are only placeholders."""
    episodes: list[Episode] = Field(min_length=1, max_length=MAX_EPISODES)
    frames: list[Frame] = Field(max_length=MAX_FRAMES)
    """Those of the GIF, or none if the environment has no scenes."""

    def save(self, path: Path) -> None:
        write_output(path, json.dumps(self.model_dump(mode="json")) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Trajectory":
        content = read_json(path, MAX_BYTES)
        try:
            return validate(cls, upgrade_trajectory(content, "It"))
        except UserError as error:
            raise UserError(f"{path} is not a trajectory from `marl watch`. {error}") from None


class Diverged(Exception):
    """The environment does not behave as it did when the episode was recorded."""


class ReplayActor:
    """Repeats a recorded episode's actions, none of which reaches the environment unchecked."""

    def __init__(self, episode: Episode, spec: EnvSpec) -> None:
        self.spec = spec.actions
        try:
            actions = np.array(episode.actions, np.float64)
        except (ValueError, TypeError, OverflowError):
            raise Diverged from None
        if actions.shape[1:] != (spec.n_agents, *self.spec.shape):
            raise Diverged
        if self.spec.n_continuous:
            in_range = np.abs(actions) <= 1
        else:
            in_range = (actions >= 0) & (actions < self.spec.choices) & (actions == actions.round())
        if not in_range.all():
            raise Diverged
        self.actions = actions.astype(self.spec.dtype)

    def begin(self, n_episodes: int) -> None:
        self.remaining = iter(self.actions)

    def act(self, step: Step) -> np.ndarray:
        actions = next(self.remaining, None)
        if actions is None:
            raise Diverged
        if not self.spec.n_continuous:
            slots = actions.reshape(len(actions), -1) + np.cumsum([0, *self.spec.choices[:-1]])
            if not np.take_along_axis(step.avail[0], slots, axis=1).all():
                raise Diverged
        return actions[None]
