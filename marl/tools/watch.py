"""`marl watch`: record episodes as a GIF and a trajectory, or replay a trajectory."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from marl.common.errors import UserError
from marl.common.files import check_output, check_replaceable, write_output
from marl.common.settings import Config, validate
from marl.envs.base import BatchedEnv
from marl.networks.actors import Actor
from marl.runs.reopening import reopened
from marl.store.loaded import Origin
from marl.store.trajectory import MAX_EPISODES, Diverged, Episode, Frame, ReplayActor, Trajectory
from marl.tools.film import Film
from marl.tools.match import Player, Venue, open_match
from marl.training.collect import Collector
from marl.training.process import isolated_torch

_log = logging.getLogger(__name__)


class _Options(Config):
    episodes: int = Field(1, gt=0, le=MAX_EPISODES)
    fps: float = Field(ge=0.1, le=50)


def trajectory_path(gif: Path) -> Path:
    return gif.with_suffix(".trajectory.json")


def record(
    policy: str,
    out: Path,
    env: str | None = None,
    settings: Mapping[str, Any] | None = None,
    episodes: int = 1,
    seed: int = 0,
    fps: float = 10,
    agent: str | None = None,
) -> list[Episode]:
    """Play `policy` as `marl evaluate` would. Write the GIF `out`, and the trajectory beside it."""
    validate(_Options, {"episodes": episodes, "fps": fps})
    check_output(out, ".gif")
    check_replaceable(trajectory_path(out))
    if (player := Player.of(policy)).rule:
        raise UserError(
            "A rule can be evaluated, but not watched: no trajectory holds its actions."
        )
    with open_match(player, Venue.of([player], env, settings), episodes, seed, agent) as match:
        camera = _Camera(match.env)
        played = [camera.shoot(match.actor, int(each)) for each in match.seeds]
        trajectory = Trajectory(
            env=match.env_name,
            options=dict(match.env.options),
            versions=dict(match.env.versions),
            heuristic=policy == "heuristic",
            episodes=played,
            frames=[
                Frame(episode=frame.episode, step=frame.step, scene=frame.scene)
                for frame in camera.film.frames
                if frame.scene is not None
            ],
        )
    camera.save(out, fps)
    trajectory.save(trajectory_path(out))
    return played


def replay(
    path: Path,
    out: Path,
    fps: float = 10,
    name: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> list[Episode]:
    """Draw a saved trajectory again, without its policy.

    It is played again, and any difference is an error. If the rules have changed since, it is
    drawn from its stored frames instead.
    `name` and `options` stand in for recorded ones that may not be used: code, or a secret.
    """
    validate(_Options, {"fps": fps})
    check_output(out, ".gif")
    trajectory = Trajectory.load(path)
    origin = Origin(trajectory.env, trajectory.options)
    with isolated_torch(1), reopened(path, origin, name, options or {}) as (_, env):
        camera = _Camera(env)
        changed = ", ".join(
            f"{key} revision {trajectory.versions[key]}, and today's is {revision}"
            for key, revision in env.revisions.items()
            if trajectory.versions.get(key, revision) != revision
        )
        if changed and trajectory.frames:
            _log.warning("%s has %s. It is drawn from its stored frames.", path, changed)
            camera.restore(trajectory, path)
        else:
            _play_again(camera, trajectory, path, changed)
    camera.save(out, fps)
    return trajectory.episodes


def _play_again(camera: "_Camera", trajectory: Trajectory, path: Path, changed: str) -> None:
    env = camera.env
    if trajectory.heuristic:
        env.use_heuristic()
    for number, episode in enumerate(trajectory.episodes, start=1):
        try:
            if camera.shoot(ReplayActor(episode, env.spec), episode.seed) != episode:
                raise Diverged
        except Diverged:
            if changed:
                raise UserError(
                    f"{path} was recorded under {changed}. It holds only seeds and actions, which "
                    "now give another episode. Draw it with the marl that recorded it, or record "
                    "the policy again with `marl watch`."
                ) from None
            versions = f" It had {trajectory.versions} and now has {dict(env.versions)}."
            hint = versions if trajectory.versions != env.versions else ""
            raise UserError(
                f"Episode {number} of {path} does not replay as recorded: the file or "
                f"{trajectory.env} has changed.{hint}"
            ) from None


class _Camera:
    """Plays one episode at a time, drawing as it goes."""

    def __init__(self, env: BatchedEnv) -> None:
        env.prepare_rendering()
        self.env, self.film = env, Film()
        self.collector = Collector(env, self._draw)
        self.episodes: list[Episode] = []
        self.step = self.crashes = 0

    def shoot(self, actor: Actor, seed: int) -> Episode:
        self.step = 0
        played = self.collector.play(actor, np.array([seed]))
        episode = Episode.of(played, seed, self.env.spec)
        self._add(len(episode.rewards), last=True)
        self.episodes.append(episode)
        return episode

    def restore(self, trajectory: Trajectory, path: Path) -> None:
        """Take the film from a trajectory's stored frames."""
        self.episodes = trajectory.episodes
        for number, frame in enumerate(trajectory.frames):
            try:
                if frame.episode >= len(self.episodes):
                    raise UserError("It belongs to no episode.")
                last = frame.step == len(self.episodes[frame.episode].rewards)
                self.film.add(self.env.draw(frame.scene), frame.episode, frame.step, last)
            except UserError as error:
                raise UserError(f"Frame {number} of {path} is damaged. {error}") from None

    def save(self, out: Path, fps: float) -> None:
        write_output(out, self.film.gif(self._caption, fps))

    def _draw(self) -> None:
        if self.collector.discarded > self.crashes:  # the episode starts again
            self.step, self.crashes = 0, self.collector.discarded
        if self.film.wants(self.step):
            self._add(self.step)
        self.step += 1

    def _add(self, step: int, last: bool = False) -> None:
        self.film.add(self.env.render(0), len(self.episodes), step, last, self.env.scene(0))

    def _caption(self, index: int, step: int) -> tuple[str, str]:
        episode = self.episodes[index]
        left = f"episode {index + 1}   " * (len(self.episodes) > 1) + f"step {step}"
        if step == len(episode.rewards):
            return left, outcome(episode)
        by_team = self.env.spec.score == "team"
        return left, f"return {sum(episode.rewards[:step]):.2f}" * by_team


def outcome(episode: Episode) -> str:
    verdict = {True: "won, ", False: "not won, ", None: ""}[episode.won]
    return f"{verdict}return {episode.score:.2f}"
