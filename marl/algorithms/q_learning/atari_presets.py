"""Double DQN's settings for Atari, where a Q-learner is a team of one.

Unlike in CleanRL, a lost life ends nothing and FIRE is not pressed for the agent. `paper`'s replay
takes up to 10 GB.
"""

from typing import Any

_NETWORK = {
    "image_encoder": "nature",
    "hidden": 512,
    "layers": 1,
    "recurrent": False,
    "previous_action": False,
    "agent_id": False,
}


def default() -> dict[str, Any]:
    """For a CPU, where time goes to the convolutions.

    A window's frames each serve as a prediction and as the target of those before, and carry a
    point back over several steps at once. The policy changes only between games, so few are
    played at a time.
    """
    return _NETWORK | {
        "steps": 400_000,
        "n_envs": 4,
        "checkpoint_seconds": 120,
        "standardise": True,
        "layer_norm": True,
        "bfloat16": True,
        "head_gain": 0.1,
        "clip_rewards": True,
        "gamma": 0.98,
        "lr": 5e-4,
        "lr_final_share": 0.2,
        "window": 8,
        "batch_size": 12,
        "td_lambda": 0.85,
        "buffer_episodes": 2000,
        "buffer_steps": 100_000,
        "warmup_episodes": 0,
        "warmup_steps": 3000,
        "updates_per_episode": 0,
        "updates_per_step": 1 / 32,
        "target_period": 25,
        "epsilon_anneal": 40_000,
        "epsilon_end": 0.02,
    }


def paper() -> dict[str, Any]:
    """CleanRL's `dqn_atari.py` (Huang et al., 2022), with the target of van Hasselt et al. (2016).

    Unlike there, a game's updates follow it, a lost life ends nothing, and FIRE is not pressed
    for the agent.
    """
    return _NETWORK | {
        "steps": 10_000_000,
        "n_envs": 1,
        "eval_every": 250_000,
        "eval_episodes": 10,
        "confirm_episodes": 16,
        "checkpoint_seconds": 120,
        "standardise": False,
        "layer_norm": False,
        "clip_rewards": True,
        "gamma": 0.99,
        "optimiser": "adam",
        "lr": 1e-4,
        "grad_clip": None,
        "double_q": True,
        "window": 1,
        "batch_size": 32,
        "td_lambda": 0.0,
        "buffer_episodes": 20_000,
        "buffer_steps": 1_000_000,
        "warmup_episodes": 0,
        "warmup_steps": 80_000,
        "updates_per_episode": 0,
        "updates_per_step": 1 / 4,
        "target_period": 250,
        "epsilon_anneal": 1_000_000,
        "epsilon_end": 0.01,
    }
