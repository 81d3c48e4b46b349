"""The source that plays nothing, and has the algorithm learn from a data set.

Replay holds the whole data set, up to 1 GiB (`buffer_steps`). A larger one passes through it in
shuffled pieces, so that a step is drawn about four times whenever it is read.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from marl.algorithms.base import Progress
from marl.algorithms.off_policy import OffPolicy
from marl.data.batch import Batch
from marl.data.recorded.dataset import DataSet
from marl.training.collect import Collector
from marl.training.run_config import RunConfig
from marl.training.sources import Round, Source
from marl.training.streams import Stream, start_stream

PIECES_IN_REPLAY = 16
REUSE = 4
"""How often a step is drawn, on average, before it makes room for one that has not been read."""


class Recorded(Source):
    """Each round is one update, from the algorithm's own replay, which the data set fills.

    What replay cannot hold passes through it: every pass reads each piece once, in another order,
    so all episodes stay equally long and are drawn equally often.
    """

    unit = "updates"
    algorithm: OffPolicy

    def __init__(
        self, config: RunConfig, algorithm: OffPolicy, collector: Collector, dataset: DataSet
    ) -> None:
        super().__init__(config, algorithm, collector)
        self.dataset, replay = dataset, algorithm.replay
        shares = [replay.max_episodes / dataset.n_episodes]
        shares += [replay.max_steps / dataset.n_steps] if replay.max_steps else []
        self.share_held = min(shares) / (1 + algorithm.config.her)
        most = int(self.share_held * dataset.n_episodes / PIECES_IN_REPLAY)
        self.pieces = dataset.pieces(most if self.share_held < 1 else dataset.n_episodes)
        self.pieces_read = self.steps_read = self.steps_drawn = 0
        algorithm.supply = self._draw

    def run_round(self, progress: Progress, number: int) -> Round:
        while self._wants_more():
            self._read_piece(progress)
            self.collector.on_step()  # the first round may read for a long time
        self.algorithm.move_to(progress, start_stream(self.config.seed, Stream.LEARN, number))
        metrics = self.algorithm.run_updates(1)
        if self.share_held < 1:
            metrics["dataset_passes"] = self.steps_read / self.dataset.n_steps
        return Round(1, metrics)

    @property
    def revisions(self) -> dict[str, str]:
        return {"dataset": self.dataset.digest}

    def state_dict(self) -> dict[str, Any]:
        return {"counts": [self.pieces_read, self.steps_read, self.steps_drawn]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.pieces_read, self.steps_read, self.steps_drawn = state["counts"]

    def _draw(self, count: int) -> Iterator[Batch]:
        for _ in range(count):
            batch = self.algorithm.draw()
            self.steps_drawn += int(batch.lengths.sum())
            yield batch

    def _wants_more(self) -> bool:
        if self.share_held >= 1:
            return self.pieces_read < len(self.pieces)
        return self.steps_read < self.share_held * self.dataset.n_steps + self.steps_drawn / REUSE

    def _read_piece(self, progress: Progress) -> None:
        seed, (lap, place) = self.config.seed, divmod(self.pieces_read, len(self.pieces))
        order = np.random.default_rng([Stream.SHUFFLE, lap, seed]).permutation(len(self.pieces))
        episodes = self.dataset.read(self.pieces[order[place]])
        self.algorithm.move_to(progress, start_stream(seed, Stream.COLLECT, self.pieces_read))
        self.algorithm.calibrate(episodes)
        self.algorithm.store(episodes)
        self.pieces_read += 1
        self.steps_read += int(episodes.lengths.sum())
