"""Gym environments: teams with a list of spaces, and ordinary ones as a team of one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.envs.outside.layout import joined
from marl.envs.outside.masks import MASK_KEY
from marl.envs.outside.options import Options
from marl.envs.outside.pettingzoo_source import KeyedSource
from marl.envs.outside.source import Frame, Source, five_values
from marl.envs.outside.spaces import Fault, is_many, members_of
from marl.envs.outside.teams import Opponents, choose_team, refuse_opponents


def gym_source(env: Any, options: Options) -> Source:
    """Wrap `env` according to its spaces and its package."""
    seen, acted = members_of(env.observation_space), members_of(env.action_space)
    if not acted or seen.keys() != acted.keys():
        return SingleSource(env, options)
    if isinstance(env.action_space, Mapping):
        return KeyedSource(env, options, list(acted))
    classes = type(getattr(env, "unwrapped", env)).__mro__
    packages = {cls.__module__.partition(".")[0] for cls in classes}
    if "lbforaging" in packages:
        return ForagingSource(env, options)
    return WarehouseSource(env, options) if "rware" in packages else TupleSource(env, options)


def _is_info(value: Any) -> bool:
    return value is None or isinstance(value, Mapping)


class SingleSource(Source):
    kind, form = "gymnasium", "single"

    def __init__(self, env: Any, options: Options) -> None:
        super().__init__(env, options)
        self.agents, self.everyone = ["agent_0"], ["agent_0"]
        self.places = choose_team(self.agents, options.team)
        refuse_opponents(options)

    def space(self, kind: str, place: int) -> Any:
        return getattr(self.env, f"{kind}_space")

    def reset(self, seed: int) -> Frame:
        result = self.seeded_reset(seed)
        has_info = isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])
        return self._frame(*result) if has_info else self._frame(result, None)

    def step(self, actions: list[Any]) -> Frame:
        result = five_values(self.env.step(actions[0]))
        frame = self._frame(result[0], result[4], bool(result[2] or result[3]))
        frame.rewards, frame.terminated, frame.truncated = result[1:4]
        return frame

    def _frame(self, obs: Any, info: Any, ended: bool = False) -> Frame:
        if obs is None:
            raise Fault("the observation is None", self.agents[0])
        self.is_stacked = isinstance(obs, np.ndarray)
        self.begin_frame(None, ended)
        return Frame((obs,), (self.mask(0, obs, info),), info=info)


class Index(int):
    """An action that objects to being read as a one-hot, which would always give action 0."""

    def argmax(self, *arguments: Any, **keywords: Any) -> None:
        raise ValueError("This action is an index. For one-hots, set env.action_format=one_hot.")


class TupleSource(Source):
    """One entry per agent in spaces and observations. Rewards and flags may be shared.

    Besides Gymnasium's API it reads those of the MADDPG and MAPPO code bases: four values from
    `step`, or six, of which the second is the state and the last the masks.
    """

    kind = "gymnasium"

    def __init__(self, env: Any, options: Options) -> None:
        super().__init__(env, options)
        self.everyone = list(range(len(env.action_space)))
        self._names = [f"agent_{i}" for i in self.everyone]
        self.places = choose_team(self._names, options.team)
        self.agents = [self._names[i] for i in self.places]
        self._others = [i for i in self.everyone if i not in self.places]
        others = {self._names[i]: i for i in self._others}
        self._opponents = Opponents(
            list(others), lambda name: self.space("action", others[name]), options
        )
        self.notes += self._opponents.notes
        wanted = options.action_format
        self.form = wanted if wanted in ("array", "tensor") else "tuple"
        self._state: Any = None
        self._is_older = False

    def space(self, kind: str, place: int) -> Any:
        return getattr(self.env, f"{kind}_space")[place]

    def state(self) -> Any:
        return super().state() if self._state is None else self._state

    def reset(self, seed: int) -> Frame:
        self._opponents.reset(seed)
        result = self.seeded_reset(seed)
        if isinstance(result, tuple | list) and len(result) == 2 and is_many(result[0]):
            infos = result[1] if isinstance(result[1], list | tuple) else [result[1]]
            if all(map(_is_info, infos)):
                return self._frame(*result)
        self._is_older, self.other_formats = True, ("one_hot", "array")
        self.form = "list" if self.form == "tuple" else self.form
        if self._has_state(result):
            obs, self._state, masks = result
            return self._frame(obs, None, masks)
        return self._frame(result, None)

    def _has_state(self, result: Any) -> bool:
        """Tell (observations, state, masks) from the observations of three agents."""
        if not isinstance(result, tuple) or len(result) != 3:
            return False
        shape = getattr(self.space("observation", 0), "shape", None)
        return len(self.everyone) != 3 or (shape is not None and np.shape(result[0][0]) == shape)

    def step(self, actions: list[Any]) -> Frame:
        for i in self._others:
            actions.insert(i, self._opponents.act(self._names[i], self._obs[i], self._masks[i]))
        if self._is_older and self.options.action_format == "auto":
            actions = [Index(action) if type(action) is int else action for action in actions]
        result, masks = self.env.step(joined(self.form, self.everyone, actions)), None
        if self._state is not None and len(result) == 6:
            self._state, masks, result = result[1], result[5], (result[0], *result[2:5])
        obs, rewards, terminated, truncated, info = five_values(result)
        dead = None
        if is_many(terminated) or is_many(truncated):
            dead, late = (self._flags(flags) for flags in (terminated, truncated))
            terminated, truncated = dead.all(), (dead | late).all()
        frame = self._frame(obs, info, masks, bool(terminated or truncated))
        frame.rewards = self._learners(rewards, "rewards") if is_many(rewards) else rewards
        if dead is not None and not terminated:
            frame.obs = [None if out else o for o, out in zip(frame.obs, dead, strict=True)]
        frame.terminated, frame.truncated = bool(terminated), bool(truncated)
        return frame

    def _frame(self, obs: Any, info: Any, masks: Any = None, ended: bool = False) -> Frame:
        frame = Frame(self._learners(obs, "observations"))
        self.is_stacked = not isinstance(obs, list | tuple)
        if is_many(info) and len(info):
            frame.infos, infos, info = self._learners(info, "infos"), info, None
        else:
            frame.info, infos = self.learners_info(info), [None] * len(obs)
        if isinstance(info, Mapping) and info.get(MASK_KEY) is not None:
            self._learners(info[MASK_KEY], "action masks")
            infos = [{MASK_KEY: mask} for mask in info[MASK_KEY]]
        self.begin_frame(info, ended, masks)
        self._obs, self._masks = obs, [self.mask(i, obs[i], infos[i]) for i in self.everyone]
        frame.masks = [self._masks[i] for i in self.places]
        return frame

    def _flags(self, flags: Any) -> np.ndarray:
        many = flags if is_many(flags) else [flags] * len(self._names)
        return np.array(self._learners(many, "ending flags"), bool).ravel()

    def _learners(self, values: Any, what: str) -> list[Any]:
        if not is_many(values) or len(values) != len(self._names):
            raise Fault(f"expected {len(self._names)} {what}, one per agent, not {values!r:.60}")
        return [values[i] for i in self.places]


class ForagingSource(TupleSource):
    """lbforaging reports its time limit as a termination, and remembers the last episode."""

    is_cooperative = True

    def reset(self, seed: int) -> Frame:
        for player in self.env.unwrapped.players:
            player.position = None  # or it blocks that cell when the new players spawn
        return super().reset(seed)

    def step(self, actions: list[Any]) -> Frame:
        frame = super().step(actions)
        game = self.env.unwrapped
        if frame.terminated and game.game_over and game.field.any():
            frame.terminated, frame.truncated = False, True
        return frame


class WarehouseSource(TupleSource):
    """rware reports both of its limits, on steps and on idle steps, as terminations."""

    is_cooperative = True

    def step(self, actions: list[Any]) -> Frame:
        frame = super().step(actions)
        game = self.env.unwrapped
        stalled = 0 < (game.max_inactivity_steps or 0) <= game._cur_inactive_steps
        if frame.terminated and 0 < (game.max_steps or 0) <= game._cur_steps and not stalled:
            frame.terminated, frame.truncated = False, True
        return frame
