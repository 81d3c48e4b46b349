"""Settings for MAPPO and IPPO, as rules from the task.

Where `paper` departs from marlbenchmark/on-policy:

- A rollout there is 8 x 400 steps on SMAC, cut across episodes. Here it is whole episodes, taken to
  last the time limit, or half of it in battles.
- Their GRU trains on chunks of 10 steps from stored states; ours on whole episodes from an empty
  memory.
- Their layer norm is on the input, after each ReLU and after the GRU; ours before each ReLU.
- In battles their MAPPO's critic has a state written for each agent, blank after its death; ours
  has the task's state beside the agent's observation.
- Their return statistics are updated at each gradient step, with a variance of at least 0.01; ours
  once per rollout, with outliers clipped and a variance of at least 1e-10.
- Their continuous actions are a plain Gaussian around a linear output; ours are clipped, around a
  tanh.
- They use tanh on `simple_spread` and ReLU elsewhere; we use ReLU throughout.
"""

from collections.abc import Mapping
from typing import Any

from marl.algorithms.presets import Preset, by_distance, is_hard_battle
from marl.algorithms.published import Benchmark
from marl.common.errors import UserError
from marl.common.spec import EnvSpec

# A policy file holds no critic, and a new one's advantages would undo a trained team.
FINE_TUNING = {"critic_warmup": 10, "initial_std": 0.2}


def _for_battles(spec: EnvSpec) -> dict[str, Any]:
    if spec.targets is None:
        return {}
    # In a small team each action explains more of the advantage, which then outweighs the usual
    # bonus: the policy turns deterministic before it has found anything better than charging.
    bonus = round(min(0.04, max(0.01, 0.12 / spec.n_agents)), 3)
    return by_distance(spec) | {"entropy_weight": bonus}


def fast(spec: EnvSpec) -> dict[str, Any]:
    """For cheap environments. A hard battle gets the learner of `strong`, on half its budget."""
    return strong(spec) | {"steps": 2_000_000} if is_hard_battle(spec) else _light(spec)


def _light(spec: EnvSpec) -> dict[str, Any]:
    """Time goes to learning, so there are few passes over fresh episodes."""
    return {
        "steps": 1_000_000,
        "n_envs": 32,
        "eval_every": 20_000,
        **_for_battles(spec),
        "lr": 3e-3,
        "epochs": 2,
        "minibatches": 2,
        "value_clip": None,
        "initial_std": 0.5,
    }


def strong(spec: EnvSpec) -> dict[str, Any]:
    """For hard maps: SOAP, on a rate that decays, and advantages with less noise."""
    if spec.targets is None:
        return general(spec) | {"optimiser": "soap"}
    return _light(spec) | {
        "steps": 4_000_000,
        "n_envs": 64,
        "eval_every": 50_000,
        "eval_episodes": 64,
        "confirm_episodes": 500,
        "layer_norm": True,
        "gamma": 0.985,
        "bootstrap_timeouts": False,
        "optimiser": "soap",
        "lr": 8e-3,
        "lr_final_share": 0.05,
        "weight_decay": 0.1,
        "gae_lambda": 0.85,
        "entropy_weight": 0.015,
    }


def general(spec: EnvSpec) -> dict[str, Any]:
    """For outside environments, whose inputs may have any scale and whose steps cost more."""
    return {
        "steps": 1_000_000,
        "n_envs": 8,
        "eval_every": 10_000,
        "layer_norm": True,
        "standardise": True,
        "lr": 1e-3,
        "epochs": 5,
        "minibatches": 2,
        "value_clip": None,
        "initial_std": 0.5,
    }


def for_robots(task: Benchmark, spec: EnvSpec, decided: Mapping[str, Any]) -> dict[str, Any]:
    """What the presets change on MaMuJoCo: joints need no memory, and noise costs reward."""
    if task.suite != "mamujoco":
        return {}
    settings = {
        "recurrent": False,
        "layers": 2,
        "previous_action": False,
        "entropy_weight": 0.0,
        "lr_final_share": 0.1,
    }
    if spec.horizon <= 100:  # an arm that reaches or pushes
        small = {"steps": 4000 * spec.horizon, "n_envs": 16, "lr": 2e-3, "initial_std": 0.3}
        return settings | small | {"gamma": 0.95}
    return settings | {
        "n_envs": 4,
        "epochs": 10,
        "minibatches": 4,
        "gamma": 0.98,
        "gae_lambda": 0.9,
    }


