"""Dyna (Sutton, 1991), with the short rollouts from real states of MBPO (Janner et al., 2019).

A rollout starts from a replayed frame, follows the exploring policy, and bootstraps where it is cut
off. Recurrent agents get the episode's real steps before that frame too, so most of their
"imagined" batch is real. Real and imagined updates come in random order, and target networks follow
both.

A tenth of replay's steps never train the model; a run with `--her` whose episodes are too short to
have any is stopped. `model_error_frame`, `_reward`, `_masks` and `_ending` in metrics.csv are its
squared errors on those: 0 is exact, and 1 is no better than copying an unrelated step. Rollouts
last `model.tolerance` over the largest error, rounded down and at most `model.length`. At 0 the run
learns exactly as it would without a model. `model_share` is the share of updates that were
imagined.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from marl.algorithms.base import Progress
from marl.algorithms.off_policy import OffPolicy
from marl.common.errors import RunError
from marl.data.batch import Batch, to_tensor
from marl.networks.models.dynamics import Dynamics
from marl.networks.models.steps import Frame, Move, Outcome
from marl.training.collect import Collector
from marl.training.imagined import Rollouts, starts_per_rollout
from marl.training.run_config import RunConfig
from marl.training.sources import Playing, Round
from marl.training.streams import Stream, start_stream

HELD_OUT_EVERY = 10
FEWEST_HELD_OUT = 20
STEPS_PER_FIT = (2048, 8192)  # the fewest and the most that are drawn from replay
UPDATES_PER_IMAGINING = 16
POOL_BYTES = 32 * 2**20  # roughly the most frames that one fit or one imagining holds


class Dyna(Playing):
    """Plays as usual, fits a model to replay, and adds updates on rollouts in that model.

    Imagined steps live for a few updates. They never enter replay, so the model never learns from
    them, and no checkpoint holds them. Without any, the run is exactly the one without a model.
    """

    algorithm: OffPolicy

    def __init__(self, config: RunConfig, algorithm: OffPolicy, collector: Collector) -> None:
        super().__init__(config, algorithm, collector)
        assert config.model is not None
        self.model = config.model
        self.dynamics = Dynamics(config.model, algorithm.spec, algorithm.device)
        self._figures: dict[str, float] = {}
        self._has_warned = False
        algorithm.supply = self.batches

    def run_round(self, progress: Progress, number: int) -> Round:
        self._figures = {}
        done = super().run_round(progress, number)
        return replace(done, metrics=done.metrics | self._figures, news=self._warning())

    def batches(self, due: int) -> Iterator[Batch]:
        """The `due` batches from replay, and among them any that the model can be trusted for."""
        if not due:
            return
        algorithm, device = self.algorithm, self.algorithm.device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            rng = start_stream(self.config.seed, Stream.IMAGINE, algorithm.progress.steps)
            errors = self.fit(rng, math.ceil(due * self.model.fits))
        length = self.rollout_length(max(errors.values())) if errors else 0
        added = int(due * self.model.updates + rng.random()) if length else 0
        self._figures = {"model_error": max(errors.values())} if errors else {}
        self._figures |= {f"model_error_{part}": error for part, error in errors.items()}
        self._figures |= {"model_length": length, "model_share": added / (added + due)}

        first = algorithm.draw()
        imagined = self._imagined(rng, first, added, length)
        yield first
        # In a fixed order, a delayed actor might only ever meet one kind of batch.
        for is_real in rng.permutation(due - 1 + added) < due - 1:
            yield algorithm.draw() if is_real else next(imagined)

    def fit(self, rng: np.random.Generator, n_steps: int) -> dict[str, float]:
        """Train on replay, and return the errors on held-out steps. Without enough, do neither."""
        replay, spec, device = self.algorithm.replay, self.algorithm.spec, self.algorithm.device
        n_steps += 0 if self.dynamics.levels.count else self.model.warmup
        fewest, most = STEPS_PER_FIT
        room = max(fewest // 4, POOL_BYTES // (8 * self.dynamics.layout.n_numbers))
        count = min(max(fewest, n_steps * self.model.batch_size), most, room, replay.n_steps)
        episodes, times = replay.draw_steps(rng, count)
        held_out = self.is_held_out(replay.oldest + episodes, times)
        if held_out.sum() < FEWEST_HELD_OUT:
            if replay.n_steps >= fewest and not self.dynamics.levels.count:
                raise RunError(
                    "With --her, the model is tested on every tenth time step, and too few of "
                    "these episodes reach one. Train without the model, or without --her."
                )
            return {}

        def steps(chosen: np.ndarray) -> tuple[Move, Outcome]:
            at = times[chosen]
            batch = replay.windows(episodes[chosen], at, np.ones_like(at))
            rows, is_last = batch.first, to_tensor(at + 1 >= spec.horizon, device)
            move = Move(Frame.of(batch, rows), batch.actions[rows], is_last)
            return move, Outcome.of(batch, rows)

        self.dynamics.fit(*steps(~held_out), n_steps)
        return self.dynamics.errors(*steps(held_out))

    def is_held_out(self, episodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether the model is only tested on steps `times` of the episodes with these numbers.

        A hindsight copy repeats its original's steps, so all episodes then hold out the same
        times, which leave out the last before the time limit.
        """
        shift = 0 if self.algorithm.config.her else episodes
        return (self.algorithm.spec.horizon - times + shift) % HELD_OUT_EVERY == 2

    def rollout_length(self, error: float) -> int:
        """Independent errors add up in variance, so their sum is kept within the tolerance."""
        lengths = range(1, self.model.length + 1)
        return sum(length * error <= self.model.tolerance for length in lengths)

    def state_dict(self) -> dict[str, Any]:
        return self.dynamics.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.dynamics.load_state_dict(state)

    def _imagined(
        self, rng: np.random.Generator, like: Batch, count: int, length: int
    ) -> Iterator[Batch]:
        """Batches of as many sequences as `like`, from rollouts that follow the latest policy."""
        sequences, window = len(like.lengths), like.longest
        frames = len(like.obs) + sequences * length
        room = POOL_BYTES // (4 * frames * self.dynamics.layout.n_numbers)
        at_once = max(1, min(UPDATES_PER_IMAGINING, room))
        uses = 1 if self.algorithm.config.recurrent else starts_per_rollout(length, window)
        for done in range(0, count, at_once):
            updates = min(at_once, count - done)
            needed = max(sequences, sequences * updates // uses)
            rollouts = Rollouts(self.algorithm, self.dynamics, rng, needed, length)
            for _ in range(updates):
                batch = rollouts.batch(rng, sequences, window)
                yield batch if like.weights is None else batch.weighted(np.ones(sequences))

    def _warning(self) -> list[str]:
        error = self._figures.get("model_error", 0.0)
        if self._has_warned or not error > self.model.tolerance:
            return []
        self._has_warned = True
        return [
            f"The model's error on held-out steps is {error:.2g}. Nothing is imagined while it is "
            f"above model.tolerance={self.model.tolerance:g}: see model_error in metrics.csv."
        ]
