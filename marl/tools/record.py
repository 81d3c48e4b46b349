"""`marl.record`: play a policy and keep its episodes as a data set. Also what such a set holds."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field

from marl.common.credentials import masked
from marl.common.errors import UserError, require
from marl.common.files import check_output, writing_output
from marl.common.formats import FORMAT
from marl.common.settings import Config, validate
from marl.common.spec import ActionSpec, EnvSpec, Step
from marl.data.batch import encode_actions
from marl.data.episodes import Episodes
from marl.data.recorded.dataset import SUFFIXES, open_files
from marl.data.recorded.layout import Header
from marl.data.recorded.reading import pieces
from marl.data.recorded.writing import write_episodes
from marl.envs import EnvName
from marl.networks.actors import Actor, PolicyActor, RandomActor
from marl.runs.request import plain
from marl.tools.match import Match, Playable, Player, Venue, open_match
from marl.training.collect import Collector
from marl.training.streams import Stream, episode_seeds, start_stream

QUANTILES = {"lowest": 0.0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}
QUANTILES["highest"] = 1.0


@dataclass(frozen=True)
class Recording:
    """A file of recorded episodes, or a folder of them. It may stand for its path."""

    path: str
    env: str | None
    """None, like `policy` and `epsilon`, unless every file says the same."""
    policy: str | None
    epsilon: float | None
    files: int
    bytes: int
    episodes: int
    steps: int
    shapes: dict[str, list[int]]
    """Of the first file's arrays."""
    mean_return: float
    returns: dict[str, float]
    """The lowest, the quartiles and the highest."""
    share_at_highest: float
    """Of the episodes, those whose return is within 0.1% of the highest."""
    win_rate: float | None
    """None if wins were not recorded."""

    def __fspath__(self) -> str:
        return self.path


class _Request(Config):
    epsilon: float = Field(ge=0, le=1)


def record(
    policy: Playable,
    env: EnvName | None = None,
    *,
    out: str | os.PathLike[str],
    episodes: int = 1000,
    epsilon: float = 0.0,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    agent: str | type | None = None,
) -> Recording:
    """Play a policy, as `marl.evaluate` names them, and write its episodes to the .h5 file `out`.

    At each step, each agent takes a random action in place of its own with chance `epsilon`.
    """
    path, epsilon = Path(out).expanduser(), validate(_Request, {"epsilon": epsilon}).epsilon
    check_output(path, *SUFFIXES)
    require("h5py", "offline")
    player = Player.of(policy)
    with open_match(player, Venue.of([player], env, settings), episodes, seed, agent) as match:
        if player.name == "heuristic" or (player.rule and match.env.interface):
            raise UserError(
                f"{player.name} acts inside this environment, in its own terms, so its actions "
                "cannot be recorded. Record a trained policy, or random."
            )
        header = Header(
            format=FORMAT,
            env={"name": match.env_name, **plain(masked(match.env.options))},
            spec=match.env.spec,
            revisions=dict(match.revisions),
            policy=player.name,
            epsilon=epsilon,
            seed=seed,
        )
        with writing_output(path) as partial:
            write_episodes(partial, header, _played(match, epsilon, header.seed))
    return inspect_recording(path)


def inspect_recording(path: str | os.PathLike[str]) -> Recording:
    """Sum up a file or a folder from its rewards and endings, without reading its frames."""
    files, returns, wins, steps = open_files([path]), [], [], 0
    for file in files:
        spec = file.header.spec if file.header else EnvSpec(1, 1)
        if spec.score != "team" and "agent_rewards" not in file.shapes:
            raise file.fault("has lost the array agent_rewards, by which its task is scored.")
        read = {"filled", "reward", "terminated", "agent_rewards"} & file.shapes.keys()
        for piece in pieces(file, file.episode_bytes(*read)):
            episodes = piece.outcomes()
            returns.append(episodes.scores(spec))
            wins += [] if episodes.won is None else [episodes.won]
            steps += int(episodes.lengths.sum())
    scores, headers = np.concatenate(returns), [file.header for file in files]
    return Recording(
        path=os.fspath(path),
        env=_agreed([each and str(each.env.get("name")) for each in headers]),
        policy=_agreed([each and each.policy for each in headers]),
        epsilon=_agreed([each and each.epsilon for each in headers]),
        files=len(files),
        bytes=sum(file.path.stat().st_size for file in files),
        episodes=len(scores),
        steps=steps,
        shapes={name: list(shape) for name, shape in files[0].shapes.items()},
        mean_return=float(scores.mean()),
        returns={k: float(np.quantile(scores, q)) for k, q in QUANTILES.items()},
        share_at_highest=float(np.isclose(scores, scores.max(), rtol=1e-3, atol=0).mean()),
        win_rate=float(np.concatenate(wins).mean()) if len(wins) == len(returns) else None,
    )


def _agreed(values: Sequence[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None


def _played(match: Match, epsilon: float, seed: int) -> Iterator[Episodes]:
    """On seeds of their own, so that nothing is later evaluated on a recorded episode."""
    rng, collector = start_stream(seed, Stream.RECORD), Collector(match.env)
    seeds = episode_seeds(rng, len(match.seeds))
    actor = _Erring(match.actor, match.env.spec.actions, epsilon, rng)
    for start in range(0, len(seeds), collector.max_batch):
        yield collector.play(actor, seeds[start : start + collector.max_batch])


class _Erring:
    """Replaces each agent's action by a random one, with chance `epsilon`."""

    def __init__(
        self, actor: Actor, kind: ActionSpec, epsilon: float, rng: np.random.Generator
    ) -> None:
        self.actor, self.kind, self.epsilon, self.rng = actor, kind, epsilon, rng
        self.begin = actor.begin

    def act(self, step: Step) -> np.ndarray:
        meant = self.actor.act(step)
        errs = self.rng.random(step.alive.shape + (1,) * len(self.kind.shape)) < self.epsilon
        actions = np.where(errs, RandomActor(self.kind, self.rng).act(step), meant)
        if isinstance(self.actor, PolicyActor):  # which must remember what was done, not meant
            self.actor.previous = encode_actions(torch.tensor(actions), self.kind)
        return actions
