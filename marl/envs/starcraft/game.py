"""One running game, inside a worker. No other module imports the upstream packages."""

import copy
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from marl.common.errors import RunError, UserError
from marl.envs.battle.maps import MAX_SIGHT
from marl.envs.outside.options import WorkerOptions, construct, package_versions
from marl.envs.starcraft.installation import binary_problem, import_problem
from marl.envs.workers import START_SECONDS, pulse

_CLASSES = {"smac": "StarCraft2Env", "smacv2": "StarCraftCapabilityEnvWrapper"}


class GameOptions(WorkerOptions):
    """Any other `env.` option goes to the upstream constructor."""

    max_failures: int = Field(
        5, gt=0, le=20, description="Crashes of one game in a row that end a run."
    )
    save_replays: bool = Field(False, description="Save each game's replay when it closes.")
    sight_range: float | None = Field(None, ge=0, le=MAX_SIGHT, description="Of every agent.")

    @field_validator("workers")
    @classmethod
    def _at_least_one(cls, value: Any) -> Any:
        if value == 0:
            raise ValueError("each game runs in a worker, so at least one is needed")
        return value


class GameOptionsV2(GameOptions):
    row_wipe: bool = Field(False, description="Keep the upstream defect that blanks enemy rows.")


class Crashed(RunError):
    """The game went down, or would not start."""


class CannotStart(UserError):
    """The upstream package or the game is there, but broken."""


@dataclass
class View:
    """The game after a reset or a step."""

    obs: np.ndarray
    state: np.ndarray
    avail: np.ndarray
    reward: float = 0.0
    ended: bool = False
    timed_out: bool = False
    info: dict[str, Any] = field(default_factory=dict)


class Game:
    """Drives one upstream environment around its quirks. After `Crashed`, discard the process."""

    def __init__(self, package: str, keywords: dict[str, Any], options: GameOptions) -> None:
        self._package, self._keywords, self._options = package, keywords, options
        try:
            self._class = getattr(import_module(f"{package}.env"), _CLASSES[package])
        except Exception as error:
            raise CannotStart(import_problem(package, error)) from error
        self._env: Any = None
        self._played_one = False

    def describe(self) -> tuple[View, int, dict[str, str]]:
        """Start the game, and return a first view, the time limit and the versions."""
        view = self.reset(0)
        controller: Any = getattr(self._inner, "_controller", None)
        with _crashes_named():
            version = controller.ping().game_version if hasattr(controller, "ping") else "unknown"
        versions = {**package_versions(self._package, "pysc2"), "starcraft2": str(version)}
        return view, int(self._env.get_env_info()["episode_limit"]), versions

    def reset(self, seed: int) -> View:
        if not self._played_one:
            self._build(seed)
        self._seed_teams(seed)
        restarts = self._restarts()
        with _crashes_named():
            first = self._env.reset()
        pulse(0)
        # Upstream hides a crash here behind stale units, and its retry of a failed spawn
        # (which returns None) leaves a second game running unless an episode has ended.
        if self._restarts() != restarts or (first is None and not self._played_one):
            raise Crashed("The game restarted while an episode was being set up.")
        self._scale_rewards()
        return self._view()

    def step(self, actions: list[int]) -> View:
        timeouts = self._inner.timeouts
        with _crashes_named():
            reward, ended, info = self._env.step(actions)
        if ended and not info:
            raise Crashed("The connection to the game was lost.")
        self._played_one |= bool(ended)
        view = self._view()
        view.reward, view.ended, view.info = float(reward), bool(ended), info
        view.timed_out = self._inner.timeouts > timeouts
        return view

    def save_replay(self, folder: Path) -> None:
        """Save every episode since the launch. Upstream names the file by the second."""
        inner = self._inner
        inner.replay_dir = self._keywords.get("replay_dir") or str(folder)
        prefix = self._keywords.get("replay_prefix") or self._keywords["map_name"]
        inner.replay_prefix = f"{prefix}-{os.getpid()}"
        with _crashes_named():
            self._env.save_replay()

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()

    def _build(self, seed: int) -> None:
        # Until an episode has ended, each upstream reset launches a game without closing the last.
        pulse(START_SECONDS)
        self.close()
        keywords = copy.deepcopy(self._keywords) | {"seed": seed}  # the wrapper edits its config
        self._env = construct(self._package, self._class, keywords, type(self._options))
        self._inner = self._env.env if self._package == "smacv2" else self._env
        if (sight := self._options.sight_range) is not None:  # upstream has no keyword for it
            self._inner.unit_sight_range = lambda agent_id: sight

    def _restarts(self) -> int:
        return getattr(self._inner, "force_restarts", 0)

    def _seed_teams(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        streams = np.random.SeedSequence(seed)
        pending = list(getattr(self._env, "env_key_to_distribution_map", {}).values())
        while pending:
            members = vars(pending.pop())
            if "rng" in members:
                members["rng"] = np.random.default_rng(streams.spawn(1)[0])
            pending += [member for member in members.values() if hasattr(member, "generate")]

    def _scale_rewards(self) -> None:
        """Scale by this episode's enemies, as the simulator does.

        Upstream keeps its first episode's total, which would give each game its own scale.
        """
        inner = self._inner
        if enemies := getattr(inner, "enemies", None):
            health = sum(unit.health_max + unit.shield_max for unit in enemies.values())
            inner.max_reward = inner.reward_win + len(enemies) * inner.reward_death_value + health

    def _view(self) -> View:
        plain = isinstance(self._options, GameOptionsV2) and not self._options.row_wipe
        return View(
            self._plain_obs() if plain else np.array(self._env.get_obs(), np.float32),
            np.array(self._env.get_state(), np.float32),
            np.array(self._env.get_avail_actions(), bool),
        )

    def _plain_obs(self) -> np.ndarray:
        """SMACv2's observations, where a hidden enemy blanks its own row and no other."""
        inner, allowed = self._inner, None
        if self._keywords.get("prob_obs_enemy", 1) < 1:
            self._env.get_obs()  # upstream draws who may see an enemy as it observes
            allowed = inner.obs_enemies.copy()  # [E, N]
        inner.obs_enemies[:] = 1
        obs = np.array(self._env.get_obs(), np.float32)
        if allowed is not None:
            inner.obs_enemies[:] = allowed
            start, (count, width) = (
                inner.get_obs_move_feats_size(),
                inner.get_obs_enemy_feats_size(),
            )
            obs[:, start : start + count * width] *= allowed.T.repeat(width, axis=1)
        return obs


@contextmanager
def _crashes_named() -> Iterator[None]:
    """Tell the game's failures, which a restart may cure, from errors in Python code."""
    try:
        yield
    except Exception as error:
        # pysc2 reports a failure of `exec` as its own "Failed to launch".
        for cause in (error, error.__context__):
            if isinstance(cause, OSError) and Path(str(cause.filename)).name.startswith("SC2"):
                raise CannotStart(binary_problem(cause)) from error
        home = type(error).__module__.partition(".")[0]
        if home in ("pysc2", "websocket") or isinstance(error, ConnectionError | TimeoutError):
            raise Crashed(f"{type(error).__name__}: {error}") from error
        if str(error).startswith("Unknown game version"):
            raise UserError(f"Invalid env.game_version. {error}") from None
        raise
