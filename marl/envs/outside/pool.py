"""An outside environment as a batch, stepped in this process or spread over workers."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import Step
from marl.envs.base import BatchedEnv, Rule
from marl.envs.outside.copies import Copies, Plan
from marl.envs.outside.goals import DictGoals, goal_reader
from marl.envs.outside.options import Options, recorded, split_options
from marl.envs.outside.probe import Prober
from marl.envs.outside.recipe import Recipe
from marl.envs.outside.steps import join_steps
from marl.envs.workers import NotPortable, Worker, usable_cores

SLOW_STEP_SECONDS = 1e-3
MAX_AUTO_WORKERS = 8
LONE_COPIES = 4  # fixed, since the size of a batch decides its random actions
REVISIONS = {"wins": "2", "masks": "2", "endings": "2", "actions": "2", "copies": "2"}
"""Of the rules for reading an environment. One is recorded only where its last change tells."""


class OutsideEnv(BatchedEnv):
    """Any number of copies of whatever `factory` builds."""

    default_preset = "general"
    max_batch = 32  # each episode of a batch needs its own copy, which may be large

    def __init__(self, name: str, factory: Callable[..., Any], values: Mapping[str, Any]) -> None:
        options, keywords = split_options(Options, values)
        self._recipe = Recipe(name, factory, keywords, options)
        self._workers: list[Worker] = []
        self._waiting = deque[Copies]()
        self._plan = plan = self._probe()
        self._local = Copies(self._recipe, plan)
        if plan.spec.goal_dim:
            try:
                self._find_goals()
            except BaseException:
                self.close()
                raise
        self.spec, self.notes, self.versions = plan.spec, plan.notes, plan.versions
        self.interface = plan.interface
        self.revisions = {subject: REVISIONS[subject] for subject in sorted(plan.revised)}
        as_typed = {"action_format": options.action_format}
        self.options = recorded(self._local.options.model_copy(update=as_typed), keywords)
        self.without_default = frozenset([*keywords, "time_limit"])
        self.n_workers = _auto_workers(plan) if options.workers == "auto" else options.workers
        """Zero when the copies run in this process."""
        if plan.shares_state:
            self.max_batch = max(1, self.n_workers)

    def _probe(self) -> Plan:
        if self._recipe.options.workers in ("auto", 0):
            return Prober(self._recipe).probe()
        with closing(self._start(partial(Prober, self._recipe))) as worker:
            return worker.call("probe")

    def _find_goals(self) -> None:
        local = self._local
        with local.watched():
            local.start(0, 0)
            reader = goal_reader(local.copies[0].source, local.layout, local.summed)
        assert reader is not None
        self.goals = reader.goals
        if isinstance(self.goals, DictGoals):
            self.goals.ends_on_success = self._plan.ends_on_success

    def _start(self, build: Callable[[], Any]) -> Worker:
        return Worker(build, self._recipe.options.worker_timeout, "env.worker_timeout")

    def reset(self, seeds: np.ndarray) -> Step:
        seeds = np.asarray(seeds, np.int64)
        if self._plan.shares_state and len(seeds) > max(1, self.n_workers):
            raise UserError(
                f"Copies of {self._recipe.name} share state within a process, so {len(seeds)} "
                f"episodes at once need env.workers={len(seeds)}."
            )
        if self.n_workers:
            try:
                count = min(self.n_workers, len(seeds))
                while len(self._workers) < count:
                    self._workers.append(self._start(partial(Copies, self._recipe, self._plan)))
                self._rows = np.array_split(np.arange(len(seeds)), count)
                return self._spread("reset", seeds)
            except NotPortable as error:
                if self._plan.shares_state:
                    raise NotPortable(
                        f"Copies of {self._recipe.name} share state within a process, so each "
                        f"needs its own. {error}"
                    ) from error
                if self._recipe.options.workers != "auto":
                    raise
                self.n_workers = 0
        if self._waiting:
            self._waiting.append(self._local)
            self._local = self._waiting.popleft()
        return self._local.reset(seeds)

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        if self.n_workers:
            return self._spread("step", actions, active)
        return self._local.step(actions, active)

    def _spread(self, method: str, *arrays: np.ndarray) -> Step:
        busy = self._workers[: len(self._rows)]
        try:
            for worker, rows in zip(busy, self._rows, strict=True):
                worker.ask(method, *[array[rows] for array in arrays])
            return join_steps([worker.answer() for worker in busy])
        except BaseException:  # unread answers would be taken for those of the next call
            self._stop_workers()
            raise

    def use_rule(self, rule: Rule) -> None:
        """Play here, and one episode at a time, so that a rule may remember.

        A batch's copies still take turns, since a task may go through a sequence in each.
        """
        count = 1 if self._plan.shares_state else self.max_batch or 1
        self._waiting.extend(Copies(self._recipe, self._plan) for _ in range(count))
        for copies in self._waiting:
            copies.rule = rule
        self._local.close()
        self._local, self.n_workers, self.max_batch = self._waiting.pop(), 0, 1

    def prepare_rendering(self) -> None:
        self._stop_workers()
        if not self.goals:  # which may still use the first copy
            self._local.close()
        self._local, self.n_workers = Copies(replace(self._recipe, rendering=True), self._plan), 0
        if self._plan.shares_state:
            self.max_batch = 1

    def render(self, index: int) -> np.ndarray:
        return self._local.render(index)

    def _stop_workers(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def close(self) -> None:
        self._stop_workers()
        for copies in (self._local, *self._waiting):
            copies.close()


def _auto_workers(plan: Plan) -> int:
    if plan.shares_state:
        return LONE_COPIES
    return min(usable_cores(), MAX_AUTO_WORKERS) if plan.step_seconds > SLOW_STEP_SECONDS else 0
