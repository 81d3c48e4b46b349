"""How to build one more copy of an environment, here or in a worker."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from marl.common.errors import UserError
from marl.envs.outside.generators import seed_globals
from marl.envs.outside.gym_source import gym_source
from marl.envs.outside.options import Options, construct
from marl.envs.outside.pettingzoo_source import KeyedSource, PettingZooSource
from marl.envs.outside.smac_source import GETTERS, SmacStyleSource
from marl.envs.outside.source import Source
from marl.envs.workers import START_SECONDS, pulse


@dataclass(frozen=True)
class Recipe:
    name: str
    factory: Callable[..., Any]
    keywords: Mapping[str, Any]
    options: Options
    rendering: bool = False

    def open(self) -> Source:
        """Build a copy. The caller preserves the global generators."""
        pulse(START_SECONDS)
        seed_globals(0, -1)  # a constructor that draws a map draws the same one for every copy
        source = _detect(self._build(), self.options)
        wanted = self.options.action_format
        if wanted in ("array", "tensor") and source.form != wanted:
            raise UserError(f"Remove env.action_format={wanted}: these actions are not a list.")
        pulse(0)
        return source

    def _build(self) -> Any:
        keywords = {**self.keywords, **self.options.kwargs}
        if self.rendering:
            try:
                return construct(self.name, self.factory, keywords | {"render_mode": "rgb_array"})
            except UserError:  # it may draw without being told to
                pass
        return construct(self.name, self.factory, keywords)


def _detect(env: Any, options: Options) -> Source:
    if hasattr(env, "step") and hasattr(env, "reset") and not isinstance(env, type):
        if source := _wrapped(env, options):
            return source
        with suppress(Exception):  # its agents or spaces may not exist before
            env.reset()
        if source := _wrapped(env, options):
            return source
        if hasattr(env, "possible_agents") or callable(getattr(env, "action_space", None)):
            raise UserError("The environment must list every agent in `possible_agents`.")
    raise UserError(
        f"The factory returned {env!r:.60}, which is not an environment. Besides reset and step, "
        "it needs possible_agents (PettingZoo), observation_space and action_space (Gymnasium), "
        f"or {', '.join(GETTERS)} (SMAC style)."
    )


def _wrapped(env: Any, options: Options) -> Source | None:
    seen, acted = (getattr(env, f"{kind}_space", None) for kind in ("observation", "action"))
    if (everyone := getattr(env, "possible_agents", None)) is not None and len(everyone):
        return PettingZooSource(env, options)
    if all(hasattr(env, getter) for getter in GETTERS):
        return SmacStyleSource(env, options)
    if hasattr(env, "num_envs") and hasattr(env, "single_action_space"):
        raise UserError("The factory returned a vector environment. Return a single copy.")
    if isinstance(by_agent := getattr(env, "action_spaces", None), Mapping) and acted is None:
        return KeyedSource(env, options, list(by_agent))
    if seen is None or acted is None or callable(acted):
        return None
    return gym_source(env, options)
