"""One copy of an outside environment, in terms that do not depend on its ecosystem."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from marl.envs.outside.actions import describe_action
from marl.envs.outside.layout import team_interface
from marl.envs.outside.masks import MASK_KEY, mask_in, own_mask
from marl.envs.outside.observations import Pictures, describe_observation
from marl.envs.outside.options import ActionFormat, Options, parameters
from marl.envs.outside.spaces import Data, Fault, is_many, plain_key

LIMIT_NAMES = (
    "max_cycles",
    "_max_episode_steps",
    "max_episode_steps",
    "max_steps",
    "episode_limit",
)
TIME_OUT_KEYS = ("TimeLimit.truncated", "bad_transition", "episode_limit")
STEP_VALUES = ("observation", "reward", "terminated", "truncated", "info")
_TAKES_NO_SEED = re.compile(r"unexpected keyword argument 'seed'|\bseed\(\) takes")


@dataclass(slots=True)
class Frame:
    """What a reset or a step gave, not yet encoded. Sequences have one entry per learner."""

    obs: Sequence[Any]
    """None for an agent that is not in play."""
    masks: Sequence[Any] | None = None
    rewards: Any = 0.0
    """One number per agent, or one for the team."""
    terminated: bool = False
    truncated: bool = False
    infos: Sequence[Any] = ()
    """The agents' own, if they have any."""
    info: Any = None
    """The team's."""


