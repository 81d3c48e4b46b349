"""One copy of an outside environment, in terms that do not depend on its ecosystem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from marl.envs.outside.options import parameters

LIMIT_NAMES = (
    "max_cycles",
    "_max_episode_steps",
    "max_episode_steps",
    "max_steps",
    "episode_limit",
)
MASK_KEY = "action_mask"


class Fault(Exception):
    """The environment broke its contract. Whoever catches this adds the step and the seed."""

    def __init__(self, problem: str, agent: str | None = None) -> None:
        super().__init__(problem)
        self.agent = agent


@dataclass(slots=True)
class Frame:
    """What a reset or a step gave, not yet encoded. Sequences have one entry per learner."""

    obs: Sequence[Any]
    """None for an agent that is not in play."""
    masks: Sequence[Any] | None = None
    """Masks that came from outside the observations."""
    rewards: Any = 0.0
    """One number per agent, or one for the team."""
    terminated: bool = False
    truncated: bool = False
    infos: Sequence[Mapping[str, Any]] = ()


class Source(ABC):
    """Wraps the user's object."""

    kind: str
    agents: list[str]
    observation_spaces: list[Any]
    action_spaces: list[Any]

    def __init__(self, env: Any) -> None:
        self.env = env
        self.notes: list[str] = []

    @abstractmethod
    def reset(self, seed: int) -> Frame: ...

    @abstractmethod
    def step(self, actions: list[Any]) -> Frame:
        """Apply one action per learner, each a member of its own space."""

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


RESET_VALUES = ("observation", "info")
STEP_VALUES = ("observation", "reward", "terminated", "truncated", "info")
