"""`marl.evaluate`: play a policy greedily on fresh episodes."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from marl.common.errors import UserError
from marl.common.settings import Config, nested, validate
from marl.envs import EnvName
from marl.envs.base import BatchedEnv
from marl.networks.actors import Actor, PolicyActor, RandomActor
from marl.runs.reopening import reopened, reopened_policy
from marl.store.policies import policy_origin
from marl.training.collect import Collector
from marl.training.history import figures, reported
from marl.training.process import isolated_torch
from marl.training.streams import Stream, episode_seeds, start_stream

SCRIPTED = ("random", "heuristic")


class _Request(Config):
    episodes: int = Field(gt=0, le=1_000_000)
    seed: int = Field(ge=0, lt=2**32)


@dataclass(frozen=True)
class Evaluation:
    env: str
    win_rate: float | None
    """None if the task has no wins."""
    mean_return: float
    mean_length: float
    returns: list[float]
    stats: dict[str, float]
    """Means of the task's own figures, such as draws or goals."""
    discarded: int
    """Episodes that were played again because the game crashed."""


@dataclass(frozen=True)
class Match:
    """A policy and the environment in which it is to play."""

    env: BatchedEnv
    env_name: str
    actor: Actor
    seeds: np.ndarray


@contextmanager
def open_match(
    policy: str | os.PathLike[str],
    env: EnvName | None,
    settings: Mapping[str, Any] | None,
    episodes: int,
    seed: int,
    agent: str | type | None = None,
) -> Iterator[Match]:
    """Pair a policy with `env`, by default the one it was trained in, options included."""
    request = validate(_Request, {"episodes": episodes, "seed": seed})
    others = nested(settings or {})
    options = others.pop("env", {})
    if others or not isinstance(options, Mapping):
        raise UserError("Only environment options apply here, and they are written env.KEY=VALUE.")
    scripted = policy in SCRIPTED
    origin = None if scripted else policy_origin(policy)
    with isolated_torch(1), reopened(policy, origin, env, options) as (name, made):
        rng = start_stream(request.seed, Stream.PLAY)
        seeds = episode_seeds(rng, request.episodes)
        actor: Actor = RandomActor(made.spec.actions, rng)
        if policy == "heuristic":
            made.use_heuristic()
        elif not scripted:
            actor = PolicyActor(reopened_policy(policy, made, agent))
        yield Match(made, name, actor, seeds)


def evaluate(
    policy: str | os.PathLike[str],
    env: EnvName | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    episodes: int = 100,
    seed: int = 0,
    agent: str | type | None = None,
) -> Evaluation:
    """Play a run folder's best policy, a policy file, an `agent.th`, "random" or "heuristic".

    `settings` holds environment options, as in `{"env.size": 6}`. `agent` stands in for the user's
    agent that the policy names.
    """
    with open_match(policy, env, settings, episodes, seed, agent) as match:
        collector, spec = Collector(match.env), match.env.spec
        returns: list[float] = []
        totals: dict[str, np.ndarray] = {}  # a sum and a count
        for start in range(0, len(match.seeds), 1024):  # in parts, so that memory stays flat
            played = collector.play(match.actor, match.seeds[start : start + 1024], frames=False)
            returns += played.scores(spec).tolist()
            for name, values in figures(played, spec).items():
                known = reported(values)
                totals[name] = totals.get(name, 0.0) + np.array([known.sum(), len(known)])
    means = {name: float(total / count) for name, (total, count) in totals.items() if count}
    return Evaluation(
        env=match.env_name,
        win_rate=means.pop("win_rate", None),
        mean_return=means.pop("return"),
        mean_length=means.pop("length"),
        returns=returns,
        stats=means,
        discarded=collector.discarded,
    )
