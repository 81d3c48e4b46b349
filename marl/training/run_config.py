"""The Runner's own settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from marl.common.settings import Config
from marl.networks.models.config import EnsembleConfig, GANConfig


class RunConfig(Config):
    seed: int = Field(0, ge=0, lt=2**32, description="Determines the whole run.")
    steps: int = Field(
        1_000_000,
        gt=0,
        description="Environment steps, or updates on a dataset; the last rollout ends.",
    )
    schedule_steps: int | None = Field(
        None, gt=0, description="Length of decay schedules. By default it follows `steps`."
    )
    n_envs: int = Field(16, gt=0, le=65_536, description="Episodes played between updates.")
    eval_every: int = Field(10_000, gt=0, description="Steps between greedy evaluations.")
    eval_episodes: int = Field(32, gt=0, le=100_000, description="Episodes in an evaluation.")
    held_out: dict[str, dict[str, Any]] = Field(
        default_factory=dict,
        description="Under labels of your choice: environment options to evaluate with as well.",
    )
    keep_every: int | None = Field(None, gt=0, description="Steps between policies that are kept.")
    init_from: str | None = Field(None, description="A policy to start from.")
    dataset: str | list[str] | None = Field(
        None, description="Files or folders of recorded episodes, to learn from without playing."
    )
    model: EnsembleConfig | GANConfig | None = Field(
        None, description="Also learn from rollouts in a learned model: `ensemble` or `gan`."
    )
    stop_at_win_rate: float | None = Field(None, ge=0, le=1, description="Stop on reaching this.")
    stop_at_return: float | None = Field(None, description="Stop on reaching this mean return.")
    confirm_episodes: int = Field(
        200, ge=0, le=100_000, description="Fresh episodes that must also reach a stopping target."
    )
    checkpoint_seconds: float = Field(30.0, ge=0, description="Time between checkpoints.")
    threads: int = Field(1, gt=0, le=1024, description="Threads for matrix products.")
    device: Literal["cpu", "cuda", "auto"] = Field(
        "cpu", description="Where networks, replay and battles are. `auto` is the CPU for now."
    )
    static: bool = Field(
        False, description="Play and learn on the CPU as on a GPU: in tensors of fixed shapes."
    )
    cuda_graphs: bool = Field(True, description="On a GPU, replay updates and acting as graphs.")
    simulate_on: Literal["device", "host"] = Field(
        "device", description="Where a GPU run plays its battles. The result is the same."
    )
    tensorboard: bool = Field(False, description="Also log to TensorBoard, in the run folder.")
    wandb_project: str | None = Field(None, description="Also log to this W&B project.")
    callbacks: dict[str, dict[str, Any]] = Field(
        default_factory=dict,
        description="Under labels of your choice: each one's `name` and settings.",
    )

    @field_validator("dataset", mode="before")
    @classmethod
    def _paths(cls, value: Any) -> Any:
        """Spellings of one path, and a list of it alone, name the same run."""
        if value is None or (isinstance(value, str) and value.lower() == "none"):
            return None
        names = value if isinstance(value, list | tuple) else [value]
        if not names or not all(isinstance(name, str | os.PathLike) and name for name in names):
            raise ValueError("name a file or a folder, or a list of them")
        paths = [str(Path(name)) for name in names]
        return paths if len(paths) > 1 else paths[0]

    @field_validator("held_out", mode="before")
    @classmethod
    def _labelled(cls, value: Any) -> Any:
        value = {} if value is None else value
        if not isinstance(value, Mapping) or not all(
            re.fullmatch(r"\w{1,40}", str(label))
            and isinstance(each, Mapping)
            and "env" not in each
            for label, each in value.items()
        ):
            raise ValueError("write held_out.LABEL.KEY=VALUE for env.KEY, with one word as LABEL")
        return value


ADJUSTABLE = frozenset(
    {
        "steps",
        "stop_at_win_rate",
        "stop_at_return",
        "confirm_episodes",
        "checkpoint_seconds",
        "threads",
        "device",
        "static",
        "cuda_graphs",
        "simulate_on",
        "tensorboard",
        "wandb_project",
        "callbacks",
        "held_out",
        "keep_every",
        "env.threads",
        "env.workers",
        "env.worker_timeout",
        "env.max_failures",
        "env.save_replays",
    }
)
"""Settings that say how long or where a run goes on, and so may change when it is continued."""
