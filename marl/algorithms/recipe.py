"""How an algorithm is offered by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from marl.algorithms.base import Algorithm, AlgorithmConfig
from marl.algorithms.presets import Preset
from marl.algorithms.published import PerBenchmark
from marl.common.spec import ActionKind, Task


@dataclass(frozen=True)
class Recipe:
    """An algorithm as `--alg` names it."""

    summary: str
    config: type[AlgorithmConfig]
    build: Callable[[Any, Task, torch.device], Algorithm]
    presets: Mapping[str, Preset]
    """Must hold the environments' defaults: `fast`, `general` and `sample_efficient`."""
    action_kinds: tuple[ActionKind, ...] = ("discrete",)
    fine_tuning: Mapping[str, Any] = field(default_factory=dict)
    """Replaces the preset's values when training starts from an existing policy."""
    with_memory: Preset = lambda spec: {}
    """Replaces those of a preset that replays windows when the agent has a memory."""
    additions: frozenset[str] = frozenset()
    """The presets that only add to the task's default one."""
    per_benchmark: Mapping[str, PerBenchmark] = field(default_factory=dict)
    """For a preset of the authors', what they change from one published task to another."""

    @property
    def needs_dataset(self) -> bool:
        """Whether it learns only from recorded episodes, as its class may declare."""
        return getattr(self.build, "needs_dataset", False)
