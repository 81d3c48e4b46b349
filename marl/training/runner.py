"""The one training loop: collect, learn, evaluate, save.

Why resuming is exact:

- No random generator outlives a rollout. Each is derived from the seed, a stream (collect, learn,
  evaluate) and a position, and torch's global one is reseeded likewise.
- Environments keep nothing between episodes, and the Runner's state changes only once episodes have
  ended. A signal can therefore abandon a rollout and save at once.
- Everything else is saved through the `state_dict` of the algorithm and the source, and optimisers'
  moments by name.
- Arrays are copied into torch's aligned memory before a matrix product, because rounding may depend
  on alignment.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from marl.algorithms.base import Progress
from marl.common.errors import RunError
from marl.data.episodes import Episodes
from marl.training import clock
from marl.training.callbacks import Callback, Reporter, RunView
from marl.training.collect import Collector
from marl.training.history import History, Row, check_column, summarise
from marl.training.run_config import RunConfig
from marl.training.sources import Source
from marl.training.streams import Stream, episode_seeds, start_stream


class Runner:
    """Trains any algorithm from any source of episodes. It knows nothing of files.

    State changes only after episodes have been played to their end, so a run may be
    interrupted from inside a collector and saved as it stands.
    """

    def __init__(
        self,
        config: RunConfig,
        source: Source,
        evaluator: Collector,
        callbacks: Mapping[str, Callback] | None = None,
        path: Path = Path(),
    ) -> None:
        self.config, self.source, self.evaluator = config, source, evaluator
        self.algorithm, self.collector = source.algorithm, source.collector
        self.spec, self.unit = self.algorithm.spec, source.unit
        self.callbacks, self.view = dict(callbacks or {}), RunView(self, path)
        self.history = History(self.spec, self.unit)
        self.steps = self.episodes = self.rollouts = 0
        self.best: dict[str, Any] = {}  # the score, steps and weights of the best evaluation
        self.confirmation: Row = {}  # fresh episodes of the current policy, if any were played
        self.stopped_within = 0  # the budget under which a callback has stopped the run
        self._open_row: Row | None = None
        self._logged_by_learner: set[str] = set()
        self._started = clock.now()

    @property
    def seconds(self) -> float:
        """Wall-clock time spent on this run, in all its processes, but not on compiling."""
        return clock.now() - self._started

    @property
    def position(self) -> str:
        """Such as "step 1,000", or "update 1,000"."""
        return f"{self.unit.removesuffix('s')} {self.steps:,}"

    def run(self, after_change: Callable[[], None] = lambda: None) -> None:
        """Go on to the end, calling `after_change` after each rollout and evaluation."""
        self._tell(lambda callback: callback.on_start(self.view))
        while True:
            if self._evaluation_is_due():
                self.evaluate()
                after_change()
            if self.reached_target() or self.is_over:
                return
            self.train_on_rollout()
            after_change()

    def train_on_rollout(self) -> None:
        """Take one of the source's rounds."""
        config = self.config
        progress = Progress(self.steps, self.episodes, config.schedule_steps or config.steps)
        done = self.source.run_round(progress, self.rollouts)
        self._check_finite(done.metrics)

        self.history.add_round(done.played, done.metrics)
        news = self.history.pass_milestones(done.played, self.steps)
        self.steps += done.advance
        self.episodes += sum(map(len, done.played))
        self.rollouts += 1
        self.confirmation = {}
        self._logged_by_learner |= done.metrics.keys()
        for episodes in done.played:
            self._show(episodes, done.metrics)
        for reporter in self._reporters():
            reporter.advance(self.view)
        for message in (*done.news, *news):
            self.say(message)

    def evaluate(self) -> None:
        episodes, sample = self._play_greedily(Stream.EVALUATE, self.config.eval_episodes)
        seconds = self.seconds
        last = self.history.rows[-1] if self.history.rows else {"steps": 0, "seconds": 0.0}
        speed = (self.steps - last["steps"]) / max(seconds - last["seconds"], 1e-3)
        position = {"steps": self.steps, "episodes": self.episodes}
        timing = {"seconds": round(seconds, 3), "steps_per_second": round(speed, 1)}
        diagnosis = self.algorithm.diagnose(sample)
        row = self.history.add_evaluation(position | timing, episodes, diagnosis)
        if not self.best or self.best["untrained"] or _score(row) >= self.best["score"]:
            self._keep_as_best(row)
        self._logged_by_learner |= diagnosis.keys()
        self._open_row = row
        self._tell(lambda callback: callback.on_evaluation(self.view, dict(row)))
        self._open_row = None

    @contextmanager
    def following(self) -> Iterator[None]:
        """Tell every callback of the end, however it comes. Set `view.status` on a good one."""
        with ExitStack() as stack:
            for callback in reversed(self.callbacks.values()):
                stack.callback(callback.on_end, self.view)
            try:
                yield
            finally:
                self.view.status = "failed" if self.view.status == "running" else self.view.status

    @property
    def is_over(self) -> bool:
        return max(self.steps, self.stopped_within) >= self.config.steps

    def stop(self) -> None:
        self.stopped_within = self.config.steps

    def log(self, name: str, value: float) -> None:
        check_column(name, self._logged_by_learner | self.history.columns)
        if self._open_row is None:
            self.history.add_figure(name, value)
        else:
            self._open_row[name] = value

    def say(self, message: str) -> None:
        for reporter in self._reporters():
            reporter.say(message)

    def reached_target(self) -> bool:
        """Whether the latest evaluation met a stopping target, and fresh episodes agree.

        The first of many noisy evaluations to pass a mark is usually a lucky one.
        """
        row, config = self.history.rows[-1], self.config
        targets = {"win_rate": config.stop_at_win_rate, "return": config.stop_at_return}
        met = {k: v for k, v in targets.items() if v is not None and row[f"eval_{k}"] >= v}
        if not met or row["steps"] != self.steps or self._is_untrained():
            return False
        if config.confirm_episodes:
            if self.confirmation.get("episodes") != config.confirm_episodes:
                episodes, _ = self._play_greedily(Stream.CONFIRM, config.confirm_episodes)
                self.confirmation = {"episodes": len(episodes)} | summarise(episodes, self.spec)
            if not any(self.confirmation[name] >= target for name, target in met.items()):
                return False
        self._keep_as_best(row)
        return True

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": [self.steps, self.episodes, self.rollouts],
            "discarded": [self.collector.discarded, self.evaluator.discarded],
            "seconds": self.seconds,
            "best": self.best,
            "confirmation": self.confirmation,
            "history": self.history.state_dict(),
            "algorithm": self.algorithm.state_dict(),
            "source": self.source.state_dict(),
            "stopped_within": self.stopped_within,
            "callbacks": [[*key, each.state_dict()] for key, each in self._stateful().items()],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps, self.episodes, self.rollouts = state["counts"]
        self.collector.discarded, self.evaluator.discarded = state["discarded"]
        self._started = clock.now() - state["seconds"]
        self.best, self.confirmation = state["best"], state["confirmation"]
        self.history.load_state_dict(state["history"])
        self.algorithm.load_state_dict(state["algorithm"])
        self.source.load_state_dict(state["source"])
        self.stopped_within = state["stopped_within"]
        for label, kind, saved in state["callbacks"]:
            if callback := self._stateful().get((label, kind)):
                callback.load_state_dict(saved)

    def _stateful(self) -> dict[tuple[str, str], Any]:
        """Callbacks may change when a run is continued, so a state is known by label and class."""
        callbacks = self.callbacks.items()
        return {
            (k, type(each).__name__): each for k, each in callbacks if hasattr(each, "state_dict")
        }

    def _reporters(self) -> list[Reporter]:
        return [each for each in self.callbacks.values() if isinstance(each, Reporter)]

    def _show(self, episodes: Episodes, metrics: Row) -> None:
        if len(self._reporters()) < len(self.callbacks):
            episodes = episodes.on_host()
        self._tell(lambda callback: callback.on_rollout(self.view, episodes, dict(metrics)))

    def _tell(self, hook: Callable[[Callback], None]) -> None:
        for callback in self.callbacks.values():
            hook(callback)

    def _evaluation_is_due(self) -> bool:
        if not self.history.rows:
            return True
        last, every = self.history.rows[-1]["steps"], self.config.eval_every
        return self.steps // every > last // every or (last < self.steps and self.is_over)

    def _play_greedily(self, stream: Stream, count: int) -> tuple[Episodes, Episodes]:
        """Return the outcomes of `count` episodes, and as many as fit in one batch, whole."""
        seeds = episode_seeds(start_stream(self.config.seed, stream, self.steps), count)
        actor, whole = self.algorithm.greedy_actor(), self.evaluator.max_batch
        parts = [self.evaluator.play(actor, seeds[:whole])]
        if count > whole:
            parts.append(self.evaluator.play(actor, seeds[whole:], frames=False))
        return Episodes.concatenate([part.without_frames() for part in parts]), parts[0]

    def _keep_as_best(self, row: Row) -> None:
        weights = {k: v.clone() for k, v in self.algorithm.policy.state_dict().items()}
        about = {"score": _score(row), "steps": self.steps, "untrained": self._is_untrained()}
        self.best = about | {"weights": weights}

    def _is_untrained(self) -> bool:
        """Whether the policy still has its random first weights, whose luck counts for nothing."""
        if not self.best:
            return self.config.init_from is None
        first, now = self.best["weights"], self.algorithm.policy.named_parameters()
        return self.best["untrained"] and all(p.cpu().equal(first[k].cpu()) for k, p in now)

    def _check_finite(self, metrics: Row) -> None:
        weights = sum(p.detach().sum() for p in self.algorithm.policy.parameters())
        for name, value in (metrics | {"sum of weights": float(weights)}).items():
            if not math.isfinite(value):
                raise RunError(
                    f"The {name} became {'NaN' if math.isnan(value) else 'infinite'} after "
                    f"{self.position}. Try a lower lr, or look for huge rewards with `marl check`."
                )


def _score(row: Row) -> list[float]:
    """Policies are ranked by win rate, and then by return."""
    return [row.get("eval_win_rate", 0.0), row["eval_return"]]
