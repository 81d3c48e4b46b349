"""Hand-written rules, called as `function(agent, observation)`."""

import inspect
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.plugins import load_object
from marl.common.spec import EnvSpec, Step
from marl.common.user_code.classes import users_errors
from marl.common.user_code.identity import refresh
from marl.envs.base import Rule
from marl.envs.outside.generators import globals_preserved, seed_globals
from marl.envs.parallel import checked_action, made_legal


def load_rule(given: Any, name: str) -> Rule:
    """Return the function that `given` is, or names as `py:FILE:FUNCTION`."""
    if isinstance(given, str):
        refresh({"rule": given})
        given = load_object(given.removeprefix("py:"))
    try:
        if not inspect.isclass(given):
            inspect.signature(given).bind("agent", "observation")
            return given
    except (TypeError, ValueError):
        pass
    raise UserError(
        f"{name} must be a function that takes (agent, observation) and returns that agent's "
        "action. An environment goes after --env."
    )


class RuleActor:
    """Plays a rule in a built-in task, one episode at a time, in the terms of `parallel_env`."""

    def __init__(self, rule: Rule, spec: EnvSpec, rng: np.random.Generator) -> None:
        self.rule, self.spec, self.rng = rule, spec, rng

    def begin(self, n_episodes: int) -> None:
        """A rule keeps its own memory, if any."""

    def act(self, step: Step) -> np.ndarray:
        seen = {f"agent_{i}": row for i, row in enumerate(step.obs[0].copy())}
        with globals_preserved(), users_errors("The rule"):
            seed_globals(int(self.rng.integers(2**31)), 0)
            asked = {agent: self.rule(agent, row) for agent, row in seen.items()}
        actions = np.stack([checked_action(self.spec.actions, *each) for each in asked.items()])
        return made_legal(self.spec.actions, actions, step.avail[0])[None]
