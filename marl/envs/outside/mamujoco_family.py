"""`mamujoco:ROBOT-SPLIT`, such as `mamujoco:HalfCheetah-2x3`, through Gymnasium-Robotics."""

import io
import logging
import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stderr
from functools import partial
from types import ModuleType
from typing import Any

from marl.common.errors import UserError, require, unknown
from marl.envs.base import BatchedEnv
from marl.envs.outside.options import package_versions
from marl.envs.outside.pool import OutsideEnv

SPLITS = {
    "Ant": ("2x4", "2x4d", "4x2"),
    "HalfCheetah": ("2x3", "6x1"),
    "Hopper": ("3x1",),
    "Humanoid": ("9|8",),
    "HumanoidStandup": ("9|8",),
    "Pusher": ("3p",),
    "Reacher": ("2x1",),
    "Swimmer": ("2x1",),
    "Walker2d": ("2x3",),
}
MAX_REACH = 20  # joints; no robot has a longer chain
EVALUATED_STEPS = 4000

_log = logging.getLogger(__name__)


def names() -> list[str]:
    return [f"{robot}-{split}" for robot, splits in SPLITS.items() for split in splits]


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    if task not in names():
        raise unknown("MaMuJoCo task", task, names())
    options = {"agent_obsk": 1, **options}
    reach = options["agent_obsk"]
    if reach is not None and not (type(reach) is int and 0 <= reach <= MAX_REACH):
        raise UserError(
            f"env.agent_obsk is how many joints away an agent sees, from 0 to {MAX_REACH}, or "
            f"null for one agent that sees and moves the whole robot. Got {reach!r}."
        )
    if options.get("team_reward") == "sum":
        raise UserError(
            "Every agent of a MaMuJoCo robot gets the whole reward, so env.team_reward=sum would "
            "count it several times. Remove the option."
        )
    _library()
    env = OutsideEnv(f"mamujoco:{task}", partial(_build, *task.split("-")), options)
    env.without_default = frozenset()  # `options` has been given defaults
    env.versions = {**env.versions, **package_versions("mujoco", "gymnasium")}
    episodes = min(50, max(4, EVALUATED_STEPS // env.spec.horizon))
    env.evaluation = {
        "eval_every": 5 * EVALUATED_STEPS,
        "eval_episodes": episodes,
        "confirm_episodes": 4 * episodes,
    }
    return env


def _library() -> ModuleType:
    with redirect_stderr(io.StringIO()):  # on import it prints a notice about other robots
        return require("gymnasium_robotics", "mamujoco").mamujoco_v1


def _build(robot: str, split: str, /, **keywords: Any) -> Any:
    has_screen = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if keywords.get("render_mode") and not has_screen:
        os.environ.setdefault("MUJOCO_GL", "egl")  # Gymnasium's first choice needs a window
    mujoco = require("mujoco", "mamujoco")
    handler = mujoco.get_mju_user_warning()
    # Gymnasium's models use retired attributes, which each copy would print and log to a file.
    mujoco.set_mju_user_warning(_log.debug)
    try:
        env = _library().parallel_env(robot, split, **keywords)
    finally:
        mujoco.set_mju_user_warning(handler)
    # A robot that falls over under random play would never show the probe its limit.
    env.max_cycles = env.single_agent_env.spec.max_episode_steps
    return env
