"""Settings for the Q-learners, as rules from the task.

`skip_dead` changes the mixer's input, so `pymarl`, `pymarl2` and `paper` leave it off, as does
`iql`. With `policy_tau` below 1, exploration and `value_estimate` still use the latest weights.

`fast` is not tuned for `game:predator_prey`: in 100,000 steps, teams learn only to avoid the
penalty.

Why `fast` is fast in an even fight:

- Agents sort and score units, have a dueling head, and cost nothing once dead. They are 32 wide and
  the mixer 16, since an update's cost grows with the square of the width.
- Steps are cheap, so it makes one update per 8 episodes, with TD(0.8) on the last 256.
- A discount of 0.97, halved rewards and a small first head keep values near the scale that a few
  hundred updates can reach. It plays an average of the weights, since the latest ones' greedy play
  swings.
"""

from typing import Any

from marl.algorithms.presets import Preset, by_distance, is_hard_battle
from marl.algorithms.q_learning import atari_presets
from marl.common.spec import EnvSpec

# A trained team would be forgotten during a fresh run's random play.
FINE_TUNING = {"epsilon_start": 0.05}
# Both help to find the small differences between actions' values beneath what they share.
_FINE_DIFFERENCES: dict[str, Any] = {"optimiser": "soap", "optimiser_eps": 1e-6, "dueling": True}


def pymarl(spec: EnvSpec) -> dict[str, Any]:
    """oxwhirl/pymarl, spelt out so that it does not follow the defaults."""
    return {
        "steps": 2_050_000,
        "n_envs": 1,
        "eval_every": 10_000,
        "eval_episodes": 32,
        "hidden": 64,
        "layers": 1,
        "recurrent": True,
        "layer_norm": False,
        "standardise": False,
        "sharing": "all",
        "previous_action": True,
        "agent_id": True,
        "score_targets": False,
        "sort_units": False,
        "gamma": 0.99,
        "lr": 5e-4,
        "lr_final_share": 1.0,
        "grad_clip": 10.0,
        "bootstrap_timeouts": False,
        "batch_size": 32,
        "window": None,
        "buffer_episodes": 5000,
        "warmup_episodes": 32,
        "updates_per_episode": 1.0,
        "updates_per_step": 0.0,
        "reward_scale": 1.0,
        "normalise_rewards": False,
        "optimiser": "rmsprop",
        "optimiser_eps": 1e-5,
        "loss_scale": 1.0,
        "double_q": True,
        "td_lambda": 0.0,
        "target_period": 200,
        "target_tau": 1.0,
        "epsilon_start": 1.0,
        "epsilon_end": 0.05,
        "epsilon_anneal": 50_000,
        "epsilon_unit": "steps",
        "policy_tau": 1.0,
        "head_gain": 1.0,
        "skip_dead": False,
    }


def pymarl2(spec: EnvSpec) -> dict[str, Any]:
    """hijkzzz/pymarl2: one update per 8 episodes, so its 200-episode target period is 25."""
    return pymarl(spec) | {
        "steps": 10_050_000,
        "n_envs": 8,
        "optimiser": "adam",
        "optimiser_eps": 1e-8,
        "lr": 1e-3,
        "batch_size": 128,
        "warmup_episodes": 128,
        "updates_per_episode": 1 / 8,
        "target_period": 25,
        "epsilon_anneal": 100_000,
        "td_lambda": 0.6,
        "loss_scale": 0.5,
    }


def is_tiny_game(spec: EnvSpec) -> bool:
    """Whether the task is like a matrix game: one or two decisions, and nothing else to it."""
    return spec.horizon <= 2 and not (spec.has_wins or spec.goal_dim)


