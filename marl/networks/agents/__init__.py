"""Agent networks, as the setting `agent` names them."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from marl.common.errors import unknown
from marl.common.spec import EnvSpec
from marl.common.user_code.classes import load_subclass, plugin_arguments
from marl.networks.agents.base import Agent

AGENTS = {
    "hpn": "marl.networks.agents.hpn:HPN",
    "attention": "marl.networks.agents.attention:Attention",
    "tarmac": "marl.networks.agents.tarmac:TarMAC",
    "transformer": "marl.networks.agents.transformer:Transformer",
}
"""The shipped alternatives to the built-in agent, as MODULE:CLASS."""


def find_agent(name: str) -> type[Agent]:
    """Return a shipped agent's class, or for `py:FILE:CLASS` the user's."""
    if name in AGENTS:
        module, _, attribute = AGENTS[name].partition(":")
        return getattr(import_module(module), attribute)
    if not name.startswith("py:"):
        raise unknown("agent", name, [*AGENTS, "py:FILE:CLASS"])
    return load_subclass(name, Agent)


def build_agent(
    agent: type[Agent], section: Mapping[str, Any], spec: EnvSpec, n_outputs: int
) -> Agent:
    """`section` holds the `agent.` settings."""
    return agent(*plugin_arguments(agent, section, "agent."), spec, n_outputs)
