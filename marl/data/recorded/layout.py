"""The arrays of a file of recorded episodes, and what `marl record` says about them.

E episodes are padded to F frames, and an episode of L steps fills L + 1. Arrays may have any type
of number, and axes of size 1 may be left out.

- `obs` [E, F, N, O], `state` [E, F, S] and `avail_actions` [E, F, N, A]: what was seen before each
  step, and after the last.
- `actions` [E, F, N, K]: K is 1, the number of choices, or A for numbers in [-1, 1].
  `actions_onehot` is written and never read.
- `reward`, `filled` and `terminated` [E, F, 1]: an episode that has not `terminated` at its last
  step has timed out. ODIS marks its time-outs as endings, and they are learnt so.
- Optional: `alive` and `agent_rewards` [E, F, N], `achieved` [E, F, G], `goal` [E, G] and `won` [E,
  1]. Without `alive`, an agent that sees only zeros and has no choice is dead.
- Optional: the attribute `marl`, a `Header` as JSON.

A file that is cut short, or holds NaN or an unavailable action, is refused with the episode or
field. So are links, virtual data sets and external storage, and anything past 10,000 files, 10
million episodes or 4 TiB in a file, 2 GiB in an episode, or 256 MiB in a chunk.
"""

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