def _tiny_game() -> dict[str, Any]:
    """Explore uniformly throughout, as the papers do, so that every joint action is valued."""
    return {
        "steps": 10_000,
        "n_envs": 50,
        "eval_every": 500,
        "hidden": 32,
        "recurrent": False,
        "optimiser": "rmsprop",
        "lr": 3e-3,
        "lr_final_share": 0.02,
        "grad_clip": None,
        "buffer_episodes": 10_000,
        "warmup_episodes": 50,
        "updates_per_episode": 1 / 5,
        "target_period": 10,
        "epsilon_end": 1.0,
    }


def _goal_task() -> dict[str, Any]:
    """Hindsight copies are far off-policy, so targets look one step ahead only."""
    return {
        "steps": 100_000,
        "n_envs": 16,
        "eval_every": 5000,
        "previous_action": False,
        "gamma": 0.95,
        "lr": 2e-3,
        "batch_size": 16,
        "warmup_episodes": 16,
        "updates_per_episode": 1 / 4,
        "updates_per_step": 0.005,
        "target_period": 20,
        "epsilon_end": 0.1,
        "epsilon_anneal": 20_000,
    }


def fast(spec: EnvSpec) -> dict[str, Any]:
    """For cheap environments. A hard battle gets the learner of `strong`, on half its budget."""
    if is_hard_battle(spec):
        return _hard_battle(spec) | {"steps": 2_000_000}
    return light(spec)


def light(spec: EnvSpec) -> dict[str, Any]:
    """Few updates of a small network, on fresh data."""
    if is_tiny_game(spec):
        return _tiny_game()
    if spec.goal_dim:
        return _goal_task()
    # Long traces on a small buffer carry rewards far in few updates.
    return {
        "steps": 300_000,
        "n_envs": 16,
        "eval_every": 10_000,
        "layer_norm": True,
        "skip_dead": True,
        "lr": 3e-3,
        "batch_size": 16,
        "buffer_episodes": 256,
        "warmup_episodes": 16,
        "updates_per_episode": 1 / 8,
        "target_period": 5,
        "td_lambda": 0.8,
        "epsilon_anneal": 30_000,
    } | (by_distance(spec) | _battle(spec.targets.count > spec.n_agents) if spec.targets else {})


def _battle(outnumbered: bool) -> dict[str, Any]:
    """With units sorted, a network of half the width and a quarter of the cost is enough.

    An outnumbered team may need manoeuvres, and is slow to find them once it has stopped exploring.
    """
    return {
        "steps": 2_000_000 if outnumbered else 500_000,
        "epsilon_anneal": 300_000 if outnumbered else 30_000,
        "n_envs": 32,
        "hidden": 32,
        "dueling": True,
        "head_gain": 0.1,
        "policy_tau": 0.03,
        "gamma": 0.97,
        "reward_scale": 0.5,
    }


