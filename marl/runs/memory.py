"""Refusing, before it starts, a run that cannot fit in memory."""

from dataclasses import replace

import psutil
import torch

from marl.common.errors import UserError
from marl.common.spec import EnvSpec, Task
from marl.runs.plan import Plan
from marl.training.process import memory_limit

COPIES = 2  # the collector's parts, and the episodes that it joins them into


def with_memory_checked(plan: Plan, task: Task) -> Plan:
    """Build the algorithm once, so that its own objections come before any work."""
    algorithm, run, spec = plan.make_algorithm(task, torch.device("cpu")), plan.run, plan.spec
    replay = algorithm.replay_bytes(run.steps + run.n_envs * spec.horizon)
    rollout = COPIES * run.n_envs * episode_bytes(spec, frames=spec.horizon + 1)
    stops = run.stop_at_win_rate is not None or run.stop_at_return is not None
    evaluated = max(run.eval_episodes, run.confirm_episodes * stops)
    evaluation = COPIES * evaluated * episode_bytes(spec, frames=2)
    playing = max(rollout, evaluation)
    limit = memory_limit() - psutil.Process().memory_info().rss
    if replay + playing > limit:
        _, what, remedy = max(
            (replay, "The replay buffer", "buffer_episodes, or a limit in buffer_steps"),
            (rollout, f"A rollout of {run.n_envs:,} episodes", "n_envs, or a shorter time limit"),
            (evaluation, "An evaluation", "eval_episodes or confirm_episodes"),
        )
        raise UserError(
            f"{what} may need {max(replay, playing) / 1e9:,.1f} GB, and the whole run "
            f"{(replay + playing) / 1e9:,.1f} GB. This machine can give {limit / 1e9:,.1f} GB. "
            f"Set a smaller {remedy}."
        )
    return replace(plan, replay_bytes=replay, rollout_bytes=playing)


def episode_bytes(spec: EnvSpec, frames: int) -> int:
    """An episode that lasts to the time limit, as it is collected: nothing is packed yet."""
    seen = spec.obs_dim * (1 if spec.image else 4) + spec.n_actions + 1
    frame = spec.n_agents * seen + 4 * spec.state_dim
    action = 4 * spec.n_actions if spec.actions.n_continuous else 8 * len(spec.actions.choices)
    step = spec.n_agents * (action + 4 * spec.has_agent_rewards) + 7
    return frames * frame + spec.horizon * step
