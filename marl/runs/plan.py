"""A run, resolved and checked but not yet started."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from marl.algorithms.base import Algorithm, AlgorithmConfig
from marl.algorithms.recipe import Recipe
from marl.common.formats import FORMAT
from marl.common.revisions import Revisions
from marl.common.spec import EnvSpec, Task
from marl.data.recorded.dataset import DataSet
from marl.envs import EnvName, make_env
from marl.envs.base import BatchedEnv
from marl.runs.request import Settings, dumped, plain
from marl.training.run_config import RunConfig
from marl.training.streams import Stream, start_stream


@dataclass(frozen=True)
class Plan:
    """Everything that a run needs."""

    env: EnvName
    env_name: str
    env_options: Settings
    spec: EnvSpec
    alg: str
    preset: str
    recipe: Recipe
    run: RunConfig
    config: AlgorithmConfig
    changed: Settings
    """What affects the result and differed from the defaults when the run began, by dotted key."""
    code: Revisions
    """The hashes of the user's own code."""
    refitted: frozenset[str]
    """The schedules that follow a change of `steps`, and so differ from the stored run's."""
    out: Path
    dataset: DataSet | None = None
    replay_bytes: int = 0
    rollout_bytes: int = 0
    device_bytes: int = 0
    """What it may need of a GPU's memory. The two above are then the host's share alone."""

    def settings(self) -> dict[str, Any]:
        """The content of config.yaml."""
        env = {"name": self.env_name, **self.env_options}
        head = {"format": FORMAT, "env": env, "alg": self.alg, "preset": self.preset}
        return plain(head | dumped(self.run, self.config))

    def make_env(self) -> BatchedEnv:
        return make_env(self.env, self.env_options)

    def make_algorithm(self, task: Task, device: torch.device) -> Algorithm:
        start_stream(self.run.seed, Stream.INITIALISE)
        if self.dataset:  # recorded episodes hold frames, and no snapshots to rebuild them from
            task = Task(task.spec, goals=task.goals)
        return self.recipe.build(self.config, task, device)