def with_memory(spec: EnvSpec) -> dict[str, Any]:
    """Whole episodes, in updates that hold about as many steps whatever their length."""
    return {
        "window": None,
        "batch_size": min(32, max(4, 1600 // spec.horizon)),
        "updates_per_step": max(0.005, 0.25 / spec.horizon),
    }


def general(spec: EnvSpec) -> dict[str, Any]:
    """For outside environments, whose observations and rewards may have any scale."""
    if spec.stacked_frames:
        return atari_presets.default()
    scaling: dict[str, Any] = {"standardise": True, "normalise_rewards": True, "reward_scale": 5.0}
    if spec.goal_dim:
        return _goal_task() | scaling
    settings: dict[str, Any] = scaling | {
        "steps": 1_000_000,
        "n_envs": 16 if spec.horizon <= 100 else 8,
        "eval_every": 10_000,
        "layers": 2,
        "layer_norm": True,
        # A short task needs no long view, and a shorter one separates its actions' values more.
        "gamma": round(min(0.99, max(0.9, 1 - 2.5 / spec.horizon)), 3),
        "lr": 2e-3,
        **with_memory(spec),
        "buffer_episodes": 5000,
        "buffer_steps": max(20_000 if spec.image else 100_000, 32 * spec.horizon),
        "updates_per_episode": 0,
        "target_period": 20,
        "policy_tau": 0.02,
        "td_lambda": 0.8,
        "epsilon_anneal": min(150_000, 4000 * spec.horizon),
    }
    if spec.n_agents > 1 and spec.horizon > 32:
        return settings
    # A lone agent usually sees everything, and a short episode leaves little to remember.
    # Without memory, replay can draw a few steps from each of many episodes.
    settings |= {"recurrent": False, "previous_action": False, "batch_size": 64, "lr": 1e-3}
    if spec.n_agents == 1:
        return settings | {"window": 8, "updates_per_step": 0.04, "epsilon_anneal": 30_000}
    # A mixer overrates the joint actions that are no longer tried, so a team keeps exploring,
    # and keeps its early random play for as long as that fits in about 1 GB. A slow target and a
    # falling rate keep what it still overrates from feeding on itself.
    step_bytes = 4 * (spec.n_agents * spec.obs_dim + spec.state_dim)
    return settings | {
        "buffer_episodes": 40_000,
        "buffer_steps": max(settings["buffer_steps"], min(1_000_000, 10**9 // step_bytes)),
        "hidden": 128,
        "window": 5,
        "updates_per_step": max(0.02, settings["updates_per_step"]),
        "td_lambda": 0.5,
        "target_period": 50,
        "lr_final_share": 0.05,
        "epsilon_end": 0.2,
    }


def sample_efficient(spec: EnvSpec) -> dict[str, Any]:
    """For slow environments such as StarCraft II, where an update costs less than an episode."""
    return light(spec) | {
        "steps": 2_000_000,
        "n_envs": 4,
        "confirm_episodes": 32,
        "hidden": 64,
        "lr": 1e-3,
        "buffer_episodes": 500,
        "updates_per_episode": 1,
        "target_period": 20,
        "policy_tau": 0.01,
        "epsilon_anneal": 15_000,
    }


def strong(spec: EnvSpec) -> dict[str, Any]:
    """For hard maps, and for the best result on any."""
    if spec.targets:
        return _hard_battle(spec) | {"confirm_episodes": 500}
    return (light(spec) if is_tiny_game(spec) else general(spec)) | _FINE_DIFFERENCES


def _hard_battle(spec: EnvSpec) -> dict[str, Any]:
    return _FINE_DIFFERENCES | {
        **by_distance(spec),
        "steps": 4_000_000,
        "n_envs": 64,
        "eval_every": 50_000,
        "eval_episodes": 64,
        "layer_norm": True,
        "head_gain": 0.1,
        "skip_dead": True,
        "gamma": 0.985,
        # A time-out is a loss. Bootstrapped, hiding until then keeps any value that it was given.
        "bootstrap_timeouts": False,
        "reward_scale": 0.5,
        "lr": 8e-3,
        "lr_final_share": 0.05,
        "weight_decay": 0.1,  # without it, weights drift until the GRU saturates
        "batch_size": 32,
        "buffer_episodes": 1000,
        "warmup_episodes": 16,
        "updates_per_episode": 1 / 16,
        "td_lambda": 0.7,
        "target_period": 5,
        "policy_tau": 0.03,
        "epsilon_anneal": 100_000,
        "epsilon_end": 0.02,
    }


def gpu(spec: EnvSpec) -> dict[str, Any]:
    """For a card, where a rollout or an update takes about as long at any size: few of both."""
    settings = light(spec) | {"static": True}
    if spec.targets is None:
        return settings
    return settings | {
        "steps": 4 * settings["steps"],
        "n_envs": 256,
        "eval_every": settings["steps"] // 20,
        "eval_episodes": 128,
        "batch_size": 64,
        "buffer_episodes": 512,
        "warmup_episodes": 0,
        "policy_tau": 0.06,
    }


PRESETS: dict[str, Preset] = {
    preset.__name__: preset
    for preset in (fast, strong, general, sample_efficient, gpu, pymarl, pymarl2)
}
