"""Playing episodes to their end."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.common.errors import RunError
from marl.common.spec import EnvSpec, Step
from marl.data.episodes import FRAME_FIELDS, Episodes
from marl.envs.base import BatchedEnv, ResidentEnv
from marl.networks.actors import Actor

MAX_ATTEMPTS = 20  # a backstop: an environment that can crash gives up by its own rule first
BATCH_BYTES = 256 * 2**20  # the most that the observations of one batch may take
DEVICE_BATCH_BYTES = 4 * 2**30
STEPS_BETWEEN_WAITS = 4


def episode_bytes(spec: EnvSpec) -> int:
    """The size of the observations and states of an episode that lasts to the time limit."""
    return 4 * (spec.horizon + 1) * (spec.n_agents * spec.obs_dim + spec.state_dim)


class Collector:
    """Plays an actor in an environment. Crashed episodes are discarded, counted and replayed.

    `on_step` is called after each reset and step, and may raise to abandon the batch.
    """

    def __init__(self, env: BatchedEnv, on_step: Callable[[], None] = lambda: None) -> None:
        self.env, self.on_step = env, on_step
        self.discarded = 0
        self.max_batch = env.max_batch or max(32, min(1024, BATCH_BYTES // episode_bytes(env.spec)))

    def play(self, actor: Actor, seeds: np.ndarray, frames: bool = True) -> Episodes:
        """Return exactly one episode per seed.

        Without `frames`, only each episode's first two are kept, which is enough to score it.
        """
        parts = []
        for start in range(0, len(seeds), self.max_batch):
            waiting = seeds[start : start + self.max_batch]
            for _ in range(MAX_ATTEMPTS):
                episodes, failed = self._play_batch(actor, waiting, frames)
                if not failed.all():  # a batch that never began has no wins or figures to join
                    parts.append(episodes.select(~failed) if failed.any() else episodes)
                waiting = waiting[failed]
                self.discarded += len(waiting)
                if not len(waiting):
                    break
            else:
                raise RunError(f"The environment crashed in {MAX_ATTEMPTS} episodes in a row.")
        return Episodes.concatenate(parts)

    def _play_batch(
        self, actor: Actor, seeds: np.ndarray, frames: bool
    ) -> tuple[Episodes, np.ndarray]:
        horizon = self.env.spec.horizon
        step = self.env.reset(seeds)
        actor.begin(len(seeds))
        self.on_step()
        recording = _Recording(step)
        failed = np.zeros(len(seeds), bool) if step.failed is None else step.failed.copy()
        active = ~failed
        for t in range(horizon):
            actions = actor.act(step)
            step = self.env.step(actions, active)
            recording.add(actions, active, step, frames or t == 0)
            self.on_step()
            if step.failed is not None:
                failed |= active & step.failed
            ended = active & (step.terminated | step.truncated | failed)
            if ended.any():
                recording.finish(ended, step)
                active = active & ~ended
            if not active.any():
                return recording.episodes(), failed
        raise RunError(f"An episode went on beyond the environment's limit of {horizon} steps.")


class ResidentCollector(Collector):
    """Plays `resident`, a twin of `env` on a device, and waits for it only every few steps."""

    def __init__(
        self, env: BatchedEnv, resident: ResidentEnv, on_step: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(env, on_step)
        self.resident = resident
        self.max_batch = max(32, DEVICE_BATCH_BYTES // episode_bytes(env.spec))

    def _play_batch(
        self, actor: Actor, seeds: np.ndarray, frames: bool
    ) -> tuple[Episodes, np.ndarray]:
        step: Any = self.resident.reset(seeds)
        actor.begin(len(seeds))
        seen = [name for name in FRAME_FIELDS if getattr(step, name) is not None]
        outcomes = ["reward", "terminated", "truncated"]
        series: dict[str, list[Tensor]] = {name: [getattr(step, name).clone()] for name in seen}
        series |= {name: [] for name in (*outcomes, "actions", "valid")}
        active = torch.ones_like(step.terminated)
        for t in range(self.env.spec.horizon):
            series["actions"].append(actor.act(step))
            series["valid"].append(active)
            step = self.resident.step(series["actions"][-1], active)
            for name in outcomes + seen * (frames or t == 0):
                series[name].append(getattr(step, name).clone())
            active = active & ~(step.terminated | step.truncated)
            self.on_step()
            if (t + 1) % STEPS_BETWEEN_WAITS == 0 and not active.any():
                break
        self.resident.check()

        valid = torch.stack(series.pop("valid"), dim=1).cpu().numpy()
        longest = valid.sum(axis=1).max()
        arrays: dict[str, Any] = {"valid": valid[:, :longest]}
        for name in list(series):
            arrays[name] = torch.stack(series.pop(name)[: longest + (name in seen)], dim=1)
        arrays |= {name: arrays[name].cpu().numpy() * arrays["valid"] for name in outcomes}
        # A copy that has ended is left untouched, so it still shows its last step.
        stats = {name: values.cpu().numpy().astype(float) for name, values in step.stats.items()}
        won = None if step.won is None else step.won.cpu().numpy().copy()
        return Episodes(**arrays, won=won, stats=stats), np.zeros(len(seeds), bool)


class _Recording:
    """Copies of a batch's steps, since an environment may reuse its arrays."""

    def __init__(self, first: Step) -> None:
        names = [name for name in FRAME_FIELDS if getattr(first, name) is not None]
        self.frames = {name: [getattr(first, name).copy()] for name in names}
        names = ["reward", "terminated", "truncated"]
        names += [] if first.agent_rewards is None else ["agent_rewards"]
        self.outcomes: dict[str, list[np.ndarray]] = {name: [] for name in names}
        self.actions: list[np.ndarray] = []
        self.valid: list[np.ndarray] = []
        self.goal = None if first.goal is None else first.goal.copy()
        self.won: np.ndarray | None = None
        self.stats: dict[str, np.ndarray] = {}

    def add(self, actions: np.ndarray, active: np.ndarray, step: Step, frame: bool) -> None:
        self.actions.append(actions)
        self.valid.append(active)
        for name, values in (self.outcomes | self.frames if frame else self.outcomes).items():
            values.append(getattr(step, name).copy())

    def finish(self, ended: np.ndarray, step: Step) -> None:
        """Keep what is only defined at an episode's last step."""
        if step.won is not None:
            self.won = np.where(ended, step.won, False if self.won is None else self.won)
        for name, values in step.stats.items():
            self.stats[name] = np.where(ended, values, self.stats.get(name, 0.0))

    def episodes(self) -> Episodes:
        series = self.frames | self.outcomes | {"actions": self.actions, "valid": self.valid}
        arrays: dict[str, Any] = {k: np.array(v).swapaxes(0, 1) for k, v in series.items()}
        for name in self.outcomes:
            arrays[name][~arrays["valid"]] = 0
        return Episodes(**arrays, won=self.won, goal=self.goal, stats=self.stats)
