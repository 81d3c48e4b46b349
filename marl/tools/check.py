"""`marl check`: play an environment at random, and report what training would meet."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from marl.common.errors import UserError
from marl.common.settings import Config, validate
from marl.common.spec import EnvSpec
from marl.data.episodes import Episodes
from marl.data.replay import Replay, frame_bytes
from marl.envs import EnvName, make_env
from marl.envs.base import BatchedEnv
from marl.networks.actors import RandomActor
from marl.runs.planning import algorithms_for
from marl.training.collect import Collector
from marl.training.history import summarise
from marl.training.process import isolated_torch
from marl.training.streams import episode_seeds

REPLAY_EPISODES = 1000
_WARNING = "Warning: "


class _Request(Config):
    episodes: int = Field(gt=0, le=1000)
    seed: int = Field(ge=0, lt=2**32)


@dataclass(frozen=True)
class Range:
    min: float
    mean: float
    max: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Range":
        return cls(float(values.min()), float(values.mean(dtype=np.float64)), float(values.max()))


@dataclass(frozen=True)
class Report:
    """What random play showed. A fault is raised instead."""

    spec: EnvSpec
    options: dict[str, Any]
    versions: dict[str, str]
    algorithms: list[str]
    """Those that can handle the task's actions and rewards."""
    episodes: int
    terminated: int
    timed_out: int
    won: int | None
    observations: Range
    rewards: Range
    returns: Range
    lengths: Range
    stats: dict[str, float]
    """Means of the task's own figures."""
    steps_per_second: float
    replay_bytes_per_step: int
    replay_bytes: int
    """For `REPLAY_EPISODES` episodes that last to the time limit."""
    deterministic: bool
    notes: list[str]
    warnings: list[str]


def check(
    env: EnvName, options: Mapping[str, Any] | None = None, episodes: int = 8, seed: int = 0
) -> Report:
    """Play the same episodes in a fresh environment, in a used one, and in another fresh one."""
    request = validate(_Request, {"episodes": episodes, "seed": seed})
    with isolated_torch(1), make_env(env, options) as made:
        first, crashes = _play(made, request)
        _refuse_faults(first, made.spec)
        started = time.perf_counter()  # the second time, nothing is left to compile or launch
        again, more_crashes = _play(made, request)
        speed = again.lengths.sum() / (time.perf_counter() - started)
    difference = _difference(first, again)
    if difference is None:
        with isolated_torch(1), make_env(env, options) as other:
            difference = _difference(first, _play(other, request)[0])

    spec = made.spec
    seen = Range.of(first.obs[first.valid_frames])
    warnings = [note.removeprefix(_WARNING) for note in made.notes if note.startswith(_WARNING)]
    if difference:
        warnings.append(
            f"The seed does not determine the episode: {difference} when it was played again. "
            "Runs will not repeat or resume exactly. To cure this, draw every random number "
            "from a generator that reset(seed) seeds, and keep nothing from earlier episodes"
            + (", or set env.rebuild=true." if made.options.get("rebuild") is False else ".")
        )
    if crashes + more_crashes:
        warnings.append(f"{crashes + more_crashes} episodes crashed and were played again.")
    if not first.reward.any():
        warnings.append("Random play earned no reward, so learning may be slow to start.")
    longest = REPLAY_EPISODES * spec.horizon
    return Report(
        spec=spec,
        options=dict(made.options),
        versions=dict(made.versions),
        algorithms=algorithms_for(spec),
        episodes=len(first),
        terminated=int(first.terminated.sum()),
        timed_out=int(first.truncated.sum()),
        won=None if first.won is None else int(first.won.sum()),
        observations=seen,
        rewards=Range.of(first.reward[first.valid]),
        returns=Range.of(first.scores(spec)),
        lengths=Range.of(first.lengths),
        stats={k: v for k, v in summarise(first, spec).items() if k in first.stats},
        steps_per_second=float(speed),
        replay_bytes_per_step=frame_bytes(made.task),
        replay_bytes=Replay(made.task, REPLAY_EPISODES).most_bytes(longest),
        deterministic=difference is None,
        notes=[note for note in made.notes if not note.startswith(_WARNING)],
        warnings=warnings,
    )


def _play(env: BatchedEnv, request: _Request) -> tuple[Episodes, int]:
    rng, collector = np.random.default_rng(request.seed), Collector(env)
    seeds = episode_seeds(rng, request.episodes)
    return collector.play(RandomActor(env.spec.actions, rng), seeds), collector.discarded


def _refuse_faults(played: Episodes, spec: EnvSpec) -> None:
    """The adapters check as they go. This holds the built-in environments to the same rules."""
    frames = played.valid_frames
    starts = np.cumsum([0, *spec.actions.choices])
    choices = np.split(played.avail, starts[1:], axis=-1)[:-1]
    for problem, bad, first_step in (
        ("the observation is not finite", ~np.isfinite(played.obs).all(-1) & frames[..., None], 0),
        ("the state is not finite", ~np.isfinite(played.state).all(-1) & frames, 0),
        ("the reward is not finite", ~np.isfinite(played.reward) & played.valid, 1),
        *(("the action mask is empty", ~mask.any(-1) & frames[..., None], 0) for mask in choices),
    ):
        if bad.any():
            episode, step, *agent = np.argwhere(bad)[0]
            who = f", agent {agent[0]}" if agent else ""
            raise UserError(f"Episode {episode}, step {step + first_step}{who}: {problem}.")


def _difference(first: Episodes, again: Episodes) -> str | None:
    """Say where two playings of the same seeds and actions first part."""
    found = []
    for row, (length, other_length) in enumerate(zip(first.lengths, again.lengths, strict=True)):
        common = min(length, other_length)
        if length != other_length:
            found.append((common + 1, f"an episode lasted {length} steps and then {other_length}"))
        for field, name, first_step in (
            ("obs", "observations", 0),
            ("state", "state", 0),
            ("avail", "action masks", 0),
            ("reward", "reward", 1),
        ):
            one, two = (getattr(e, field)[row, : common + 1 - first_step] for e in (first, again))
            steps = np.flatnonzero((one != two).reshape(len(one), -1).any(axis=1)) + first_step
            found += [(step, f"the {name} differed at step {step}") for step in steps[:1]]
    return min(found, key=lambda entry: entry[0])[1] if found else None
