"""Which agents learn, and how the others play."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl.common.errors import UserError, unknown
from marl.common.plugins import load_object
from marl.envs.outside.actions import controls_for
from marl.envs.outside.options import CommonOptions
from marl.envs.outside.source import MASK_KEY, Fault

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


def refuse_opposed_rewards(agents: Sequence[str], rewards: np.ndarray) -> None:
    """Demand a choice of team if rewards [T, N] show that one side's gain is another's loss."""
    paid = rewards[rewards.any(axis=1)]
    if len(agents) < 2 or not len(paid):
        return
    if (np.abs(paid.sum(axis=1)) <= 1e-6 * np.abs(paid).sum(axis=1)).all():
        raise team_needed(agents, "The agents' rewards cancel out, so they are opponents")


def team_needed(agents: Sequence[str], reason: str) -> UserError:
    groups = list(dict.fromkeys(map(group_of, agents)))
    names = groups if len(groups) > 1 else list(agents)
    return UserError(
        f"{reason}. Choose who learns with --set env.team=NAME (one or more of: "
        f"{', '.join(names)}; or all), and how the others play with env.opponents=random, "
        "idle or py:FILE:FUNCTION."
    )


def mask_of(observation: Any, info: Any) -> Any:
    """The mask in one agent's observation or info, or None."""
    for holder in (observation, info):
        if isinstance(holder, dict) and MASK_KEY in holder:
            return holder[MASK_KEY]
    return None


def refuse_opponents(options: CommonOptions) -> None:
    """Call this where every agent learns."""
    if options.opponents != "random":
        raise UserError("env.opponents is set, but every agent learns. Set env.team too.")


class Opponents:
    """Plays the agents that do not learn."""

    def __init__(self, spaces: dict[Any, Any], options: CommonOptions) -> None:
        self._style, self._script = options.opponents, None
        self._rng: np.random.Generator | None = None
        if self._style.startswith("py:"):
            self._script = load_object(self._style.removeprefix("py:"))
        else:
            self._controls = {name: controls_for(space, name) for name, space in spaces.items()}
        self.notes = []
        if spaces:
            self.notes = [
                f"Not learning, and playing {self._style}: {', '.join(map(str, spaces))}."
            ]
        else:
            refuse_opponents(options)

    def reset(self, seed: int) -> None:
        if self._style == "random":
            self._rng = np.random.default_rng([seed, 1])

    def act(self, agent: Any, observation: Any, info: Any = None) -> Any:
        if self._script:
            return self._script(agent, observation)
        try:
            return self._controls[agent].pick(self._rng, mask_of(observation, info))
        except Fault as fault:
            raise Fault(str(fault), str(agent)) from None
