"""Settings for the actor-critic methods, as rules from the task.

Where `paper` departs from its source:

- All: gradients are clipped by their whole norm, not per tensor.
- `maddpg`: outside MPE, continuous actors are a tanh with added noise, not Gaussian, and choices
  are hard and bootstrap from the greedy one. Evaluation has no noise.
- `matd3`: it smooths its targets and respects terminations.
- `masac`: layers of 64, and one update per step.
- `pddpg`: four ReLU layers of 512, not leaky ones from 1,024 down to 128.

`critic_head_start` is 500 with `--init-from`, because a policy file holds no critics. `noise=ou` is
an Ornstein-Uhlenbeck process on continuous actions, and on choices a Gumbel draw that is kept for a
while.
"""

from collections.abc import Mapping
from typing import Any

from marl.algorithms.presets import Preset
from marl.algorithms.published import Benchmark
from marl.common.errors import UserError
from marl.common.settings import Config
from marl.common.spec import EnvSpec

# A trained team would be forgotten under random play, under a beginner's rewards, or under critics
# that know nothing yet.
FINE_TUNING = {"epsilon_start": 0.05, "shaping": 0.0, "critic_head_start": 500}
_OF_SOME_METHODS = frozenset(
    {"alpha", "noise", "noise_theta", "noise_start", "noise_end"}
    | {"epsilon_start", "epsilon_end", "epsilon_anneal"}
)


