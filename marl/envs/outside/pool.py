"""An outside environment as a batch, stepped in this process or spread over workers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from marl.common.spec import Step
from marl.envs.base import BatchedEnv
from marl.envs.outside.copies import Copies, Plan
from marl.envs.outside.goals import DictGoals, goal_reader
from marl.envs.outside.layout import join_steps
from marl.envs.outside.options import Options, recorded, split_options
from marl.envs.outside.probe import Prober
from marl.envs.outside.recipe import Recipe
from marl.envs.workers import NotPortable, Worker, usable_cores

SLOW_STEP_SECONDS = 1e-3
MAX_AUTO_WORKERS = 8


class OutsideEnv(BatchedEnv):
    """Any number of copies of whatever `factory` builds."""

    default_preset = "general"
    max_batch = 32  # each episode of a batch needs its own copy, which may be large

    def __init__(self, name: str, factory: Callable[..., Any], values: Mapping[str, Any]) -> None:
        options, keywords = split_options(Options, values)
        self._recipe = Recipe(name, factory, keywords, options)
        self._workers: list[Worker] = []
        self._local: Copies = Copies(self._recipe)
        try:
            self._plan = plan = self._probe()
            if plan.spec.goal_dim:
                self._find_goals()
        except BaseException:
            self.close()
            raise
        self.spec, self.notes, self.versions = plan.spec, plan.notes, plan.versions
        self.options = recorded(options.model_copy(update={"win_key": plan.win_key}), keywords)
        self.n_workers = _auto_workers(plan) if options.workers == "auto" else options.workers
        """Zero when the copies run in this process."""

    def _probe(self) -> Plan:
        if self._recipe.options.workers in ("auto", 0):
            self._local = prober = Prober(self._recipe)
            return prober.probe()
        self._workers.append(self._start(partial(Prober, self._recipe)))
        plan: Plan = self._workers[0].call("probe")
        self._local.plan = plan
        return plan

    def _find_goals(self) -> None:
        local = self._local
        with local.watched():
            local.start(0, 0)
            reader = goal_reader(local.copies[0].source, local.layout, local.summed)
        assert reader is not None
        self.goals = reader.goals
        if isinstance(self.goals, DictGoals):
            self.goals.ends_on_success = self._plan.ends_on_success

    def _start(self, build: Callable[[], Copies]) -> Worker:
        return Worker(build, self._recipe.options.worker_timeout, "env.worker_timeout")

    def reset(self, seeds: np.ndarray) -> Step:
        seeds = np.asarray(seeds, np.int64)
        if self.n_workers:
            try:
                count = min(self.n_workers, len(seeds))
                while len(self._workers) < count:
                    self._workers.append(self._start(partial(Copies, self._recipe, self._plan)))
                self._rows = np.array_split(np.arange(len(seeds)), count)
                return self._spread("reset", seeds)
            except NotPortable:
                if self._recipe.options.workers != "auto":
                    raise
                self.n_workers = 0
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

    def prepare_rendering(self) -> None:
        self._stop_workers()
        if not self.goals:  # which may still use the first copy
            self._local.close()
        self._local, self.n_workers = Copies(replace(self._recipe, rendering=True), self._plan), 0

    def render(self, index: int) -> np.ndarray:
        return self._local.render(index)

    def _stop_workers(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def close(self) -> None:
        self._stop_workers()
        self._local.close()


def _auto_workers(plan: Plan) -> int:
    return min(usable_cores(), MAX_AUTO_WORKERS) if plan.step_seconds > SLOW_STEP_SECONDS else 0
