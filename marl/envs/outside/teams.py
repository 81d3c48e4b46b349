"""Which agents learn, and how the others play."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from marl.common.errors import UserError, unknown
from marl.common.plugins import load_object
from marl.envs.outside.actions import Control, control_for, describe_action
from marl.envs.outside.options import CommonOptions
from marl.envs.outside.spaces import Fault

_RIVALS = re.compile(r"adversar|opponent|enem[yi]|predator|evader|attacker|(^|_)(eve|red)$")


def group_of(agent: str) -> str:
    """The name without its number: `archer` for `archer_1`."""
    return re.sub(r"[ _-]?\d+$", "", agent)


def roles_of(agents: Sequence[str], *traits: Sequence[Any]) -> tuple[int, ...]:
    """Number the distinct combinations of group and traits; empty if there is only one."""
    keys = list(zip(map(group_of, agents), *traits, strict=True))
    roles = tuple(list(dict.fromkeys(keys)).index(key) for key in keys)
    return roles if any(roles) else ()


def choose_team(agents: Sequence[str], wanted: Sequence[str] | None) -> list[int]:
    """Return the indices of the learners. Names that suggest two sides demand a choice."""
    if wanted is None:
        if len({bool(_RIVALS.search(group_of(agent).lower())) for agent in agents}) > 1:
            raise team_needed(agents, "Some agents are named as opponents")
        wanted = ["all"]
    valid = ["all", *filter(None, map(group_of, agents)), *agents]
    for name in wanted or [""]:
        if name not in valid:
            raise unknown("env.team", name, valid)
    return [i for i, agent in enumerate(agents) if {"all", agent, group_of(agent)} & set(wanted)]


def team_needed(agents: Sequence[str], reason: str) -> UserError:
    groups = list(dict.fromkeys(map(group_of, agents)))
    names = groups if len(groups) > 1 else list(agents)
    return UserError(
        f"{reason}. Choose who learns with --set env.team=NAME (one or more of: "
        f"{', '.join(names)}; or all), and how the others play with env.opponents=random, "
        "idle or py:FILE:FUNCTION."
    )


def reward_note(team_reward: str) -> str:
    if team_reward == "none":
        return "Each agent learns from its own reward. The return is the mean over the agents."
    return f"The team's reward is the {team_reward} over its agents."


def refuse_opponents(options: CommonOptions) -> None:
    """Call this where every agent learns."""
    if options.opponents != "random":
        raise UserError("env.opponents is set, but every agent learns. Set env.team too.")


class Opponents:
    """Plays the agents that do not learn. `space_of(agent)` is first asked when one acts."""

    def __init__(
        self, agents: Sequence[Any], space_of: Callable[[Any], Any], options: CommonOptions
    ) -> None:
        self._style, self._script = options.opponents, None
        self._rng: np.random.Generator | None = None
        self._space_of, self._controls = space_of, dict[Any, Control]()
        self._one_hot = getattr(options, "action_format", None) == "one_hot"
        if self._style.startswith("py:"):
            self._script = load_object(self._style.removeprefix("py:"))
        self.notes = []
        if agents:
            self.notes = [
                f"Not learning, and playing {self._style}: {', '.join(map(str, agents))}."
            ]
        else:
            refuse_opponents(options)

    def reset(self, seed: int) -> None:
        if self._style == "random":
            self._rng = np.random.default_rng([seed, 1])

    def act(self, agent: Any, observation: Any, mask: Any = None) -> Any:
        if self._script:
            return self._script(agent, observation)
        if agent not in self._controls:
            described = describe_action(self._space_of(agent), str(agent), self._one_hot)
            self._controls[agent] = control_for(described)
        try:
            return self._controls[agent].pick(self._rng, mask)
        except Fault as fault:
            raise Fault(str(fault), str(agent)) from None
