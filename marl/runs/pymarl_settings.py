"""Recognising the settings of PyMARL and its forks, to name their counterparts.

They are not translated, since several differ in unit and a file leaves the rest to PyMARL's own
defaults. docs/from-pymarl.md has the same table.
"""

from collections.abc import Collection, Mapping
from typing import Any

from marl.common.errors import UserError

_NEEDLESS = "needs no counterpart"
COUNTERPARTS = {
    "name": "is alg",
    "t_max": "is steps",
    "batch_size_run": "is n_envs",
    "buffer_size": "is buffer_episodes",
    "optimizer": "is optimiser",
    "optim_eps": "is optimiser_eps",
    "grad_norm_clip": "is grad_clip",
    "target_update_interval": "is target_period, in updates and not in episodes",
    "target_update_interval_or_tau": "is target_period, in updates, or target_tau",
    "epsilon_finish": "is epsilon_end",
    "epsilon_anneal_time": "is epsilon_anneal",
    "rnn_hidden_dim": "is hidden",
    "hidden_dim": "is hidden",
    "use_rnn": "is recurrent",
    "obs_last_action": "is previous_action",
    "obs_agent_id": "is agent_id",
    "mixing_embed_dim": "is mixer.embed",
    "hypernet_embed": "is mixer.hypernet_hidden",
    "hypernet_layers": "is mixer.hypernet_layers",
    "test_interval": "is eval_every",
    "test_nepisode": "is eval_episodes",
    "use_cuda": "is device",
    "use_tensorboard": "is tensorboard",
    "use_wandb": "is wandb_project",
    "local_results_path": "is --out",
    "checkpoint_path": "is --init-from, or repeat the command to continue",
    "evaluate": "is `marl evaluate`",
    "save_model_interval": "is checkpoint_seconds, in seconds and not in steps",
    "standardise_rewards": "is nearest to normalise_rewards",
    "eps_clip": "is clip",
    "entropy_coef": "is entropy_weight",
    "opt_loss": "is mixer.opt_weight",
    "nopt_min_loss": "is mixer.nopt_weight",
    "env_args": "is env.KEY, and its map_name goes into --env smac:MAP or battle:MAP",
} | dict.fromkeys(
    (
        *("runner", "mac", "learner", "action_selector", "agent_output_type", "test_greedy"),
        *("log_interval", "runner_log_interval", "learner_log_interval", "buffer_cpu_only"),
        *("save_model", "load_step", "optim_alpha", "repeat_id", "label"),
    ),
    _NEEDLESS,
)


def refuse_pymarl_keys(values: Mapping[str, Any], known: Collection[str] = ()) -> None:
    """Raise a UserError that names the counterpart of every PyMARL key that is not `known`."""
    keys = [key for key in COUNTERPARTS if key in values and key not in known]
    if keys:
        found = "; ".join(f"{key} {COUNTERPARTS[key]}" for key in keys)
        raise UserError(
            f"{'This is a setting' if len(keys) == 1 else 'These are settings'} of PyMARL. Here, "
            f"{found}. `--preset pymarl` has PyMARL's defaults; see docs/from-pymarl.md."
        )
