"""The method that a request names: its algorithm, and any agent, mixer and callbacks."""

import sys
from collections.abc import Collection
from typing import Any

from marl.algorithms import find_recipe
from marl.algorithms.base import Algorithm
from marl.algorithms.recipe import Recipe
from marl.common.errors import UserError
from marl.common.user_code.classes import load_class
from marl.common.user_code.identity import refresh
from marl.common.user_code.names import Name
from marl.networks.agents import AGENTS, find_agent
from marl.networks.agents.base import Agent
from marl.networks.config import STANDARD_AGENT_SETTINGS
from marl.runs import sections
from marl.training.run_config import RunConfig

_TAKEN = frozenset({"env", "alg", "preset", "out", "format", "seeds", *RunConfig.model_fields})


def load_method(alg: str, given: Any, values: dict[str, Any]) -> tuple[Recipe, dict[str, Any]]:
    """Return the recipe, and by role the code that is part of the run's identity.

    `given` is `alg` as the user gave it. The plug-ins in `values` get their names, in place.
    """
    refresh({"algorithm": given})
    own = load_class(alg) if alg.startswith("py:") else None
    is_algorithm = isinstance(own, type) and issubclass(own, Algorithm)
    if (is_algorithm or not own) and values.get("agent", {}).get("name") is None:
        learner = own or find_recipe(alg).build
        values["agent"] = values.get("agent", {}) | {"name": _own_agent(learner, given)}
    named = sections.take_plugins(values)
    refresh(named)
    recipe = find_recipe(alg, values.get("mixer", {}).get("name"))
    fields = recipe.config.model_fields
    mixer = fields.get("mixer")
    if "mixer" in named and "name" not in getattr(mixer and mixer.annotation, "model_fields", ()):
        raise UserError(f"{alg} has its own mixer, or none. Choose a mixer with --alg.")
    for key in sorted(_TAKEN.intersection(fields)):
        raise UserError(
            f"{key} is a setting of the run, so the config of {alg} cannot declare it. Rename "
            "yours, or to change the run's default, give it in `presets`."
        )
    for label, section in values["callbacks"].items():
        kind = sections.callback_class(section["name"])
        values["callbacks"][label] = sections.completed(kind, section, f"callbacks.{label}.")
    code = {"mixer" if own and not is_algorithm else "algorithm": given, **named}
    return recipe, {role: each for role, each in code.items() if not role.startswith("callbacks.")}


def settle_agent(values: dict[str, Any], chosen: Collection[str], recipe: Recipe) -> None:
    """Validate another agent's settings, in place. `chosen` are the keys that the user wrote."""
    if not (agent := values.get("agent")):
        return
    unread = unread_settings(recipe)
    for key in sorted((unread | {"head_gain"}).intersection(chosen)):
        raise UserError(
            f"{key} is a setting of the built-in agent, and {agent['name']} would ignore it. "
            "Remove it: an agent's own settings are written agent.KEY."
        )
    for key in unread:  # a run's config.yaml has them, and `recurrent` must follow this agent
        values.pop(key, None)
    whole = sections.completed(find_agent(agent["name"]), agent, "agent.")
    values["agent"] = {key: whole[key] for key in agent}


def unread_settings(recipe: Recipe) -> frozenset[str]:
    """Those that mean nothing beside another agent."""
    return STANDARD_AGENT_SETTINGS.difference(getattr(recipe.config, "shared_with_critic", ()))


def _own_agent(algorithm: Any, given: Any) -> type | str | None:
    """An algorithm's `agent_class`, in a form under which its policies can find it again."""
    agent = getattr(algorithm, "agent_class", None)
    if agent is None or (isinstance(agent, str) and agent in AGENTS):
        return agent
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise UserError(
            f"{algorithm.__name__}.agent_class must be a subclass of marl.Agent, or one of "
            f"{', '.join(AGENTS)}."
        )
    home, name, member = sys.modules.get(algorithm.__module__), Name.of(given), agent.__name__
    if name.is_code and getattr(home, member, None) is agent:
        return f"py:{name.source}:{member}"
    return agent
