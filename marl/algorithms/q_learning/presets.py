"""Settings for the Q-learners, as rules from the task."""

from typing import Any

from marl.algorithms.base import Preset
from marl.spec import EnvSpec


def pymarl(spec: EnvSpec) -> dict[str, Any]:
    """oxwhirl/pymarl. The remaining values are `QConfig`'s defaults."""
    return {
        "steps": 2_000_000,
        "n_envs": 1,
        "eval_every": 10_000,
        "optimiser": "rmsprop",
        "optimiser_eps": 1e-5,
        "bootstrap_timeouts": False,
    }


def pymarl2(spec: EnvSpec) -> dict[str, Any]:
    """hijkzzz/pymarl2: one update per 8 episodes, so its 200-episode target period is 25."""
    return {
        "steps": 10_000_000,
        "n_envs": 8,
        "eval_every": 10_000,
        "lr": 1e-3,
        "batch_size": 128,
        "warmup_episodes": 128,
        "updates_per_episode": 1 / 8,
        "target_period": 25,
        "epsilon_anneal": 100_000,
        "td_lambda": 0.6,
        "loss_scale": 0.5,
        "bootstrap_timeouts": False,
    }


def fast(spec: EnvSpec) -> dict[str, Any]:
    """For cheap environments, where time goes to learning: few updates, on fresh data."""
    return {
        "steps": 300_000,
        "n_envs": 16,
        "eval_every": 10_000,
        "layer_norm": True,
        "score_targets": spec.targets is not None,
        "skip_dead": True,
        "lr": 3e-3,
        "batch_size": 16,
        "buffer_episodes": 256,
        "warmup_episodes": 16,
        "updates_per_episode": 1 / 8,
        "target_period": 5,
        "td_lambda": 0.8,
        "epsilon_anneal": 30_000,
    }


def general(spec: EnvSpec) -> dict[str, Any]:
    """For outside environments, whose rewards may have any scale and whose steps cost more."""
    return {
        "steps": 500_000,
        "n_envs": 8,
        "eval_every": 10_000,
        "layer_norm": True,
        "normalise_rewards": True,
        "reward_scale": 5.0,
        "lr": 1e-3,
        "buffer_episodes": 2000,
        "updates_per_episode": 1 / 4,
        "target_period": 20,
        "td_lambda": 0.6,
    }


def sample_efficient(spec: EnvSpec) -> dict[str, Any]:
    """For slow environments such as StarCraft II: an update costs far less than an episode."""
    return {
        "steps": 2_000_000,
        "n_envs": 4,
        "eval_every": 10_000,
        "confirm_episodes": 32,
        "layer_norm": True,
        "score_targets": spec.targets is not None,
        "skip_dead": True,
        "lr": 1e-3,
        "buffer_episodes": 2000,
        "target_period": 25,
        "td_lambda": 0.6,
        "epsilon_anneal": 30_000,
    }


PRESETS: dict[str, Preset] = {
    preset.__name__: preset for preset in (fast, general, sample_efficient, pymarl, pymarl2)
}
