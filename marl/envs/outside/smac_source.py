"""Objects in the style of SMAC and PyMARL, which are read through getters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from marl.common.errors import UserError
from marl.envs.outside.layout import joined
from marl.envs.outside.masks import is_blank
from marl.envs.outside.observations import Pictures
from marl.envs.outside.options import Options
from marl.envs.outside.source import Frame, Source, five_values, unpack
from marl.envs.outside.spaces import Data, Fault, is_many
from marl.envs.outside.teams import refuse_opponents

GETTERS = ("get_obs", "get_state", "get_avail_actions")


class SmacStyleSource(Source):
    kind = "smac-style"
    other_formats = ("tensor", "plain")  # PyMARL's two runners hand over an array and a tensor

    def __init__(self, env: Any, options: Options) -> None:
        super().__init__(env, options)
        if options.team not in (None, ("all",)):
            raise UserError("A SMAC-style environment has one team, so env.team must stay unset.")
        refuse_opponents(options)
        self._limit = self.own_limit()
        self.agents = []
        forms = {"auto": "array", "array": "array", "tensor": "tensor"}
        self.form = forms.get(options.action_format, "list")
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
        self.seeded_reset(seed)
        self._seed, self._steps = seed, 0
        if not self.agents:
            self._measure()
        return self._frame()

    def _measure(self) -> None:
        """Take the spaces from the first frame, since nothing has to declare them."""
        obs, masks = self.env.get_obs(), self.env.get_avail_actions()
        self.agents = [f"agent_{i}" for i in range(len(obs))]
        self.everyone = self.places = list(range(len(obs)))
        self._spaces: dict[str, list[Any]] = {
            "observation": [spaces.Box(-np.inf, np.inf, np.shape(one)) for one in obs],
            "action": [spaces.Discrete(max(len(mask), 1)) for mask in masks],
        }
        self._check_counts(obs, masks)

    def space(self, kind: str, place: int) -> Any:
        return self._spaces[kind][place]

    def interface(self, first: Frame, pictures: Pictures) -> Data:
        return super().interface(first, pictures) | {"blank_is_dead": True}

    def step(self, actions: list[Any]) -> Frame:
        timeouts, restarts = self.find("timeouts"), self.find("force_restarts")
        result = self.env.step(joined(self.form, self.everyone, actions))
        self._steps += 1
        if self.find("force_restarts") != restarts:
            raise Fault(
                "the game crashed, which must not count as a defeat. Repeat the command to "
                "continue, or use smac:MAP, which plays such episodes again"
            )
        if isinstance(result, tuple) and len(result) == 6:  # MAPPO's form
            result = (result[0], *result[2:5])
        if isinstance(result, tuple) and len(result) in (4, 5):  # EPyMARL's has five
            _, reward, terminated, truncated, info = five_values(result)
        else:
            reward, terminated, info = unpack(result, "step", ("reward", "terminated", "info"))
            truncated = False
        terminated, truncated = np.all(terminated), np.all(np.logical_or(terminated, truncated))
        infos, info = (info, None) if is_many(info) else ((), info)
        if terminated and self._timed_out(info, timeouts):  # EPyMARL passes SMAC's one flag on
            terminated, truncated = False, True
        frame = self._frame()
        frame.rewards, frame.infos, frame.info = reward, infos, info
        frame.terminated, frame.truncated = bool(terminated), bool(truncated and not terminated)
        return frame

    def _timed_out(self, info: Any, timeouts_before: int | None) -> bool:
        """Tell a time-out from a real ending, for which this style has a single flag."""
        info = info if isinstance(info, Mapping) else {}
        if "episode_limit" in info:
            return bool(info["episode_limit"])
        if timeouts_before is not None:
            return bool(self.find("timeouts") > timeouts_before)
        return self._steps == self._limit and not info.get("battle_won", True)

    def _check_counts(self, obs: Any, masks: Any) -> None:
        if not len(obs) == len(masks) == len(self.agents):
            raise Fault(
                f"there are {len(obs)} observations and {len(masks)} action masks "
                f"for {len(self.agents)} agents"
            )

    def _frame(self) -> Frame:
        obs, masks = list(self.env.get_obs()), self.env.get_avail_actions()
        self._check_counts(obs, masks)
        for i, mask in enumerate(masks):
            if is_blank(obs[i], mask):
                obs[i] = None
        return Frame(obs, masks)
