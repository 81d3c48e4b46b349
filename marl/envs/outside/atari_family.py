"""`atari:GAME`, such as `atari:Pong`: a team of one, with Gymnasium's own preprocessing."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from pydantic import Field

from marl.common.errors import UserError, require, unknown
from marl.common.settings import Config, validate
from marl.common.spec import ActionSpec, EnvSpec, Step
from marl.envs.base import BatchedEnv
from marl.envs.outside.options import package_versions
from marl.envs.outside.steps import empty_step

SIDE, STACK, RAM_BYTES = 84, 4, 128
HALF_AN_HOUR = 27_000  # steps of four frames, after which the emulator stops a game


class AtariOptions(Config):
    """The defaults are those of `ALE/GAME-v5` and of `AtariPreprocessing`."""

    repeat_action_probability: float = Field(
        0.25, ge=0, lt=1, description="Chance that a frame keeps the last action (sticky actions)."
    )
    noop_max: int = Field(30, ge=0, le=1000, description="Most idle frames at a game's start.")
    full_action_space: bool = Field(False, description="All 18 actions, not just the game's own.")
    time_limit: int = Field(HALF_AN_HOUR, gt=0, le=HALF_AN_HOUR, description="In steps.")


def names() -> list[str]:
    require("ale_py", "atari")  # which registers the games
    found = (re.fullmatch(r"ALE/(\w+)-v5", name) for name in gymnasium.registry)
    return [match[1] for match in found if match]


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    if found := re.fullmatch(r"(?:ALE/)?(\w+?)(?:NoFrameskip|Deterministic)?-v(\d)", task):
        plain = " --set env.repeat_action_probability=0" * (found[2] == "4")
        raise UserError(f"{task} is a Gymnasium ID. Name only the game: atari:{found[1]}{plain}")
    if task not in names():
        raise unknown("Atari game", task, names())
    require("cv2", "atari")
    return AtariEnv(task, validate(AtariOptions, options, "env."))


class AtariEnv(BatchedEnv):
    """An episode is a whole game, with all its lives, and rewards are the game's own points.

    The agent sees the last four screens, small and grey. The state is the console's memory.
    """

    default_preset = "general"
    evaluation = MappingProxyType(
        {"eval_every": 50_000, "eval_episodes": 4, "confirm_episodes": 16}
    )
    max_batch = 4  # a game's observations may take 0.8 GB

    def __init__(self, game: str, config: AtariOptions) -> None:
        ale = require("ale_py", "atari")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
        self.game, self.config, self.options = game, config, config.model_dump()
        self.versions = package_versions("ale_py", "gymnasium")
        self._games = [self._open()]
        self.spec = EnvSpec(
            n_agents=1,
            state_dim=RAM_BYTES,
            obs_dim=SIDE * SIDE * STACK,
            actions=ActionSpec((int(self._games[0].action_space.n),)),
            horizon=config.time_limit,
            image=(SIDE, SIDE, STACK),
            stacked_frames=True,
        )
        self.notes = (
            f"Scores are of whole games, with sticky actions at {config.repeat_action_probability}"
            " (env.repeat_action_probability). Compare only with figures that have the same.",
        )

    def _open(self) -> Any:
        config = self.config
        game: Any = gymnasium.make(
            f"ALE/{self.game}-v5",
            frameskip=1,  # the wrapper skips, and takes the brighter of the last two frames
            obs_type="grayscale",
            repeat_action_probability=config.repeat_action_probability,
            full_action_space=config.full_action_space,
        ).unwrapped
        if config.noop_max and game.get_action_meanings()[0] != "NOOP":
            raise UserError(f"{self.game} has no idle action to start with. Set env.noop_max=0.")
        small: Any = AtariPreprocessing(game, noop_max=config.noop_max, screen_size=SIDE)
        return FrameStackObservation(small, STACK, padding_type="reset")

    def reset(self, seeds: np.ndarray) -> Step:
        self._games += [self._open() for _ in range(len(seeds) - len(self._games))]
        self._step, self._time = empty_step(self.spec, len(seeds)), np.zeros(len(seeds), int)
        self._step.alive[:] = True
        for row, seed in enumerate(seeds):
            self._show(row, self._games[row].reset(seed=int(seed))[0])
        return self._step

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        step = self._step
        self._time += active
        for row in np.flatnonzero(active).tolist():
            screens, reward, over, cut, _ = self._games[row].step(int(actions[row, 0]))
            self._show(row, screens)
            step.reward[row], step.terminated[row], step.alive[row] = reward, over, not over
            step.truncated[row] = not over and (cut or self._time[row] >= self.spec.horizon)
        return step

    def _show(self, row: int, screens: np.ndarray) -> None:
        np.stack(list(screens), axis=-1, out=self._step.obs[row, 0].reshape(SIDE, SIDE, STACK))
        self._step.state[row] = self._games[row].unwrapped.ale.getRAM() / 255

    def render(self, index: int) -> np.ndarray:
        screen = self._games[index].unwrapped.ale.getScreenRGB()
        return screen.repeat(2, axis=1)  # the console's pixels are twice as wide as high