def sample_efficient(spec: EnvSpec) -> dict[str, Any]:
    """For slow environments such as StarCraft II: a pass costs far less than an episode."""
    return {
        "steps": 2_000_000,
        "n_envs": 16,
        "eval_every": 10_000,
        "confirm_episodes": 32,
        **_for_battles(spec),
        "lr": 1e-3,
        "epochs": 10,
        "minibatches": 2,
        "value_clip": None,
        "initial_std": 0.5,
    }


def gpu(spec: EnvSpec) -> dict[str, Any]:
    """For a card, where a rollout or an update takes about as long at any size: few of both."""
    return _light(spec) | {
        "static": True,
        "steps": 5_000_000,
        "n_envs": 256,
        "eval_every": 50_000,
        "eval_episodes": 128,
        "epochs": 4,
        "minibatches": 4,
    }


def paper(spec: EnvSpec) -> dict[str, Any]:
    """marlbenchmark/on-policy. The remaining values are `PPOConfig`'s defaults."""
    # The authors collect 3,200 steps per update. A battle lasts about half its time limit.
    usual_length = spec.horizon / 2 if spec.targets else spec.horizon
    return {
        "steps": 10_000_000,
        "n_envs": max(8, round(3200 / usual_length)),
        "eval_every": 80_000,
        "layers": 2,
        "layer_norm": True,
        "previous_action": False,
        "agent_id": False,
        "critic_recurrent": True,
        "bootstrap_timeouts": False,
    }


_FEED_FORWARD: dict[str, Any] = {"recurrent": False, "critic_recurrent": False}
_STACKED_FRAMES: dict[str, Any] = {"recurrent": False}
_SCRIPTS: dict[str, dict[str, Any]] = {
    "10m_vs_11m": {"epochs": 10},
    "25m": {"epochs": 10},
    "27m_vs_30m": {"epochs": 5},
    "2c_vs_64zg": {"epochs": 5},
    "3s5z": {"epochs": 5},
    "3s5z_vs_3s6z": {"epochs": 5},
    "3s_vs_4z": _STACKED_FRAMES,
    "3s_vs_5z": _STACKED_FRAMES | {"clip": 0.05, "value_clip": 0.05},
    "5m_vs_6m": {"epochs": 10, "clip": 0.05, "value_clip": 0.05},
    "6h_vs_8z": _FEED_FORWARD | {"epochs": 5},
    "8m_vs_9m": {"clip": 0.05, "value_clip": 0.05},
    "MMM2": {"epochs": 5, "minibatches": 2, "policy_gain": 1.0},
    "corridor": _FEED_FORWARD | {"epochs": 5},
    "protoss_10_vs_11": _FEED_FORWARD,
    "protoss_5_vs_5": _FEED_FORWARD,
    "terran_10_vs_10": _FEED_FORWARD,
    "terran_10_vs_11": _FEED_FORWARD,
    "terran_5_vs_5": _FEED_FORWARD,
    "simple_reference": {"steps": 3_000_000},
    "simple_speaker_listener": {"steps": 2_000_000, "sharing": "none"},
    "simple_spread": {"steps": 20_000_000, "epochs": 10},
}


def paper_scripts(task: Benchmark, spec: EnvSpec, decided: Mapping[str, Any]) -> dict[str, Any]:
    """What that repository's wrapper for each suite, and its script for each task, change."""
    if task.suite in ("mamujoco", "other"):
        return {}
    if task.task in ("3s_vs_4z", "3s_vs_5z") and decided.get("recurrent") is not True:
        raise UserError(
            f"On {task.task}, MAPPO's authors stack four frames in place of a GRU, which the "
            "built-in agent cannot do. For their other settings with a GRU, add "
            "--set recurrent=true."
        )
    seen = {"previous_action": True, "agent_id": True, "teammate_actions": bool(spec.targets)}
    suites: dict[str, dict[str, Any]] = {
        "smac": seen,
        "smacv2": {"steps": 20_000_000, "epochs": 5},
        "mpe": {"lr": 7e-4, "n_envs": 128},
    }
    return suites[task.suite] | _SCRIPTS.get(task.task, {})


PRESETS: dict[str, Preset] = {
    rule.__name__: rule for rule in (fast, strong, general, sample_efficient, gpu, paper)
}
