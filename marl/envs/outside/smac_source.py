"""Objects in the style of SMAC and PyMARL, which are read through getters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.common.errors import UserError
from marl.envs.outside.options import Options, parameters
from marl.envs.outside.source import Fault, Frame, Source, unpack
from marl.envs.outside.teams import refuse_opponents

GETTERS = ("get_obs", "get_state", "get_avail_actions")


class SmacStyleSource(Source):
    kind = "smac-style"

    def __init__(self, env: Any, options: Options) -> None:
        super().__init__(env)
        if options.team not in (None, ("all",)):
            raise UserError("A SMAC-style environment has one team, so env.team must stay unset.")
        refuse_opponents(options)
        self._limit = self.own_limit()
        self.agents = []
        self._seed: int | None = None
        self._steps = 0

    def own_limit(self) -> int | None:
        declared = super().own_limit()
        if declared is None and hasattr(self.env, "get_env_info"):
            return int(self.env.get_env_info().get("episode_limit") or 0) or None
        return declared

    def state(self) -> Any:
        return self.env.get_state()

    def reset(self, seed: int) -> Frame:
        if seed == self._seed and not self._steps:
            # Until an episode has ended, SMAC's reset launches another game and shrinks rewards.
            return self._frame()
        if "seed" in parameters(self.env.reset):
            self.env.reset(seed=seed)
        else:
            if parameters(getattr(self.env, "seed", None)):  # SMAC's own `seed` is a getter
                self.env.seed(seed)
            self.env.reset()
        self._seed, self._steps = seed, 0
        if not self.agents:
            self._measure()
        return self._frame()

    def _measure(self) -> None:
        """Take the spaces from the first frame, since nothing has to declare them."""
        obs, masks = self.env.get_obs(), self.env.get_avail_actions()
        self.agents = [f"agent_{i}" for i in range(len(obs))]
        self.observation_spaces = [spaces.Box(-np.inf, np.inf, np.shape(one)) for one in obs]
        self.action_spaces = [spaces.Discrete(max(len(mask), 1)) for mask in masks]

    def step(self, actions: list[Any]) -> Frame:
        timeouts, restarts = self.find("timeouts"), self.find("force_restarts")
        result = self.env.step(actions)
        self._steps += 1
        if self.find("force_restarts") != restarts:
            raise Fault(
                "the game crashed, which must not count as a defeat. Repeat the command to "
                "continue, or use smac:MAP, which plays such episodes again"
            )
        if isinstance(result, tuple) and len(result) == 5:  # EPyMARL's form
            _, reward, terminated, truncated, info = result
        else:
            reward, terminated, info = unpack(result, "step", ("reward", "terminated", "info"))
            truncated = False
        if terminated and self._timed_out(info, timeouts):  # EPyMARL passes SMAC's one flag on
            terminated, truncated = False, True
        frame = self._frame()
        frame.rewards, frame.infos = reward, (info,)
        frame.terminated, frame.truncated = bool(terminated), bool(truncated)
        return frame

    def _timed_out(self, info: Any, timeouts_before: int | None) -> bool:
        """Tell a time-out from a real ending, for which this style has a single flag."""
        info = info if isinstance(info, Mapping) else {}
        if "episode_limit" in info:
            return bool(info["episode_limit"])
        if timeouts_before is not None:
            return bool(self.find("timeouts") > timeouts_before)
        return self._steps == self._limit and not info.get("battle_won", True)

    def _frame(self) -> Frame:
        obs, masks = list(self.env.get_obs()), self.env.get_avail_actions()
        if not len(obs) == len(masks) == len(self.agents):
            raise Fault(
                f"there are {len(obs)} observations and {len(masks)} action masks "
                f"for {len(self.agents)} agents"
            )
        for i, mask in enumerate(masks):
            if len(mask) > 1 and mask[0] and not any(mask[1:]) and not np.any(obs[i]):
                obs[i] = None  # SMAC's sign of death
        return Frame(obs, masks)
