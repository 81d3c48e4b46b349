"""The settings that are lengths of time, and how their defaults fit a short run.

A preset is tuned for its own budget. On a smaller one, it could explore to the end or never
begin to learn.
"""

from collections.abc import Mapping
from typing import Any

from marl.common.spec import EnvSpec

AUTHORS_PRESETS = frozenset({"pymarl", "pymarl2", "paper"})
"""These reproduce published settings, and are never fitted."""

EXPLORING_SHARE = 0.5
WARMING_SHARE = 0.25

LENGTHS = frozenset(
    {"epsilon_anneal", "noise_anneal", "warmup_steps", "warmup_episodes"}
    | {"critic_warmup", "critic_head_start"}
)


def longest(values: Mapping[str, Any], spec: EnvSpec, budget: int) -> dict[str, int]:
    """The most that each of `LENGTHS` in a run's `values` may be by default, in `budget` steps.

    Episodes are taken to last to the time limit.
    """
    exploring, warming = EXPLORING_SHARE * budget, WARMING_SHARE * budget
    episodes = warming / spec.horizon
    updates = warming * values.get("updates_per_step", 0)
    updates += episodes * values.get("updates_per_episode", 0)
    by_episode = values.get("epsilon_unit") == "episodes"
    limits = {
        "epsilon_anneal": exploring / spec.horizon if by_episode else exploring,
        "noise_anneal": exploring,
        "warmup_steps": warming,
        "warmup_episodes": episodes,
        "critic_warmup": episodes / values["n_envs"],
        "critic_head_start": updates,
    }
    for name in "epsilon", "noise":
        if values.get(f"{name}_start") == values.get(f"{name}_end"):  # it stays level
            del limits[f"{name}_anneal"]
    return {key: max(1, int(limit)) for key, limit in limits.items() if key in values}