class Source(ABC):
    """Wraps the user's object."""

    kind: str
    form: str
    """What holds the actions, as `layout.joined` names it."""
    everyone: list[Any]
    """The key of each agent, opponents included."""
    places: list[int]
    """The learners' positions in `everyone`."""
    agents: list[str]
    """The learners' names."""
    other_formats: tuple[ActionFormat, ...] = ()
    """What to try if `step` fails on the usual form of actions."""
    is_stacked = False
    """The observations come as one array."""
    is_cooperative = False
    """Known to be, whatever its rewards suggest."""

    def __init__(self, env: Any, options: Options) -> None:
        self.env, self.options = env, options
        self.notes: list[str] = []
        self.revised: set[str] = set()
        """The subjects of `REVISIONS` that this environment has turned out to depend on."""
        self._seeding = self._ways_to_seed()

    @property
    def called(self) -> list[Any]:
        """The learners as a rule is told them: by key in a dictionary, and else by name."""
        return [self.everyone[i] for i in self.places] if self.form == "dict" else self.agents

    @abstractmethod
    def reset(self, seed: int) -> Frame: ...

    @abstractmethod
    def step(self, actions: list[Any]) -> Frame:
        """Apply one action per learner, each a member of its own space."""

    @abstractmethod
    def space(self, kind: str, place: int) -> Any:
        """An agent's "observation" or "action" space. Some exist only after a reset."""

    def interface(self, first: Frame, pictures: Pictures) -> Data:
        """What `Layout` is built from."""
        one_hot = self.options.action_format == "one_hot"
        agents = [
            {
                "name": name,
                "key": plain_key(self.everyone[place]),
                "place": place,
                "observation": describe_observation(
                    self.space("observation", place), name, pictures, seen
                ),
                "action": describe_action(self.space("action", place), name, one_hot),
            }
            for name, place, seen in zip(self.agents, self.places, first.obs, strict=True)
        ]
        others = [key for place, key in enumerate(self.everyone) if place not in self.places]
        return team_interface(self.form, agents, others) | {"stacked": self.is_stacked}

    def seeded_reset(self, seed: int) -> Any:
        """Call `reset`, with the seed handed over in whichever way the object takes it."""
        while True:
            by_keyword, by_method = self._seeding[0]
            try:
                if by_method:
                    self.env.seed(seed)
                return self.env.reset(seed=seed) if by_keyword else self.env.reset()
            except TypeError as error:  # a wrapper passed it on to something that takes none
                if len(self._seeding) == 1 or not _TAKES_NO_SEED.search(str(error)):
                    raise
                del self._seeding[0]

    def _ways_to_seed(self) -> list[tuple[bool, bool]]:
        """Whether to use `reset(seed=)` and whether `seed()`, in order of preference."""
        has_method = bool(parameters(getattr(self.env, "seed", None)))  # SMAC's is a getter
        ways = [(False, has_method), (False, False)]
        if "seed" in parameters(self.env.reset):
            return [(True, False), *ways]
        with suppress(TypeError, ValueError):
            inspect.signature(self.env.reset).bind(seed=0)
            return [(True, has_method), (True, False), *ways]
        return ways

    def begin_frame(self, info: Any, ended: bool = False, masks: Any = None) -> None:
        """Before `mask`: give the team's info, and the team's masks if they came by themselves."""
        self._team_masks, self._ended = mask_in(info) if masks is None else masks, ended

    def mask(self, place: int, observation: Any, info: Any) -> Any:
        """An agent's mask: from its observation or info, else the team's, else `action_masks`."""
        mask = mask_in(observation, info)
        if mask is not None:
            if not any(isinstance(one, dict) and MASK_KEY in one for one in (observation, info)):
                self.revised.add("masks")
            return mask
        if self._team_masks is None and self._mask_member is None:
            return None
        try:
            mask = self._share_of_masks(place)
        except Exception:
            if not self._ended:  # after the end, nobody else would ask for one
                raise
        if mask is not None:
            self.revised.add("masks")
        return mask

    def _share_of_masks(self, place: int) -> Any:
        key = self.everyone[place]
        if self._team_masks is None and self._mask_member:
            member = getattr(*self._mask_member)
            if self._masks_take_agent:
                return None if self.form == "single" else member(key)
            self._team_masks = member() if callable(member) else member
        return self._team_masks if self.form == "single" else own_mask(self._team_masks, key, place)

    @cached_property
    def _mask_member(self) -> tuple[Any, str] | None:
        names = ("action_masks", "action_mask", "get_avail_actions")
        return next(((one, n) for n in names for one in self.layers() if n in dir(one)), None)

    @cached_property
    def _masks_take_agent(self) -> bool:
        assert self._mask_member
        defaults = parameters(getattr(*self._mask_member)).values()
        return any(default is inspect.Parameter.empty for default in defaults)

    def learners_info(self, info: Any) -> Any:
        """The team's info, without the opponents' entries in values that have one per agent."""
        if len(self.places) == len(self.everyone) or not isinstance(info, Mapping):
            return info
        keys, kept = [self.everyone[place] for place in self.places], dict(info)
        for name, value in info.items():
            if is_many(value) and len(value) == len(self.everyone):
                kept[name] = [value[place] for place in self.places]
            elif isinstance(value, Mapping) and set(value) <= set(self.everyone):
                kept[name] = {key: value[key] for key in keys if key in value}
        return kept

    def state(self) -> Any:
        """The global state. May raise anything if there is none."""
        return self.find("state")()

    def own_limit(self) -> int | None:
        """The time limit that the environment declares."""
        limits = []
        for layer in self.layers():
            values = [getattr(layer, name, None) for name in LIMIT_NAMES if name in dir(layer)]
            limits += [int(v) for v in values if isinstance(v, Integral) and int(v) > 0][:1]
        return min(limits, default=None)

    def layers(self) -> Iterator[Any]:
        """The object and whatever it wraps, outermost first."""
        layer = self.env
        for _ in range(32):
            yield layer
            members = getattr(layer, "__dict__", {})
            layer = members.get("aec_env", members.get("env"))
            if layer is None:
                return

    def find(self, name: str) -> Any:
        """The outermost attribute of this name, or None. Gymnasium's wrappers hide them."""
        return next((getattr(one, name) for one in self.layers() if name in dir(one)), None)

    def render(self) -> Any:
        for layer in self.layers():
            if "mode" in parameters(getattr(layer, "render", None)):  # as in old Gym
                return layer.render(mode="rgb_array")
        return self.env.render()

    def close(self) -> None:
        close: Callable[[], None] | None = getattr(self.env, "close", None)
        if close:
            close()


def unpack(result: Any, call: str, names: tuple[str, ...]) -> Any:
    """Return `result` if it is a tuple of these values."""
    if not isinstance(result, tuple | list) or len(result) != len(names):
        got = f"{len(result)} values" if isinstance(result, tuple) else type(result).__name__
        raise Fault(f"{call}() must return ({', '.join(names)}), but returned {got}")
    return result


def five_values(result: Any) -> Any:
    """What `step` gave, with the older API's single `done` split into its two meanings."""
    if not isinstance(result, tuple | list) or len(result) != 4:
        return unpack(result, "step", STEP_VALUES)
    obs, rewards, done, info = result
    never = dict.fromkeys(done, False) if isinstance(done, Mapping) else np.zeros_like(done, bool)
    return (
        (obs, rewards, never, done, info) if timed_out(info) else (obs, rewards, done, never, info)
    )


def timed_out(info: Any) -> bool:
    """Whether an info, or any agent's within it, says that time ran out."""
    if isinstance(info, Mapping):
        if any(isinstance(info.get(key), bool | np.bool_) and info[key] for key in TIME_OUT_KEYS):
            return True
        info = [one for one in info.values() if isinstance(one, Mapping)]
    return is_many(info) and any(map(timed_out, info))
