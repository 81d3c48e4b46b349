"""Agent networks, as the setting `agent` names them."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from marl.common.errors import UserError, unknown
from marl.common.plugins import config_argument, load_object
from marl.common.settings import Config, validate
from marl.networks.agents.base import Agent

AGENTS: dict[str, str] = {}
"""The shipped alternatives to the built-in agent, as MODULE:CLASS."""


def find_agent(name: str) -> type[Agent]:
    """Return a shipped agent's class, or for `py:FILE:CLASS` the user's."""
    if name in AGENTS:
        module, _, attribute = AGENTS[name].partition(":")
        return getattr(import_module(module), attribute)
    if not name.startswith("py:"):
        raise unknown("agent", name, [*AGENTS, "py:FILE:CLASS"])
    found = load_object(name.removeprefix("py:"))
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise UserError(f"{name} is not a class that extends marl.Agent.")
    return found


def agent_config(agent: type[Agent], section: Mapping[str, Any]) -> Config | None:
    """Validate the `agent.` settings. A class without the argument `config` has none."""
    model = config_argument(agent)
    config = validate(model or Config, {k: v for k, v in section.items() if k != "name"}, "agent.")
    return config if model else None
