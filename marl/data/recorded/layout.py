"""The arrays of a file of recorded episodes, and what `marl record` says about them."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from marl.common.spec import EnvSpec

HEADER = "marl"
"""The attribute of the file's root that holds a `Header`, as JSON."""

REQUIRED = ("filled", "reward", "terminated", "obs", "state", "actions", "avail_actions")
"""PyMARL's names. Each is [episodes, frames, ...], and `filled` counts the last frame too."""
OPTIONAL = ("alive", "agent_rewards", "achieved", "goal", "won")
"""As in `Episodes`."""
WITHOUT_TIME = ("goal", "won")


class Header(BaseModel, extra="forbid"):
    format: int
    env: dict[str, Any]
    """Its `name`, and its options."""
    spec: EnvSpec
    revisions: dict[str, str]
    policy: str
    epsilon: float
    seed: int


@dataclass(frozen=True)
class Axis:
    size: int
    field: str
    """What the task calls that size."""


def row_axes(spec: EnvSpec) -> dict[str, tuple[Axis, ...]]:
    """The axes of each array, after those for episodes and frames."""
    one, agents = Axis(1, "width"), Axis(spec.n_agents, "n_agents")
    goal = Axis(spec.goal_dim, "goal_dim")
    return {
        **dict.fromkeys(("filled", "reward", "terminated"), (one,)),
        "obs": (agents, Axis(spec.obs_dim, "obs_dim")),
        "state": (Axis(spec.state_dim, "state_dim"),),
        "avail_actions": (agents, Axis(spec.n_actions, "n_actions")),
        "actions": (agents, Axis((*spec.actions.shape, 1)[0], "action width")),
        "alive": (agents,),
        "agent_rewards": (agents,),
        "achieved": (goal,),
        "goal": (goal,),
        "won": (one,),  # ODIS's own reader slices the second axis of every array
    }
