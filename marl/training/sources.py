"""Where a run's episodes come from: the one thing in which the Runner's uses differ."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from marl.algorithms.base import Algorithm, Progress
from marl.data.episodes import Episodes
from marl.training.collect import Collector
from marl.training.run_config import RunConfig
from marl.training.streams import Stream, episode_seeds, start_stream


@dataclass(frozen=True)
class Round:
    """One turn of the loop."""

    advance: int
    """How far it moves the run along its axis, in the source's `unit`."""
    metrics: dict[str, float]
    """Figures for metrics.csv: the algorithm's, and the source's own."""
    played: Sequence[Episodes] = ()
    """Its rollouts in the real environment. Only these are counted, and shown to callbacks."""
    news: Sequence[str] = ()
    """What the user should be told."""


class Source(ABC):
    """Obtains episodes, and has the algorithm learn from them.

    Like an algorithm it keeps no random state, but derives a stream from the round's number. A
    signal may abandon a round inside `collector.play`, so nothing may change before that returns.
    """

    unit: ClassVar[str] = "steps"
    """What `steps`, `eval_every`, schedules and the curves' axis count."""

    def __init__(self, config: RunConfig, algorithm: Algorithm, collector: Collector) -> None:
        self.config, self.algorithm, self.collector = config, algorithm, collector

    @abstractmethod
    def run_round(self, progress: Progress, number: int) -> Round:
        """Take the run's round `number`, counted from 0."""

    @property
    def revisions(self) -> dict[str, str]:
        """What defines the result and is no setting. Runs that differ here are never pooled."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Tensors, arrays and plain data, under the same keys before and after any round."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """Called after the algorithm and its replay have been restored."""


class Playing(Source):
    """Each round plays `n_envs` episodes with the algorithm's exploration."""

    def run_round(self, progress: Progress, number: int) -> Round:
        seed = self.config.seed
        rng = start_stream(seed, Stream.COLLECT, number)
        seeds = episode_seeds(rng, self.config.n_envs)
        episodes = self.collector.play(self.algorithm.explorer(progress, rng), seeds)
        rng = start_stream(seed, Stream.LEARN, number)
        metrics = self.algorithm.train_on(episodes, progress, rng)
        return Round(int(episodes.lengths.sum()), metrics, [episodes])