def own(config: type[Config], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop what only other members of the family have."""
    foreign = _OF_SOME_METHODS - config.model_fields.keys()
    return {key: value for key, value in settings.items() if key not in foreign}


def for_config(config: type[Config], paper: Preset) -> dict[str, Preset]:
    def fitted(preset: Preset) -> Preset:
        return lambda spec: own(config, preset(spec))

    shared = (fast, general, sample_efficient, gpu)
    return {preset.__name__: fitted(preset) for preset in shared} | {"paper": paper}


def _common(spec: EnvSpec) -> dict[str, Any]:
    return {
        "recurrent": False,
        "layers": 2,
        "sharing": "role",
        "previous_action": False,
        "agent_id": spec.n_agents > len(set(spec.roles) or {0}),
        "score_targets": spec.targets is not None,
        "normalise_rewards": True,
        "reward_scale": 5.0,
        "alpha": 0.03,
        # A short task needs no long view, and a shorter one separates its actions' values more.
        "gamma": round(min(0.99, max(0.9, 1 - 4 / spec.horizon)), 3),
        # Hindsight copies are far off-policy, so their targets look one step ahead only.
        "n_step": 1 if spec.goal_dim else 5,
        "lr": 1e-3,
        "critic_lr": 2e-3,
        "target_tau": 0.05,
        "policy_delay": 2,
        # Actors jitter as they follow noisy critics, and their average plays more steadily.
        "policy_tau": 0.005,
        "shaping": 3.0 if spec.has_potential else 0.0,
        "buffer_episodes": 100_000,
        "buffer_steps": 20_000 if spec.image else 200_000,
        "warmup_episodes": 0,
        "warmup_steps": 1000,
        "updates_per_episode": 0,
    }


def fast(spec: EnvSpec) -> dict[str, Any]:
    """For cheap environments, where time goes to learning: few updates, on much fresh data."""
    settings = _common(spec) | {
        "steps": min(200_000, 10_000 * spec.horizon),
        "n_envs": 32,
        "eval_every": min(10_000, 1000 * spec.horizon),
        "updates_per_step": 0.05,
    }
    if spec.actions.kind == "parameterised":
        return settings | {
            "steps": 5_000_000,
            "n_envs": 64,
            "eval_every": 50_000,
            "gamma": 0.97,
            "batch_size": 512,
            "updates_per_step": 0.008,
            "lr": 2e-3,
            "critic_lr": 3e-3,
            "epsilon_end": 0.1,
            "epsilon_anneal": 50_000,
            "noise_end": 0.2,
        }
    if spec.actions.n_continuous:
        return settings | {"steps": min(400_000, 10_000 * spec.horizon), "lr_final_share": 0.1}
    settings |= {"lr": 3e-3, "target_tau": 0.1, "epsilon_end": 0.05}
    if spec.targets is not None:
        return settings | {"steps": 500_000, "gamma": 0.99, "updates_per_step": 0.01}
    if spec.horizon < 100 or spec.goal_dim:
        return settings
    # One choice in a long episode matters little, so telling choices apart takes many samples.
    return settings | {
        "steps": 3_000_000,
        "n_envs": 128,
        "eval_every": 150_000,
        "eval_episodes": 100,
        "gamma": 0.96,
        "batch_size": max(128, 1024 // max(2, spec.n_agents)),
        "updates_per_step": 0.002,
        "lr_final_share": 0.1,
        "noise": "ou",
        "noise_theta": 0.25,
        "epsilon_anneal": 100_000,
    }


def general(spec: EnvSpec) -> dict[str, Any]:
    """For outside environments, whose steps cost more and whose numbers may have any scale."""
    settings = _common(spec)
    settings |= {
        # An unknown task may repay an episode's first action only at its end.
        "gamma": max(0.98, settings["gamma"]),
        "steps": 200_000,
        "n_envs": min(16, max(2, 800 // spec.horizon)),
        "eval_every": 5000,
        "eval_episodes": 100 if spec.horizon <= 50 else 32,
        "standardise": True,
        "n_step": 1 if spec.goal_dim else 3,
        "lr": 2e-3,
        "critic_lr": 3e-3,
        "updates_per_step": 0.1,
        "epsilon_end": 0.0 if spec.actions.kind == "continuous" else 0.05,
        "epsilon_anneal": 5000,
    }
    if spec.actions.kind != "continuous" or spec.goal_dim:
        return settings
    # Actors follow the critic's slope, which is faint where one action costs little beside the
    # whole return. Wide noise shows the slope, one-step targets keep that noise out of the values,
    # and slow actors do not reach their bounds before the critic has found it.
    return settings | {
        "gamma": 0.99,
        "reward_scale": 30.0,
        "noise_start": 0.5,
        "noise_end": 0.3,
        "n_step": 1,
        "lr": 5e-4,
        "lr_final_share": 0.1,
        "critic_layer_norm": True,
    }


def sample_efficient(spec: EnvSpec) -> dict[str, Any]:
    """For slow environments such as StarCraft II: an update costs far less than an episode."""
    return general(spec) | {
        "steps": 2_000_000,
        "n_envs": 4,
        "eval_every": 10_000,
        "eval_episodes": 32,
        "confirm_episodes": 32,
        "gamma": 0.99,
        "critic_hidden": 128,
        "critic_layer_norm": True,
        "lr": 5e-4,
        "critic_lr": 1e-3,
        "target_tau": 0.02,
        "updates_per_step": 0.25,
    }


def gpu(spec: EnvSpec) -> dict[str, Any]:
    """For a card, where a rollout or an update takes about as long at any size: few of both."""
    settings = fast(spec)
    return settings | {
        "static": True,
        "steps": 4 * settings["steps"],
        "n_envs": max(256, settings["n_envs"]),
        "eval_every": 4 * settings["eval_every"],
        "batch_size": 1024,
        "updates_per_step": settings["updates_per_step"] / 2,
    }


def _published(spec: EnvSpec, buffer_steps: int) -> dict[str, Any]:
    return {
        "steps": 1_500_000,
        "n_envs": 1,
        "recurrent": False,
        "layers": 2,
        "sharing": "none",
        "previous_action": False,
        "agent_id": False,
        "rewards": "own" if spec.has_agent_rewards else "team",
        "buffer_episodes": buffer_steps,
        "buffer_steps": buffer_steps,
        "warmup_episodes": 0,
        "updates_per_episode": 0,
    }


def maddpg_paper(spec: EnvSpec) -> dict[str, Any]:
    """openai/maddpg, whose values MATD3 keeps. They suit 25-step particle tasks."""
    return _published(spec, 1_000_000) | {
        "gamma": 0.95,
        "lr": 0.01,
        "critic_lr": 0.01,
        "grad_clip": 0.5,
        "batch_size": 1024,
        "warmup_steps": 25_600,
        "updates_per_step": 0.01,
        "epsilon_start": 0.0,
    }


def maddpg_on_particles(
    task: Benchmark, spec: EnvSpec, decided: Mapping[str, Any]
) -> dict[str, Any]:
    """On MPE the authors play the Gumbel-softmax vector itself, so forces are continuous."""
    if task.suite != "mpe":
        return {}
    if decided.get("soft_choices", True):
        if task.task in ("simple_reference", "simple_world_comm"):
            raise UserError(
                f"On {task.task}, MADDPG's authors play one softmax for moving and another for "
                "speaking, and soft_choices has only one. For their other settings, add "
                "--set soft_choices=false."
            )
        if not spec.actions.n_continuous:
            raise UserError(
                "MADDPG's authors play the soft Gumbel vector on MPE, which discrete actions "
                "cannot carry. Add --set env.continuous_actions=true for their set-up, or "
                "--set soft_choices=false for hard choices, which make it another task."
            )
    return {"soft_choices": True}


def masac_paper(spec: EnvSpec) -> dict[str, Any]:
    """BenchMARL's rates, temperature and batch, at one update per step as in SAC."""
    return _published(spec, 1_000_000) | {
        "lr": 5e-5,
        "critic_lr": 5e-5,
        "alpha_lr": 5e-5,
        "target_tau": 0.005,
        "batch_size": 128,
        "warmup_steps": 1000,
        "updates_per_step": 1.0,
    }


def pddpg_paper(spec: EnvSpec) -> dict[str, Any]:
    """The soccer defaults of cycraig/MP-DQN, with four equal layers of about the same size."""
    return _published(spec, 500_000) | {
        "hidden": 512,
        "layers": 4,
        "critic_hidden": 512,
        "critic_layers": 4,
        "lr": 1e-3,
        "target_tau": 0.001,
        "grad_clip": 1.0,
        "batch_size": 32,
        "warmup_steps": 1000,
        "updates_per_step": 0.1,
        "noise_start": 0.0,
        "noise_end": 0.0,
        "epsilon_end": 0.1,
        "epsilon_anneal": 1000 * spec.horizon,
    }
