"""Refusing, before it starts, a run that cannot fit in memory."""

import gc
from dataclasses import replace

import psutil
import torch

from marl.algorithms.captured import MAX_GRAPHS
from marl.common.errors import UserError
from marl.common.spec import EnvSpec, Task
from marl.runs.plan import Plan
from marl.training.collect import BATCH_BYTES, DEVICE_BATCH_BYTES
from marl.training.process import memory_limit

COPIES = 2  # the collector's parts, and the episodes that it joins them into


def with_memory_checked(plan: Plan, task: Task, resident: bool) -> Plan:
    """Build the algorithm once, so that its own objections come before any work.

    `resident` says whether the environment can be played on a device.
    """
    algorithm, run, spec = plan.make_algorithm(task, torch.device("cpu")), plan.run, plan.spec
    replay = algorithm.replay_bytes(run.steps + run.n_envs * spec.horizon)
    rollout = COPIES * run.n_envs * episode_bytes(spec, frames=spec.horizon + 1)
    if plan.dataset:
        replay = algorithm.replay_bytes(plan.dataset.n_steps)
        rollout = 2 * COPIES * plan.dataset.piece_bytes  # as read, as checked, and as columns
    stops = run.stop_at_win_rate is not None or run.stop_at_return is not None
    evaluated = max(run.eval_episodes, run.confirm_episodes * stops)
    on_device = resident and (run.device == "cuda" or run.static)
    batch = DEVICE_BATCH_BYTES if on_device else BATCH_BYTES
    whole = min(evaluated * episode_bytes(spec, spec.horizon + 1), batch)
    evaluation = COPIES * max(whole, evaluated * episode_bytes(spec, frames=2))
    playing = max(rollout, evaluation)
    stored = (replay, "The replay buffer", "buffer_episodes, or a limit in buffer_steps")
    played = [
        (rollout, f"A rollout of {run.n_envs:,} episodes", "n_envs, or a shorter time limit"),
        (evaluation, "An evaluation", "eval_episodes or confirm_episodes"),
    ]
    on_card = 0
    if run.device == "cuda":
        update = (update_bytes(plan), "An update", "batch_size, n_envs or hidden")
        growing = (2 * replay, *stored[1:])  # a column is copied when it grows
        on_card, replay = growing[0] + playing + update[0], 0
        _check(on_card, [growing, *played, update], _free_on_card(), "The GPU")
        playing = 0 if resident and run.simulate_on == "device" else playing
    limit = memory_limit() - psutil.Process().memory_info().rss
    _check(replay + playing, [(replay, *stored[1:]), *played], limit, "This machine")
    return replace(plan, replay_bytes=replay, rollout_bytes=playing, device_bytes=on_card)


def _free_on_card() -> int:
    if torch.cuda.is_initialized():  # an earlier run of this process may still hold some
        gc.collect()
        torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def _check(total: int, needs: list[tuple[int, str, str]], limit: int, giver: str) -> None:
    if total > limit:
        size, what, remedy = max(needs)
        raise UserError(
            f"{what} may need {size / 1e9:,.1f} GB, and the whole run {total / 1e9:,.1f} GB. "
            f"{giver} can give {limit / 1e9:,.1f} GB. Set a smaller {remedy}."
        )


def update_bytes(plan: Plan) -> int:
    """A rough bound on static batches at the time limit, the graphs' copies, and activations."""
    config, spec = plan.config.model_dump(), plan.spec
    steps = config.get("window") or spec.horizon
    sequences = config.get("batch_size") or plan.run.n_envs // config.get("minibatches", 1) + 1
    if "batch_episodes" in config:
        whole = (config["batch_episodes"], steps)
        sequences, steps = whole if config["recurrent"] else (sequences, config["n_step"])
    inputs = spec.n_agents * (spec.obs_dim + 3 * spec.n_actions) + spec.state_dim
    activations = spec.n_agents * config["hidden"] * (16 + 8 * config["layers"])
    if config["sort_units"] and spec.targets:  # compares all pairs, and counts in 64 bits
        activations += 3 * spec.n_agents * (spec.targets.count**2 + spec.obs_dim)
    # Torch keeps what the warm-up took apart from the graphs' own memory.
    return 4 * sequences * (steps + 1) * (MAX_GRAPHS * inputs + 2 * activations)


def episode_bytes(spec: EnvSpec, frames: int) -> int:
    """An episode that lasts to the time limit, as it is collected: nothing is packed yet."""
    seen = spec.obs_dim * (1 if spec.image else 4) + spec.n_actions + 1
    frame = spec.n_agents * seen + 4 * spec.state_dim
    action = 4 * spec.n_actions if spec.actions.n_continuous else 8 * len(spec.actions.choices)
    step = spec.n_agents * (action + 4 * spec.has_agent_rewards) + 7
    return frames * frame + spec.horizon * step
