"""Pairing whatever can play with the environment in which it is to play."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from marl.common.errors import UserError
from marl.common.settings import Config, flattened, validate
from marl.common.user_code.identity import code_revisions
from marl.common.user_code.names import same_name
from marl.envs import EnvName
from marl.envs.base import BatchedEnv, Rule
from marl.networks.actors import Actor, PolicyActor, RandomActor
from marl.networks.policy import Policy
from marl.runs.factories import name_of
from marl.runs.naming import unusual_options
from marl.runs.reopening import reopened, reopened_policy
from marl.store.loaded import LoadedPolicy, Origin, as_loaded, env_options
from marl.store.policies import policy_origin, stored_agent
from marl.tools.rules import RuleActor, load_rule
from marl.training.process import isolated_torch
from marl.training.streams import Stream, episode_seeds, start_stream

SCRIPTED = ("random", "heuristic")
Playable = str | os.PathLike[str] | Policy | Rule


class _Request(Config):
    episodes: int = Field(gt=0, le=1_000_000)
    seed: int = Field(ge=0, lt=2**32)


@dataclass(frozen=True)
class Player:
    """A stored or loaded policy, a rule, or one of `SCRIPTED`."""

    name: str
    file: str | None = None
    policy: LoadedPolicy | None = None
    rule: Rule | None = None
    origin: Origin | None = None

    @classmethod
    def of(cls, given: Playable) -> "Player":
        if isinstance(given, Policy):
            policy = as_loaded(deepcopy(given).cpu())  # playing freezes it, and it may be learning
            return cls(str(policy.file or "policy"), policy=policy, origin=policy.origin)
        if callable(given) or (isinstance(given, str) and given.startswith("py:")):
            name = name_of(given)
            return cls(name, rule=load_rule(given, name))
        if not isinstance(given, str | os.PathLike):
            raise UserError(f"{given!r:.60} is neither a policy, nor its path, nor a function.")
        if given in SCRIPTED:
            return cls(str(given))
        return cls(os.fspath(given), os.fspath(given), origin=policy_origin(given))

    @property
    def has_own_agent(self) -> bool:
        return bool(self.file and stored_agent(self.file))


@dataclass(frozen=True)
class Venue:
    """Where to play: `env`, or else the `origin` that `file` stores. `options` are the user's."""

    file: str
    origin: Origin | None
    env: EnvName | None
    options: Mapping[str, Any]

    @classmethod
    def of(
        cls, players: list[Player], env: EnvName | None, settings: Mapping[str, Any] | None
    ) -> "Venue":
        """The options are those of the first player that was trained there."""
        trained = [player for player in players if player.origin]
        at_home = [p for p in trained if p.origin and env and same_name(p.origin.env, name_of(env))]
        host = (at_home or trained or players)[0]
        return cls(host.name, host.origin, env, env_options(settings))

    def changed(self, match: "Match") -> dict[str, Any]:
        """The options that are not the environment's defaults, as a run records them."""
        given, kept = flattened(self.options, "env."), {}
        if self.origin and same_name(self.origin.env, match.env_name):
            if self.origin.changed is None:
                given |= flattened(self.origin.options, "env.")
            kept = {k: v for k, v in (self.origin.changed or {}).items() if k not in given}
        return kept | unusual_options(self.env or match.env_name, given, match.env)


@dataclass(frozen=True)
class Match:
    env: BatchedEnv
    env_name: str
    actor: Actor
    seeds: np.ndarray
    steps: int | None
    """For which the policy was trained."""
    revisions: Mapping[str, str]


@contextmanager
def open_match(
    player: Player, venue: Venue, episodes: int, seed: int, agent: str | type | None = None
) -> Iterator[Match]:
    request = validate(_Request, {"episodes": episodes, "seed": seed})
    code = code_revisions({"env": venue.env}) if callable(venue.env) else None  # before it has run
    with (
        isolated_torch(1),
        reopened(venue.file, venue.origin, venue.env, venue.options) as (name, made),
    ):
        code = code_revisions({"env": name}) if code is None else code
        code |= code_revisions({"opponents": made.options.get("opponents")})
        rng = start_stream(request.seed, Stream.PLAY)
        seeds = episode_seeds(rng, request.episodes)
        actor: Actor = RandomActor(made.spec.actions, rng)
        policy = None
        if player.file:
            policy = reopened_policy(player.file, made, agent)
        elif player.policy:
            policy = player.policy.for_task(made)
        elif player.rule and made.interface:
            made.use_rule(player.rule)
        elif player.rule:
            actor, made.max_batch = RuleActor(player.rule, made.spec, rng), 1
        elif player.name == "heuristic":
            made.use_heuristic()
        actor, steps = (PolicyActor(policy), policy.steps) if policy else (actor, None)
        yield Match(made, name, actor, seeds, steps, {**made.revisions, **code})
