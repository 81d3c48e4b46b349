"""Hindsight relabelling for recurrent agents.

An agent's memory depends on the goal that it has been shown, so a copy has one goal from its
first step to its last, rather than one per transition.

Where success ends episodes, a copy terminates at its first success, so `future` and `episode`
coincide. Goals that hold from the start are passed over, which can leave an episode no copy. An
ending caused by the original goal becomes a time-out; other terminations stay. Where agents have
their own rewards, each gets the recomputed team reward.
"""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from marl.common.errors import UserError, unknown
from marl.common.spec import Goals, Task
from marl.data.episodes import FRAME_FIELDS, STEP_FIELDS, Episodes

Strategy = Literal["future", "final", "episode", "resample"]
STRATEGIES = get_args(Strategy)
_MAX_DRAWS = 20  # for a fresh goal that the first frame does not already satisfy


@dataclass(frozen=True)
class _Copy:
    row: int
    goal: np.ndarray
    length: int
    terminated: bool
    won: bool


def relabel(
    episodes: Episodes, task: Task, copies: int, strategy: str, rng: np.random.Generator
) -> Episodes | None:
    """Return up to `copies` relabelled copies of each episode, or None if there are none.

    Where success ends episodes, a goal that the first frame satisfies teaches nothing and is
    passed over. Copies have no snapshots, which would still show the original goal.
    """
    if strategy not in STRATEGIES:
        raise unknown("hindsight strategy", strategy, STRATEGIES)
    assert task.goals is not None
    plans = [
        plan
        for row in range(len(episodes))
        for plan in _plan(episodes, row, task.goals, copies, strategy, rng)
    ]
    return _build(episodes, plans, task.goals) if plans else None


def _plan(
    episodes: Episodes, row: int, goals: Goals, copies: int, strategy: str, rng: np.random.Generator
) -> list[_Copy]:
    """Choose each copy's goal, length and ending."""
    assert episodes.achieved is not None and episodes.goal is not None
    steps = int(episodes.valid[row].sum())
    achieved = episodes.achieved[row, : steps + 1].copy()
    terminated, usable = bool(episodes.terminated[row, steps - 1]), steps
    if terminated and goals.ends_on_success and _success(goals, achieved, episodes.goal[row])[-1]:
        # Under another goal, play would have gone on. That can be bootstrapped from the last
        # frame only if the environment left its agents in it.
        terminated = False
        usable -= not episodes.alive[row, steps].any()

    frames = [steps] if strategy == "final" else list(range(1, steps + 1))
    plans: list[_Copy] = []
    refused = 0
    while len(plans) < copies and frames and refused < _MAX_DRAWS * copies:
        if strategy == "resample":
            frame, goal = steps, _fresh_goal(goals, rng, achieved.shape[1:])
        else:
            frame = frames[rng.integers(len(frames))]
            goal = achieved[frame]
        met = _success(goals, achieved, goal)
        if not goals.ends_on_success:
            length = frame if strategy == "future" else steps
            plans.append(_Copy(row, goal, length, terminated and length == steps, met[length]))
        elif met.any() and not met[0]:
            plans.append(_Copy(row, goal, int(met.argmax()), terminated=True, won=True))
        elif usable and not met[0]:
            plans.append(_Copy(row, goal, usable, terminated, won=False))
        elif strategy == "resample":
            refused += 1
        else:
            frames.remove(frame)
    return plans


def _build(episodes: Episodes, plans: list[_Copy], goals: Goals) -> Episodes:
    lengths = np.array([plan.length for plan in plans])
    longest = int(lengths.max())
    source = replace(episodes, snapshot=None)
    for name in FRAME_FIELDS + STEP_FIELDS:
        if (array := getattr(source, name)) is not None:
            setattr(source, name, array[:, : longest + (name in FRAME_FIELDS)])
    result = source.select(np.array([plan.row for plan in plans]))  # indexing by rows copies
    assert result.achieved is not None

    result.goal = np.stack([plan.goal for plan in plans])
    result.valid = np.arange(longest) < lengths[:, None]
    last = np.arange(longest) == lengths[:, None] - 1
    result.terminated = last & np.array([plan.terminated for plan in plans])[:, None]
    result.truncated = last & ~result.terminated
    if result.won is not None:
        result.won = np.array([plan.won for plan in plans])
    result.reward[:] = 0
    for row, (length, goal) in enumerate(zip(lengths, result.goal, strict=True)):
        obs, state = result.obs[row, : length + 1], result.state[row, : length + 1]
        new_obs, new_state = goals.rewrite(obs, state, goal)
        obs[:] = _checked("rewrite", new_obs, obs.shape)
        state[:] = _checked("rewrite", new_state, state.shape)
        reward = goals.reward(result.achieved[row, 1 : length + 1], goal)
        result.reward[row, :length] = _checked("reward", reward, (int(length),))
    if result.agent_rewards is not None:
        result.agent_rewards[:] = result.reward[..., None]
    return result


def _success(goals: Goals, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
    return _checked("success", goals.success(achieved, goal), achieved.shape[:1]).astype(bool)


def _fresh_goal(goals: Goals, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return _checked("sample", goals.sample(rng), shape).astype(np.float32)
    except NotImplementedError:
        raise UserError(
            "her_strategy=resample needs a `sample` method on the task's goals. "
            "Add one, or choose final, future or episode."
        ) from None


def _checked(method: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Refuse what NumPy would otherwise broadcast into wrong data without a word."""
    values = np.asarray(values)
    if values.shape != shape:
        raise UserError(f"Goals.{method} returned shape {values.shape}, where {shape} is needed.")
    return values
