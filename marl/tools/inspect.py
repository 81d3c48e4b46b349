"""The joint values that a run has learned in a small game, beside the true ones.

On payoff games the tables are `true`, the return of best play; `learned`, the joint value (Q_tot,
QTRAN's Q_jt, weighted QMIX's Q*, or the mean of IQL's estimates); and `factored`, what the agents
maximise where that differs, which need only peak where `true` does. Agents with a memory reach a
later state by the lowest-numbered actions that lead to it.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from marl.algorithms.q_learning.core import QLearner
from marl.common.errors import UserError
from marl.common.formats import check_fields
from marl.common.spec import Step
from marl.data.batch import Batch
from marl.envs.games.tabular import TabularGame
from marl.runs.continuing import check_same_run
from marl.runs.planning import plan_run
from marl.runs.request import check_stored_names
from marl.store.checkpoint import Checkpoint
from marl.store.folder import RunFolder
from marl.training.collect import Collector
from marl.training.process import isolated_torch

MAX_FRAMES = 200_000
SMALL_GAMES = ("game:two_step", "game:qtran", "game:qplex", "game:matrix", "game:chain")


@dataclass(frozen=True)
class StateValues:
    """Tables have one axis per agent."""

    name: str
    true: np.ndarray
    """The reward, plus the discounted return of best play afterwards."""
    learned: np.ndarray
    factored: np.ndarray | None
    """What the agents maximise, where that is not `learned` itself."""
    utilities: list[np.ndarray]
    greedy: tuple[int, ...]

    @property
    def tables(self) -> dict[str, np.ndarray]:
        tables = {"true": self.true, "learned": self.learned}
        return tables if self.factored is None else tables | {"factored": self.factored}


@dataclass(frozen=True)
class Inspection:
    env: str
    alg: str
    steps: int
    states: list[StateValues]
    unit: str = "steps"


def inspect_run(run: str | os.PathLike[str]) -> Inspection:
    """Read the latest checkpoint of a value-based run. Nothing is written."""
    folder = RunFolder(Path(run).expanduser())
    stored = folder.stored_settings()
    if stored is not None and folder.has_results and not folder.has_checkpoint:
        raise UserError(f"{folder.path} holds results but no checkpoint. {folder.how_to_repeat}")
    if stored is None or not folder.has_checkpoint:
        raise UserError(
            f"{folder.path} is not a run folder with a config.yaml and a checkpoint. "
            "Give the folder that `marl train` wrote, since policy files hold no mixer."
        )
    section = stored.get("env")
    name = section.get("name") if isinstance(section, dict) else section
    if name not in SMALL_GAMES:
        raise UserError(
            f"{name} has no table of true values. Inspect a run on {', '.join(SMALL_GAMES)}; "
            "elsewhere, compare value_estimate with value_earned in metrics.csv."
        )
    check_stored_names(stored, folder.config)
    here = {"device": "cpu", "tensorboard": False, "wandb_project": None}
    plan = plan_run(here, folder.config, folder.path)
    with isolated_torch(1), plan.make_env() as game:
        learner = plan.make_algorithm(game.task, torch.device("cpu"))
        if not isinstance(learner, QLearner):
            raise UserError(f"{plan.alg} learns no joint values. Inspect a run of qmix or its kin.")
        state = Checkpoint(folder.checkpoint).load(learner)
        check_same_run(state["settings"], plan)
        check_fields(state["runner"]["algorithm"], learner.state_dict(), folder.checkpoint)
        learner.load_state_dict(state["runner"]["algorithm"])
        assert isinstance(game, TabularGame)
        steps, unit = state["runner"]["counts"][0], "updates" if plan.dataset else "steps"
        return Inspection(plan.env_name, plan.alg, steps, state_values(learner, game), unit)


@torch.no_grad()
def state_values(learner: QLearner, game: TabularGame) -> list[StateValues]:
    """Value every joint action in every state, which is reached by the lowest-numbered actions."""
    shape, paths = game.rewards.shape[1:], game.paths()
    joint = np.array(list(np.ndindex(shape)))
    if len(joint) * sum(len(path) + 2 for path in paths) > MAX_FRAMES:
        raise UserError("This game is too large to inspect. Use fewer states or actions.")
    learner.online.eval()
    states = []
    tables = game.optimal_values(learner.config.gamma)
    for name, path, true in zip(game.state_names, paths, tables, strict=True):
        played = Collector(game).play(_Script(path), np.zeros(1, np.int64))
        played = replace(played, valid=played.valid & (np.arange(played.lengths[0]) <= len(path)))
        episodes = played.select(np.zeros(len(joint), np.int64))
        episodes.actions[:, len(path)] = joint
        batch = Batch.from_episodes(episodes, game.task)
        rows = batch.first + len(path)

        factored = getattr(learner, "factored_value", None)
        q = learner.online["agents"](batch)[rows[0]].numpy() / learner.reward_factor
        utilities = [own[:count] for own, count in zip(q, shape, strict=True)]
        values = StateValues(
            name=name,
            true=true,
            learned=learner.joint_value(batch, batch.actions)[rows].numpy().reshape(shape),
            factored=factored and factored(batch, batch.actions)[rows].numpy().reshape(shape),
            utilities=utilities,
            greedy=tuple(int(own.argmax()) for own in utilities),
        )
        states.append(values)
    return states


class _Script:
    """Plays the joint actions [steps, N] of a path, and then action 0."""

    def __init__(self, path: np.ndarray) -> None:
        self.path = path

    def begin(self, n_episodes: int) -> None:
        self.remaining = iter(self.path)

    def act(self, step: Step) -> np.ndarray:
        return next(self.remaining, np.zeros(self.path.shape[1], np.int64))[None]
