"""What a preset is, and those that a new algorithm starts with."""

from collections.abc import Callable, Mapping
from typing import Any

from marl.common.settings import merged
from marl.common.spec import EnvSpec

Preset = Callable[[EnvSpec], Mapping[str, Any]]
"""A rule from the task to settings, the Runner's included (`steps`, `n_envs`, ...)."""


def adjusted(preset: Preset, **changes: Any) -> Preset:
    """Return `preset` with some values replaced."""
    return lambda spec: merged(preset(spec), changes)


def by_distance(spec: EnvSpec) -> dict[str, Any]:
    """In battles agents see units by distance, so what one learns in any place serves them all."""
    return {"score_targets": True, "sort_units": True, "agent_id": False} if spec.targets else {}


def is_hard_battle(spec: EnvSpec) -> bool:
    """Focused fire wins an even fight, but not for a team that is outnumbered or drawn at random.

    One that is drawn anew for each battle has no roles.
    """
    return spec.targets is not None and (spec.targets.count > spec.n_agents or not spec.roles)


def fast(spec: EnvSpec) -> dict[str, Any]:
    steps = min(1_000_000, 10_000 * spec.horizon)
    return {"steps": steps, "eval_every": steps // 50, "n_envs": 16, **by_distance(spec)}


def general(spec: EnvSpec) -> dict[str, Any]:
    return {"n_envs": 8, "layer_norm": True, "standardise": True}


ON_POLICY: dict[str, Preset] = {
    "fast": fast,
    "general": general,
    "sample_efficient": adjusted(fast, n_envs=4, confirm_episodes=32),
    "gpu": adjusted(fast, n_envs=128, static=True),
}
OFF_POLICY: dict[str, Preset] = {
    "fast": adjusted(fast, batch_size=16, buffer_episodes=500, updates_per_episode=1 / 4),
    "general": adjusted(general, normalise_rewards=True, reward_scale=5.0, buffer_steps=100_000),
    "sample_efficient": ON_POLICY["sample_efficient"],
    "gpu": adjusted(ON_POLICY["gpu"], batch_size=64, updates_per_episode=1 / 8),
}
